"""`annie talk`: the recordings that it takes, and a call that breaks."""

import io
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile

from context_engine import AnnieError, SettingError
from context_engine.reach import published
from voice.clients.talk import overriding, recordings
from voice.clients.talk import session as talk


def tone(rate=16_000):
    return np.sin(np.arange(rate // 4) * 2 * np.pi * 440 / rate)


def wav(samples, rate=16_000, subtype="FLOAT"):
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format="WAV")
    return file.getvalue()


def assert_tone(audio, level):
    heard = np.frombuffer(audio, "<i2") / 32767
    assert heard[100:3900] == pytest.approx(level * tone()[100:3900], abs=0.03)


@pytest.mark.parametrize(
    ("rate", "subtype", "gains", "level"),
    [
        (8000, "ULAW", [0.5], 0.5),
        (44_100, "PCM_24", [0.6, 0.4], 0.5),
        (48_000, "PCM_16", [0, 0.5], 0.5),
        (48_000, "PCM_16", [0.5, -0.5], 0.5),
        (16_000, "FLOAT", [32_000], 1),
        (16_000, "PCM_16", [0, 0], 0),
    ],
)
def test_a_recording_keeps_its_sound(tmp_path, rate, subtype, gains, level):
    (path := tmp_path / "said.wav").write_bytes(wav(np.outer(tone(rate), gains), rate, subtype))
    assert_tone(recordings.read_recording(path), level)


@pytest.fixture
def pipe():
    read, write = os.pipe()
    os.write(write, wav(tone() / 2, subtype="PCM_16"))
    os.close(write)
    yield Path(f"/dev/fd/{read}")
    os.close(read)


def test_a_recording_may_be_piped(pipe):
    assert_tone(recordings.read_recording(pipe), 0.5)


def test_a_pipe_has_a_limit(pipe, monkeypatch):
    monkeypatch.setattr(recordings, "MAX_PIPED_BYTES", 1000)
    with pytest.raises(SettingError, match="pipe with over 1,000 bytes"):
        recordings.read_recording(pipe)


async def test_a_lost_connection_is_named(serve, claude, monkeypatch, capsys):
    from voice.clients.rtvi.client import Client

    annie, take_turn = await serve(), Client.type

    async def drop(client, text):
        await client.socket.close()
        return await take_turn(client, text)

    monkeypatch.setattr(Client, "type", drop)
    monkeypatch.setattr(talk, "find", lambda home: annie.reach)
    with pytest.raises(AnnieError, match=r"connection to Annie was lost.*no answer"):
        await talk.talk(
            annie.settings, ["Hi"], None, out=None, as_json=False, user="default", resume=None
        )
    assert "nothing was heard" not in capsys.readouterr().out


async def test_a_failure_before_the_first_turn_fails_the_command(
    serve, claude, deepgram, say, home, monkeypatch
):
    annie = await serve(hearing=True, DEEPGRAM_API_KEY="wrong")
    monkeypatch.setattr(talk, "find", lambda home: annie.reach)
    soundfile.write(path := home / "said.wav", np.frombuffer(say("Hello."), "<i2"), 16_000)
    with pytest.raises(AnnieError, match="rejected DEEPGRAM_API_KEY"):
        await talk.talk(
            annie.settings, [path], None, out=None, as_json=False, user="default", resume=None
        )


async def test_it_says_which_of_its_settings_a_running_server_overrides(
    serve, claude, configure, home, capsys
):
    annie = await serve(ANNIE_NAME="Bea")

    async def remarks(**variables):
        options = {"out": None, "as_json": False, "user": "default", "resume": None}
        await talk.talk(configure(**variables), ["Hi"], None, **options)
        return capsys.readouterr().err

    with published(home, annie.reach), overriding.published(annie.settings, annie.reach):
        assert "ignored" not in await remarks(ANNIE_COMPACT_TRIGGER="80,000")
        said = await remarks(ANNIE_COMPACT_TRIGGER="60k", ANTHROPIC_API_KEY="another")
        assert "your ANTHROPIC_API_KEY, ANNIE_COMPACT_TRIGGER will be ignored" in said
        assert claude.variables["ANTHROPIC_API_KEY"] not in (home / overriding.FILE).read_text()
