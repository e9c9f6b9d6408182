"""Hearing and speaking through an OpenAI-style server, against the fake."""

import pytest

from context_engine.errors import SettingError
from tests.waiting import until
from voice.speech.checks import checks

BOTH = {"ANNIE_STT": "openai", "ANNIE_TTS": "OpenAI"}


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr("voice.speech.providers.openai.RETRY_SECONDS", (0, 0))


@pytest.mark.parametrize(("rate", "channels"), [(24_000, 1), (44_100, 2)])
async def test_a_turn_goes_through_the_server_both_ways(
    openai_audio, speech_with, dial, say, rate, channels
):
    openai_audio.hear(" When is the\nferry?")
    openai_audio.rate, openai_audio.channels = rate, channels
    call = await dial(speech_with(**BOTH, ANNIE_LANGUAGE="en-GB"), ["Odile", "Zoë"])
    call.model.replies = ["At nine."]
    await call.send(speech := say("Please call me."), silence=5)
    await until(lambda: call.replies)
    assert call.history == [("user", "When is the ferry?"), ("assistant", "At nine.")]
    [form] = openai_audio.heard
    assert speech[:-6400] in form["audio"]
    assert (form["language"], form["prompt"], form["rate"]) == ("en", "Odile, Zoë.", 16_000)
    assert call.stt.seconds == len(form["audio"]) / 32_000 < 3
    assert call.tts.seconds == pytest.approx(0.6, abs=0.01)
    assert (openai_audio.keys, call.errors, call.tts.billed) == ([None, None], [], False)


async def test_the_base_url_the_key_and_the_names_are_used(openai_audio, configure):
    openai_audio.key, openai_audio.models = "sk-test", {"Systran/small", "kokoro"}
    names = {"ANNIE_STT_MODEL": "Systran/small", "ANNIE_TTS_MODEL": "kokoro", "ANNIE_VOICE": "nova"}
    urls = {
        "ANNIE_STT_URL": "",
        "ANNIE_TTS_URL": "",
        "OPENAI_BASE_URL": f"{openai_audio.base_url}/",
    }
    found = await checks(configure(**BOTH, **names, **urls, OPENAI_API_KEY="sk-test"))
    assert all(check.ok and "on this machine" in check.detail for check in found)
    assert [request["voice"] for request in openai_audio.spoken] == ["nova"]


@pytest.mark.parametrize(
    ("faults", "complaint"),
    [
        ([401], "needs OPENAI_API_KEY"),
        (["quota"], "no credit"),
        ([404], "_MODEL"),
        ([400], "HTTP 400"),
        ([503] * 3, "HTTP 503"),
        (["break"] * 3, "not answering"),
        (["html"], "something other than"),
        (["stall"], "no answer in"),
    ],
)
async def test_a_failure_is_named(openai_audio, configure, monkeypatch, faults, complaint):
    if "stall" in faults:
        monkeypatch.setattr("voice.speech.providers.openai.PATIENCE_SECONDS", 0.5)
    openai_audio.faults.extend(faults * 2)
    found = await checks(configure(**BOTH))
    assert [complaint in c.remedy and openai_audio.url in c.remedy for c in found] == [True, True]


async def test_a_passing_fault_loses_no_words_and_a_wrong_key_is_tried_once(
    openai_audio, speech_with, dial, say
):
    openai_audio.hear("Still there?")
    openai_audio.faults.extend(["break", 429, None, 401])
    call = await dial(speech_with(**BOTH))
    for number in range(3):
        await call.send(say("Please call me."))
        await until(lambda number=number: len(call.turns) > number)
    assert (call.turns[0], len(call.errors), len(openai_audio.keys)) == ("Still there?", 1, 4)
    assert not call.stt.is_usable


def test_local_only_allows_only_a_server_on_this_machine(openai_audio, configure):
    assert configure(**BOTH, ANNIE_LOCAL_ONLY="on").hearing == "openai"
    with pytest.raises(SettingError, match=r"LOCAL_ONLY.*ANNIE_STT_URL and OPENAI_BASE_URL"):
        configure(ANNIE_STT_URL="https://gpu.example/v1", ANNIE_TTS_URL="")


def test_a_key_alone_chooses_nothing_and_a_remote_server_is_announced(configure):
    assert configure(OPENAI_API_KEY="sk-test").hearing == "local"
    settings = configure(ANNIE_TTS="openai", ANNIE_TTS_URL="https://me:hunter2@gpu.example/v1")
    assert "go to https://gpu.example/v1, which may keep" in settings.providers[-1].describe()
    assert "ANNIE_PRICE_TTS" in configure(ANNIE_DAILY_BUDGET=1).notes()[-1]
    assert configure(ANNIE_PRICE_TTS=0.015).providers[-1].billed
    with pytest.raises(SettingError, match=r"ANNIE_TTS_URL.*http://"):
        configure(ANNIE_TTS_URL="localhost:8000")
