"""Choosing, loading and checking the speech models."""

import shutil
import subprocess
import sys

import pytest

from context_engine.embedded.downloads import Model, ensure
from context_engine.embedded.hardware import Hardware
from context_engine.errors import SettingError
from voice.speech import models
from voice.speech.checks import checks
from voice.speech.services import Speech


@pytest.mark.parametrize(
    ("machine", "sizes"),
    [
        (Hardware(4, 16), [("base", 293)]),
        (Hardware(8, 16), [("base", 293), ("small", 970)]),
        (Hardware(2, 8, "cuda"), [("small", 970)]),
    ],
)
def test_an_empty_cache_lists_what_a_start_would_download(
    configure, home, monkeypatch, machine, sizes
):
    monkeypatch.setattr("context_engine.embedded.hardware.detect", lambda: machine)
    settings = configure(ANNIE_CACHE=home / "cache")
    assert Speech.pending(settings) == [
        *((f"openai/whisper-{name}", size_mb) for name, size_mb in sizes),
        ("Piper en_US-ljspeech-medium", 64),
    ]
    assert Speech.pending(configure(ANNIE_TTS="off"), hearing=False) == []


def test_names_are_read_in_any_letter_case(configure, home):
    settings = configure(
        ANNIE_CACHE=home / "cache", ANNIE_STT_MODEL="Small", ANNIE_VOICE="EN_gb-Cori-HIGH"
    )
    assert [name for name, _ in Speech.pending(settings)] == [
        "openai/whisper-small",
        "Piper en_GB-cori-high",
    ]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ANNIE_STT_MODEL", "nova-3"),
        ("ANNIE_STT_MODEL", "/no/such/folder"),
        ("ANNIE_STT_MODEL", "."),
        pytest.param("ANNIE_STT_MODEL", "x" * 5000, id="long"),
        ("ANNIE_VOICE", "aura-2-helena-en"),
        ("ANNIE_VOICE", "~nobody-by-this-name/voice.onnx"),
        ("ANNIE_LANGUAGE", "xx"),
    ],
)
async def test_a_bad_choice_is_named_at_start_and_by_the_doctor(local, configure, name, value):
    settings = configure(**{name: value})
    with pytest.raises(SettingError, match=name):
        Speech.load(settings)
    failed = [check for check in await checks(settings) if not check.ok]
    assert failed
    assert all(name in check.remedy for check in failed)


def test_a_damaged_voice_is_named(configure, home):
    for name in ("voice.onnx", "voice.onnx.json"):
        (home / name).write_text("{")
    with pytest.raises(SettingError, match="ANNIE_VOICE"):
        Speech.load(configure(ANNIE_VOICE="voice.onnx"), hearing=False)


def test_a_converted_folder_and_a_voice_file_need_no_cache(local, configure, home, say):
    settings = configure(
        ANNIE_STT_MODEL=models.whisper_folder(local.settings),
        ANNIE_VOICE=models.piper_file(local.settings),
        ANNIE_CACHE=home / "cache",
    )
    assert Speech.pending(settings) == []
    assert (
        "thank you"
        in Speech.load(settings)._recogniser.whisper.transcribe(say("Thank you.")).lower()
    )
    assert not (home / "cache").exists()


def test_a_publishers_folder_is_converted_and_tiny_does_not_loop(local, configure, home, say):
    checkpoint = Model("whisper-tiny-checkpoint", "openai/whisper-tiny", models._WHISPER_FILES, 154)
    folder = ensure(checkpoint, local.settings.cache)
    settings = configure(ANNIE_STT_MODEL=folder, ANNIE_CACHE=home / "cache", ANNIE_TTS="off")
    heard = Speech.load(settings)._recogniser.whisper.transcribe(
        say("The weather is very nice today.")
    )
    assert heard.lower().strip(".") == "the weather is very nice today"

    broken = shutil.copytree(folder, home / "broken", ignore=shutil.ignore_patterns("model.*"))
    (broken / "model.safetensors").write_text("cut short")
    with pytest.raises(SettingError, match="ANNIE_STT_MODEL"):
        Speech.load(configure(ANNIE_STT_MODEL=broken))


def test_start_up_lines_say_what_leaves_the_machine(local, deepgram, configure):
    assert all(line.endswith("on this machine") for line in local.describe())
    assert [deepgram.url in line for line in Speech.load(configure()).describe()] == [True, True]
    assert Speech.load(configure(ANNIE_TTS="off"), hearing=False).describe() == ["Voice: off"]
    assert deepgram.handshakes == 0


def test_a_piper_voice_is_not_sent_to_deepgram(deepgram, configure):
    with pytest.raises(SettingError, match="ANNIE_TTS=local"):
        Speech.load(configure(ANNIE_VOICE="en_US-john-medium"))


async def test_the_doctor_loads_local_models_and_downloads_none(local, configure, home):
    assert [(c.ok, c.detail.split()[0]) for c in await checks(configure())] == [
        (True, "Whisper"),
        (True, "Piper"),
    ]
    found = await checks(configure(ANNIE_CACHE=home / "cache"))
    assert all(check.ok and "will be downloaded" in check.detail for check in found)
    assert not (home / "cache").exists()


async def test_the_doctor_tries_the_deepgram_key(deepgram, configure):
    assert [check.ok for check in await checks(configure())] == [True, True]
    assert (len(deepgram.listeners), len(deepgram.speakers)) == (1, 1)
    deepgram.refusals.extend([401, 429])
    hearing, voice = await checks(configure())
    assert (hearing.ok, voice.ok) == (False, False)
    assert "DEEPGRAM_API_KEY" in hearing.remedy
    assert "429" in voice.remedy


@pytest.mark.heavy
def test_the_doctor_needs_no_pipecat():
    providers = [f"providers.{name}" for name in ("local", "deepgram", "openai", "function")]
    names = ("checks", "link", "piper", "whisper", *providers)
    modules = ", ".join(f"voice.speech.{name}" for name in names)
    code = f"import sys, {modules}; sys.exit('pipecat' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
