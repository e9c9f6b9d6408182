"""Pipecat's own services as `module:function`, with their real clients against the fakes."""

import asyncio
import json
import re
from pathlib import Path

import pytest
import soundfile

from context_engine.errors import SettingError
from tests.fakes.serving import Reply
from tests.waiting import until
from voice.speech import models
from voice.speech.checks import checks
from voice.speech.services import Speech

PAIRS = [("segmented", "http"), ("streaming", "socket")]
STORY = "The ferry leaves at nine and it is never late, so be there early with your ticket."


def named(stt, tts=None):
    return {"ANNIE_STT": f"my_speech:{stt}", "ANNIE_TTS": f"my_speech:{tts}" if tts else "off"}


@pytest.fixture
def hear(stock, deepgram, openai_audio):
    """Script both fakes."""
    return lambda *texts: [fake.hear(*texts) for fake in (deepgram, openai_audio)]


@pytest.fixture
def speech(say):
    return say("Please call me.")


@pytest.mark.parametrize(("stt", "tts"), PAIRS)
async def test_a_real_call_takes_turns_is_interrupted_and_is_recorded(
    hear, serve, claude, speech, stt, tts
):
    hear("When is the ferry?", "Wait, from where?")
    claude.say("At nine.", STORY, "Fine.", Reply("Done.", delay=3.5))
    annie = await serve(hearing=True, ANNIE_SPECULATE="off", **named(stt, tts))
    assert sum("from my_speech:" in line for line in annie.lines) == 2
    async with annie.call() as call:
        turn = await call.speak(speech)
        assert (turn.heard, turn.reply, turn.errors) == (["When is the ferry?"], "At nine.", [])
        assert turn.traces[0]["usage"].keys() >= {"stt_seconds", "tts_seconds", "tts_chars"}
        played = len(turn.audio)
        await call.send("send-text", {"content": "Tell me more."})
        await until(lambda: len(call.exchange.audio) > played + 48_000)
        await call.speak(speech)
        held = await call.type("And now?")
        assert (held.reply, held.errors) == ("Done.", [])
        assert len(held.audio) > 48_000  # "Done." alone lasts 0.4 s
    said = {record["id"]: record for record in await annie.journal(call, "message")}
    texts = [record["text"] for record in said.values()]
    cut = texts.pop(3)
    assert STORY.startswith(cut) and 0 < len(cut) < len(STORY)
    assert texts == [
        *("When is the ferry?", "At nine.", "Tell me more."),
        *("Wait, from where?", "Fine.", "And now?", "Done."),
    ]


@pytest.mark.parametrize("stt", ["segmented", "streaming"])
async def test_a_pause_in_a_sentence_a_cough_and_last_words(hear, speech_with, dial, speech, stt):
    hear("Move the dentist to", "Friday.", "", "Goodbye")
    call = await dial(speech_with(**named(stt)))
    await call.send(speech + bytes(16_000) + speech, paced=True)
    await until(lambda: call.turns)
    await call.send(speech)
    await until(lambda: len(call.turns) == 2)
    await call.send(speech, silence=0)
    await call.hang_up()
    assert call.history == [("user", "Move the dentist to Friday."), ("user", "Goodbye")]
    assert not call.errors


async def test_words_that_miss_their_turn_make_another(
    hear, deepgram, speech_with, dial, speech, monkeypatch
):
    monkeypatch.setattr("voice.speech.stock.NO_WORDS_SECONDS", 0)
    hear("Are you there?")
    deepgram.transcript_delay = 2
    call = await dial(speech_with(**named("streaming")))
    await call.send(speech)
    await until(lambda: call.model.prompts)
    assert call.history == [("user", "Are you there?")]


async def test_a_service_may_have_a_rate_of_its_own(hear, deepgram, speech_with, dial, speech):
    hear("When is the ferry?")
    call = await dial(speech_with(**named("streaming_8k", "socket_16k")))
    call.model.replies = ["At nine."]
    await call.send(speech)
    await until(lambda: call.replies)
    seconds = len(speech) / 32_000 + 0.6
    assert len(deepgram.listeners[0].audio) / 16_000 == pytest.approx(seconds, abs=0.15)
    assert call.tts.seconds == pytest.approx(0.6, abs=0.01)


@pytest.mark.parametrize(("stt", "tts"), PAIRS)
async def test_a_refused_key_is_an_error_of_the_calls_own_processor(
    stock, deepgram, openai_audio, speech_with, dial, speech, stt, tts
):
    deepgram.key = openai_audio.key = "another"
    call, failed = await dial(speech_with(**named(stt, tts))), set()
    call.worker.add_event_handler("on_pipeline_error", lambda _, e: failed.add(e.processor))
    await call.model.reply("Hello.")
    await until(lambda: call.tts in failed)
    await call.send(speech)
    await until(lambda: call.turns and len(call.errors) >= 2)
    assert {re.search(r"ANNIE_\w+", error)[0] for error in call.errors} == {
        "ANNIE_STT",
        "ANNIE_TTS",
    }
    assert failed <= {call.stt, call.tts}
    assert not re.search("dg-test-key|sk-test", str(call.errors))


async def test_each_call_has_a_service_of_its_own(stock, deepgram, speech_with, dial):
    speech = speech_with(**named("streaming", "socket"))
    assert not deepgram.handshakes
    calls = [await dial(speech), await dial(speech)]
    await until(lambda: (len(deepgram.listeners), len(deepgram.speakers)) == (2, 2))
    await asyncio.gather(*(call.hang_up() for call in calls))
    await until(lambda: all(each.closed for each in deepgram.connections))


