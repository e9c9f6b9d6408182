"""A real Pipecat pipeline around the speech processors, with a scripted model."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from pipecat.frames.frames import (
    InputAudioRawFrame,
    LLMContextFrame,
    LLMFullResponseEndFrame,
    LLMFullResponseStartFrame,
    LLMTextFrame,
    SystemFrame,
)
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMContextAggregatorPair
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import TransportParams
from pipecat.workers.runner import WorkerRunner

from tests.waiting import until
from voice.settings import STT, TTS, Settings
from voice.speech.services import Speech
from voice.speech.speakable import SpeakableText


class Mark(SystemFrame):
    arrived = False


class Model(FrameProcessor):
    """Answers each prompt with the next of `replies`, and notes the frames that pass."""

    def __init__(self):
        super().__init__()
        self.replies, self.prompts, self.seen = [], [], []

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        self.seen.append(type(frame))
        if isinstance(frame, Mark):
            frame.arrived = True
        if not isinstance(frame, LLMContextFrame):
            await self.push_frame(frame, direction)
            return
        self.prompts.append([message["content"] for message in frame.context.messages])
        if self.replies:
            await self.reply(self.replies.pop(0))

    async def reply(self, *parts, end=True):
        await self.push_frame(LLMFullResponseStartFrame())
        text = SpeakableText()
        for part in parts:
            await self.push_frame(LLMTextFrame(text.feed(part)) if isinstance(part, str) else part)
        if end:
            await self.push_frame(LLMTextFrame(text.feed("", last=True)))
            await self.push_frame(LLMFullResponseEndFrame())


class Speaker(BaseOutputTransport):
    """Plays at once, but stands still when `limit` seconds have been played."""

    def __init__(self):
        super().__init__(TransportParams(audio_out_enabled=True, audio_out_end_silence_secs=0))
        self.seconds, self.limit, self.held = 0.0, float("inf"), False
        self.audio = bytearray()

    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)

    async def write_audio_frame(self, frame):
        while self.seconds >= self.limit:
            self.held = True
            await asyncio.sleep(0.01)
        self.held = False
        self.audio += frame.audio
        self.seconds += len(frame.audio) / 48_000
        return True


class Call:
    def __init__(self, speech, keyterms, voice, language):
        self.stt, self.tts = speech.stt(keyterms, language), speech.tts(voice, language)
        self.model, self.speaker, self.context = Model(), Speaker(), LLMContext()
        self.errors, self.replies, self.turns = [], [], []
        self._taken = 0
        if self.stt:
            self.stt.playback.attach(self.speaker)
            self.stt.add_event_handler("on_after_process_frame", self._count)
        pair = LLMContextAggregatorPair(self.context, user_params=speech.turns())
        self.user = pair.user()
        stages = [self.stt, pair.user(), self.model, self.tts, self.speaker]
        self.worker = PipelineWorker(
            Pipeline([*filter(None, stages), pair.assistant()]),
            params=PipelineParams(audio_in_sample_rate=16_000, audio_out_sample_rate=24_000),
            enable_rtvi=False,
        )
        self.worker.add_event_handler("on_pipeline_error", lambda _, e: self.errors.append(e.error))
        pair.user().add_event_handler(
            "on_user_turn_stopped", lambda _, __, turn: self.turns.append(turn.content)
        )
        pair.assistant().add_event_handler(
            "on_assistant_turn_stopped", lambda _, turn: self.replies.append(turn)
        )

    def _count(self, _, frame):
        self._taken += isinstance(frame, InputAudioRawFrame)

    @property
    def history(self):
        return [(message["role"], message["content"]) for message in self.context.messages]

    async def send(self, audio=b"", *, silence=0.6, paced=False):
        """Send audio and then silence, and wait until the recogniser has taken it all in."""
        audio += bytes(int(silence * 16_000) * 2)
        frames = [audio[at : at + 640] for at in range(0, len(audio), 640)]
        expected = self._taken + len(frames)
        loop = asyncio.get_running_loop()
        start = loop.time()
        for number, frame in enumerate(frames):
            await self.worker.queue_frame(InputAudioRawFrame(frame, 16_000, 1))
            if paced:
                await asyncio.sleep(start + number * 0.02 - loop.time())
        await until(lambda: self._taken >= expected)
        await self.worker.queue_frame(mark := Mark())
        await until(lambda: mark.arrived)

    async def hang_up(self):
        await self.worker.cancel()
        await self.running


@pytest.fixture(scope="session")
def local(say):  # needing `say` keeps its tests out of the quick run
    return Speech.load(Settings.model_construct(stt_model="base"))


@pytest.fixture
async def dial():
    """`await dial(speech)` starts a call. Every task of it must be gone when the test ends."""
    calls, before = [], asyncio.all_tasks()

    async def dial(speech, keyterms=(), voice=None, language=None):
        call, started = Call(speech, keyterms, voice, language), asyncio.Event()
        call.worker.add_event_handler("on_pipeline_started", lambda *_: started.set())
        runner = WorkerRunner(handle_sigint=False)
        await runner.add_workers(call.worker)
        call.running = asyncio.create_task(runner.run())
        calls.append(call)
        await until(started.is_set)
        return call

    yield dial
    for call in calls:
        await call.hang_up()
    await until(lambda: not asyncio.all_tasks() - before - {asyncio.current_task()}, seconds=5)


@pytest.fixture
def speech_with(local, configure):
    """`speech_with(**variables)` loads the providers, on the detectors that are already loaded."""

    def speech_with(**variables):
        settings = configure(**variables)
        providers = {"_recogniser": settings.provider(STT), "_voice": settings.provider(TTS)}
        with ThreadPoolExecutor(1) as pool:
            list(pool.map(lambda provider: provider.load(), providers.values()))
        return replace(local, settings=settings, **providers)

    return speech_with


@pytest.fixture
def cloud(deepgram, speech_with):
    """Deepgram in both directions."""
    return speech_with()


@pytest.fixture
def own_module(home, monkeypatch):
    """`own_module(code)` saves the user's `my_speech.py`, which is forgotten after the test."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield lambda code, folder=home: (folder / "my_speech.py").write_text(code)
    sys.modules.pop("my_speech", None)


@pytest.fixture
def stock(own_module, deepgram, openai_audio):
    """`my_speech` has Pipecat's services for the fakes: segmented, streaming, http and socket."""
    own_module(f"""
from pipecat.services.deepgram.stt import DeepgramSTTService
from pipecat.services.deepgram.tts import DeepgramTTSService
from pipecat.services.openai.stt import OpenAISTTService
from pipecat.services.openai.tts import OpenAITTSService

OPENAI = dict(api_key="sk-test", base_url={openai_audio.base_url!r})
DEEPGRAM = dict(api_key={deepgram.key!r}, base_url={deepgram.url!r})
segmented = lambda: OpenAISTTService(**OPENAI)
streaming = lambda: DeepgramSTTService(**DEEPGRAM)
http = lambda: OpenAITTSService(**OPENAI)
socket = lambda: DeepgramTTSService(**DEEPGRAM)
streaming_8k = lambda: DeepgramSTTService(**DEEPGRAM, sample_rate=8000)
socket_16k = lambda: DeepgramTTSService(**DEEPGRAM, sample_rate=16000)
""")


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("voice.speech.link.STALL_SECONDS", 1.5)
    monkeypatch.setattr("voice.speech.link.RETRY_SECONDS", (0, 0.01, 0.01))
