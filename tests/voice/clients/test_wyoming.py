"""Wyoming, driven by its own client library as Home Assistant drives it."""

import asyncio
import json
from contextlib import asynccontextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import soxr
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.error import Error
from wyoming.event import Event
from wyoming.info import Describe, Info
from wyoming.tts import (
    Synthesize,
    SynthesizeChunk,
    SynthesizeStart,
    SynthesizeStop,
    SynthesizeVoice,
)

from context_engine.http.listening import listen
from voice.clients.wyoming import server
from voice.conversation.budget import Budget
from voice.settings import Settings
from voice.speech.services import Speech

MONO = (16_000, 2, 1)


@pytest.fixture(scope="module")
def local(say):
    return Speech.load(Settings.model_construct(stt_model="base"))


@asynccontextmanager
async def connected(speech, home):
    """A client of a server that has no engine, and so could reach no memory."""

    async def spent_today():
        return 0.0

    settings = speech.settings.model_copy(update={"home": home})
    budget = Budget(settings, SimpleNamespace(spent_today=spent_today))
    with listen("127.0.0.1", 0) as listener:
        port = listener.getsockname()[1]
        shared = SimpleNamespace(settings=settings, budget=budget)
        client = AsyncTcpClient("127.0.0.1", port)
        async with server.serving(shared, speech, listener, print), client:
            yield client


@pytest.fixture
async def client(local, home):
    async with connected(local, home) as client:
        yield client


async def send(client, *events):
    for event in events:
        await client.write_event(event if isinstance(event, Event) else event.event())


def chunks(audio, form=MONO):
    return [AudioChunk(*form, audio[at : at + 2048]) for at in range(0, len(audio), 2048)]


async def read_until(client, type):
    events = [await client.read_event()]
    while events[-1].type not in (type, "error"):
        events.append(await client.read_event())
    return events


async def words(client, audio, form=MONO):
    await send(client, Transcribe(language="en"), AudioStart(*form), *chunks(audio, form))
    await send(client, AudioStop())
    return Transcript.from_event(await client.read_event()).text.lower()


def sound(events):
    return b"".join(event.payload or b"" for event in events)


async def heard_in(client, events):
    return await words(client, sound(events), (24_000, 2, 1))


async def test_one_port_offers_hearing_and_voice_and_nothing_else(client):
    await send(client, Event("from-the-future"), Describe())
    info = Info.from_event(await client.read_event())
    assert not info.asr[0].requires_external_vad
    assert info.tts[0].supports_synthesize_streaming
    assert info.asr[0].models[0].languages == info.tts[0].voices[0].languages == ["en"]
    assert not (info.handle or info.intent or info.wake)


async def test_she_ends_the_turn_herself_and_the_next_request_starts_clean(client, say):
    speech = say("Turn on the kitchen light.") + bytes(32_000)
    await send(client, Transcribe(), AudioStart(*MONO), *chunks(speech))
    assert "kitchen light" in Transcript.from_event(await client.read_event()).text.lower()
    await send(client, *chunks(say("Too late.")), AudioStop())

    samples = soxr.resample(np.frombuffer(say("Open the front door."), np.int16), 16_000, 48_000)
    stereo = np.repeat(samples, 2).tobytes()
    assert (await words(client, stereo, (48_000, 2, 2))).strip(".") == "open the front door"


async def test_a_wake_with_no_speech_after_it_ends_with_no_words(client):
    await send(client, Transcribe(), AudioStart(*MONO), *chunks(bytes(32_000 * 11)))
    assert Transcript.from_event(await client.read_event()).text == ""


async def test_speech_begins_before_the_text_ends_and_its_repeat_is_skipped(client):
    first, second = "The **window** is open. ", "Please close it."
    voice = SynthesizeVoice(name="../not/a/voice")
    await send(client, SynthesizeStart(voice=voice), SynthesizeChunk(first), SynthesizeChunk("Pl"))
    events = await read_until(client, "audio-chunk")
    await send(client, SynthesizeChunk(second[2:]), Synthesize(first + second), SynthesizeStop())
    events += await read_until(client, "synthesize-stopped")
    kinds = [event.type for event in events if event.type != "audio-chunk"]
    assert kinds == ["audio-start", "audio-stop", "synthesize-stopped"]
    text = await heard_in(client, events)
    assert (text.count("window is open"), text.count("close it")) == (1, 1)

    await send(client, Synthesize("Good morning."))
    assert len(sound(await read_until(client, "audio-stop"))) > 24_000


@pytest.mark.parametrize(
    ("events", "told"),
    [
        ([Transcribe(language="../en")], "transcribe, language"),
        ([AudioChunk(1, 2, 1, b"ab"), AudioChunk(*MONO, b"ab"), AudioStop()], "audio-chunk, rate"),
        ([AudioChunk(*MONO, b"abc"), AudioStop()], "inside a sample"),
        ([AudioChunk(*MONO, bytes(32_000 * 301)), AudioStop()], "300 seconds"),
        ([Event("synthesize", {"text": 5})], "synthesize, text"),
        ([Synthesize("a" * 20_001)], "20,000 characters"),
        (
            [SynthesizeStart(), SynthesizeChunk("a" * 20_001), Synthesize("a"), SynthesizeStop()],
            "20,000 characters",
        ),
    ],
)
async def test_a_bad_request_gets_one_error_and_the_connection_goes_on(client, events, told):
    await send(client, *events, Describe())
    assert told in Error.from_event((await read_until(client, "error"))[-1]).text
    assert (await client.read_event()).type == "info"


@pytest.mark.parametrize(
    ("line", "told"),
    [
        (b"POST / HTTP/1.1", "Send Wyoming events"),
        (b"[1]", "Send Wyoming events"),
        (b'{"type": "ping", "data": 3}', "Send Wyoming events"),
        (json.dumps({"type": "audio-chunk", "payload_length": 2**40}).encode(), "16 MB"),
    ],
)
async def test_what_is_not_wyoming_is_told_so_and_closed(client, line, told):
    client._writer.write(line + b"\n")
    assert told in Error.from_event(await client.read_event()).text
    assert await client.read_event() is None


async def test_a_paid_voice_counts_towards_the_budget_and_its_failure_is_named(
    openai_audio, configure, home
):
    variables = {"ANNIE_PRICE_TTS": 100, "ANNIE_DAILY_BUDGET": 1, "LLM_BACKEND": "ollama"}
    settings = configure(ANNIE_TTS="openai", **variables)
    speech = await asyncio.to_thread(Speech.load, settings, hearing=False)
    async with connected(speech, home) as client:
        openai_audio.faults.append("html")
        for text, last in (
            ("Hi.", "error"),
            ("This costs a dollar.", "audio-stop"),
            ("Hi.", "error"),
        ):
            await send(client, Synthesize(text))
            assert (event := (await read_until(client, "audio-stop"))[-1]).type == last
        assert "ANNIE_DAILY_BUDGET" in Error.from_event(event).text