TTS = "from pipecat.services.openai.tts import OpenAITTSService as TTS\n"


@pytest.mark.parametrize(
    ("value", "code", "complaint"),
    [
        ("my_speach:make", "", "no module my_speach"),
        ("my_speech.inner:make", "", "no module my_speech.inner"),
        ("my_speech:Make", "make = dict", "my_speech.py has no function Make"),
        ("my_speech.py:make", "", "should look like"),
        ("./my_speech:", "", "should look like"),
        ("my_speech:make", "import not_installed", "No module named 'not_installed'"),
        ("my_speech:make", "def make(:", "SyntaxError"),
        ("my_speech:make", "make = lambda: {}['MY_KEY']", "KeyError: 'MY_KEY'"),
        ("my_speech:make", "make = lambda: None", "returned NoneType.*STTService"),
        ("my_speech:make", TTS + "make = lambda: TTS(api_key='x')", "returned OpenAITTSService"),
    ],
)
async def test_a_wrong_function_is_named_at_start_and_by_the_doctor(
    own_module, configure, value, code, complaint
):
    own_module(code)
    settings = configure(ANNIE_STT=value, ANNIE_TTS="off", ANNIE_PAUSE_SECONDS=1)
    with pytest.raises(SettingError, match=f"ANNIE_STT is {re.escape(value)}.*{complaint}"):
        Speech.load(settings)
    assert re.search(complaint, (await checks(settings))[0].remedy)


async def test_one_service_for_all_calls_is_refused(own_module, deepgram, speech_with, dial):
    own_module(TTS + "one = TTS(api_key='x')\nasync def Make(): return one")
    call = await dial(speech_with(ANNIE_TTS="my_speech:Make"))
    await call.model.reply("Hello.")
    await until(lambda: call.errors)
    assert "same service twice" in call.errors[0]


@pytest.mark.parametrize("place", ["home", "tmp_path"])
async def test_the_module_may_lie_in_the_home_or_the_working_folder(
    own_module, configure, request, tmp_path, monkeypatch, place
):
    own_module(TTS + "make = lambda: TTS(api_key='x')", request.getfixturevalue(place))
    monkeypatch.chdir(tmp_path)
    [check] = await configure(ANNIE_TTS="my_speech:make").providers[-1].checks()
    assert check.ok and "OpenAITTSService" in check.detail


def test_local_only_refuses_what_it_cannot_vouch_for(configure):
    with pytest.raises(SettingError, match=r"ANNIE_LOCAL_ONLY.*ANNIE_TTS"):
        configure(ANNIE_LOCAL_ONLY="on", ANNIE_TTS="my_speech:make")


async def test_pipecats_whisper_and_piper_hear_and_speak(local, own_module, speech_with, dial, say):
    voice = models.piper_file(local.settings)
    own_module(f"""
import asyncio
from pathlib import Path

from pipecat.services.piper.tts import PiperTTSService as TTS
from pipecat.services.whisper.stt import WhisperSTTService as STT

async def ears():
    settings = STT.Settings(model={str(models.whisper_folder(local.settings))!r})
    return await asyncio.to_thread(STT, device="cpu", settings=settings)

def voice():
    settings = TTS.Settings(voice={voice.stem!r})
    return TTS(download_dir=Path({str(voice.parent)!r}), settings=settings)
""")
    call = await dial(speech_with(**named("ears", "voice")))
    call.model.replies = ["Yes, it is. Take a hat."]
    await call.send(say("The weather is very nice today."))
    await until(lambda: call.replies)
    assert "weather is very nice" in call.turns[0]
    assert call.history[1] == ("assistant", "Yes, it is. Take a hat.")
    assert call.tts.seconds > 1 and not call.errors


async def test_a_voice_that_never_says_it_has_finished_plays_on(own_module, speech_with, dial):
    own_module("""
from pipecat.frames.frames import TTSAudioRawFrame
from pipecat.services.tts_service import TTSService

class Endless(TTSService):
    def __init__(self):
        super().__init__(push_start_frame=True, stop_frame_timeout_s=20)

    async def run_tts(self, text, context_id):
        await self.append_to_audio_context(context_id, TTSAudioRawFrame(bytes(72_000), 24_000, 1))
        yield None
""")
    call = await dial(speech_with(ANNIE_TTS="my_speech:Endless"))
    await call.model.reply("Hello there.")
    await until(lambda: call.tts.seconds == pytest.approx(1.5))
    assert not call.replies


def test_the_example_in_the_docs_serves_annie_talk(
    own_module, deepgram, openai_audio, claude, database_url, configure, run_annie, speech
):
    page = (Path(__file__).parents[3] / "docs" / "speech.md").read_text()
    code = re.search(r"```python\n(# my_speech.py.*?)```", page, re.DOTALL)[1]
    code = code.replace("wss://api.eu.deepgram.com", deepgram.url)
    own_module(code.replace("http://localhost:8880/v1", openai_audio.base_url))
    openai_audio.models.add("kokoro")
    deepgram.hear("When is the ferry?")
    quick = {"ANNIE_EMBEDDING_MODEL": "off", "ANNIE_DISTILL": "off"}
    configure(**dict(re.findall(r"(ANNIE_\w+)=(my_speech:\w+)", page)), **quick)
    soundfile.write("speech.wav", memoryview(speech).cast("h"), 16_000)
    done = run_annie("talk", "--wav", "speech.wav", "--json")
    [turn] = json.loads(done.stdout)["turns"]
    assert (turn["heard"], turn["reply"]) == ("When is the ferry?", "I heard you.")
    assert [request["input"] for request in openai_audio.spoken] == ["I heard you."]
    assert not deepgram.listeners[0].kept
