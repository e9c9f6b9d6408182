"""Pipecat's own speech services, behind `Hearing` and `Speaking`.

A service runs in a small pipeline of its own, beside the call's. So the call keeps its detector,
its turn-taking and its record of the words that were played, whichever service it is.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import soxr
from pipecat.audio.utils import pcm_to_wav
from pipecat.frames.frames import (
    CancelFrame,
    DataFrame,
    ErrorFrame,
    Frame,
    InputAudioRawFrame,
    InterimTranscriptionFrame,
    InterruptionFrame,
    StartFrame,
    STTMetadataFrame,
    TranscriptionFrame,
    TTSAudioRawFrame,
    TTSSpeakFrame,
    VADUserStartedSpeakingFrame,
    VADUserStoppedSpeakingFrame,
)
from pipecat.pipeline.pipeline import Pipeline, PipelineSink, PipelineSource
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor, FrameProcessorSetup

from context_engine.errors import AnnieError, SettingError
from voice.speech.detector import SharedSilero
from voice.speech.hearing import Hearing
from voice.speech.models import INPUT_RATE, OUTPUT_RATE
from voice.speech.speaking import ENOUGH_LEAD_SECONDS, Speaking
from voice.speech.utterance import BYTES_A_SECOND, Utterance

PATIENCE_SECONDS = 30.0
# A streaming service says nothing of a cough, so this long without a transcript means no words.
NO_WORDS_SECONDS = 3.0
_STOP_SECONDS = 2
_TICK_SECONDS = 0.2


class Guest:
    """One call's service. It connects in the background, so a slow one holds up no typed turn."""

    def __init__(self, make: Callable[[], Awaitable[Any]], variable: str) -> None:
        self.service: Any = None
        self.on_frame: Callable[[Frame], Awaitable[None]]
        self._make, self._variable = make, variable
        self._fault: AnnieError | None = None
        self._pipeline: Pipeline | None = None
        self._ready, self._stopped = asyncio.Event(), asyncio.Event()

    async def setup(self, host: FrameProcessor) -> None:
        self._host = host
        try:
            self.service = await self._make()
        except SettingError as error:
            self._fault = error
            self._ready.set()
            return
        ends = {"source": PipelineSource(self._emitted), "sink": PipelineSink(self._emitted)}
        self._pipeline = Pipeline([self.service], **ends)
        self._starting = host.create_task(self._start(self._pipeline))

    async def cleanup(self) -> None:
        if not self._pipeline:
            return
        await self._host.cancel_task(self._starting)
        if self._ready.is_set():
            await self.send(CancelFrame())
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopped.wait(), _STOP_SECONDS)
        await self._pipeline.cleanup()

    async def send(self, frame: Frame) -> None:
        """The service queues what comes before it has started."""
        if self.service:
            await self.service.queue_frame(frame)

    async def ready(self) -> None:
        """Wait for the service to start, and `check` it."""
        try:
            await asyncio.wait_for(self._ready.wait(), PATIENCE_SECONDS)
        except TimeoutError:
            raise self.failure("it did not start") from None
        self.check()

    def check(self) -> None:
        """Raise the service's last fault, once. If it has given up, that is a `SettingError`."""
        fault, self._fault = self._fault, None
        if fault:
            raise fault

    def forgive(self) -> None:
        """Drop a passing fault, which belongs to work that is over."""
        if not isinstance(self._fault, SettingError):
            self._fault = None

    def failure(self, cause: str) -> AnnieError:
        return (AnnieError if self.service.is_usable else SettingError)(
            f"{type(self.service).__name__}, from {self._variable}, failed ({cause}). "
            "Check its settings, and Annie's log."
        )

    async def _start(self, pipeline: Pipeline) -> None:
        # The call's observers would tell the client of these frames too.
        await pipeline.setup(replace(self._host.processor_setup, observer=None))
        await pipeline.queue_frame(StartFrame())

    async def _emitted(self, frame: Frame, direction: FrameDirection) -> None:
        if isinstance(frame, ErrorFrame):
            # Its own message, which Pipecat logs, may quote a key or what was said.
            cause = type(frame.exception).__name__ if frame.exception else "it reported an error"
            self._fault = self.failure(cause)
        elif direction == FrameDirection.UPSTREAM:
            return
        elif isinstance(frame, StartFrame):
            self._ready.set()
        elif isinstance(frame, CancelFrame):
            self._stopped.set()
        await self.on_frame(frame)


class _Resampler:
    def __init__(self, rate: int, to: int) -> None:
        self._stream = soxr.ResampleStream(rate, to, 1, "int16") if rate != to else None
        self._odd = b""  # a chunk may end inside a sample

    def __call__(self, audio: bytes, *, last: bool = False) -> bytes:
        if not self._stream:
            return audio
        audio = self._odd + audio
        self._odd = audio[len(audio) & ~1 :]
        samples = np.frombuffer(audio, np.int16, len(audio) // 2)
        return bytes(self._stream.resample_chunk(samples, last))


class _StockHearing(Hearing):
    def __init__(self, guest: Guest, detector: SharedSilero) -> None:
        super().__init__(detector)
        self._guest, guest.on_frame = guest, self._emitted
        self._words = ""

    async def setup(self, setup: FrameProcessorSetup) -> None:  # type: ignore[override]
        await super().setup(setup)
        await self._guest.setup(self)

    async def cleanup(self) -> None:
        await super().cleanup()
        await self._guest.cleanup()

    async def idle(self, more: asyncio.Event) -> None:
        await self._guest.ready()

    async def _emitted(self, frame: Frame) -> None:
        if isinstance(frame, TranscriptionFrame):
            self._words = " ".join(f"{self._words} {frame.text}".split())

    def _take_words(self) -> str:
        words, self._words = self._words, ""
        if not words:
            self._guest.check()
        return words


class SegmentedHearing(_StockHearing):
    """Runs the service on each utterance. Its frames would not tell when it has heard no words."""

    async def transcribe(self, utterance: Utterance) -> str:
        audio = await utterance.whole()
        await self._guest.ready()
        self.seconds += len(audio) / BYTES_A_SECOND
        service = self._guest.service
        audio = _Resampler(INPUT_RATE, service.sample_rate)(audio, last=True)
        segment = pcm_to_wav(audio, service.sample_rate) if service.wants_wav_segments else audio
        try:
            async with asyncio.timeout(PATIENCE_SECONDS + len(audio) / BYTES_A_SECOND):
                await service.process_generator(service.run_stt(segment))
        except Exception as error:  # any library's
            raise self._guest.failure(type(error).__name__) from None
        return self._take_words()


class StreamingHearing(_StockHearing):
    """Streams all the audio and the detector's frames, as such a service expects."""

    def __init__(self, guest: Guest, detector: SharedSilero) -> None:
        super().__init__(guest, detector)
        self._last: Frame | None = None  # the latest transcript, final or not, of this utterance
        self._usual_seconds = 1.0  # how long after speech the service's last transcript may come
        self._speaking = False
        self._resample: _Resampler | None = None
        self._unsent: list[Frame] = []

    async def detected(self, frame: Frame) -> None:
        await self._share(frame)

    async def idle(self, more: asyncio.Event) -> None:
        await super().idle(more)
        # Words that come too late for their turn, or that the detector missed, make a new one.
        if self._words and not (self._waiting or self._closing):
            await self._speech_started(self._detector)
            await self._speech_stopped(self._detector)
            self._last = TranscriptionFrame(self._words, "", "", finalized=True)

    async def transcribe(self, utterance: Utterance) -> str:
        await utterance.whole()
        if self._closing and self._speaking:
            await self._share(VADUserStoppedSpeakingFrame())
        await self._guest.ready()
        ended_at = time.monotonic()
        # If another utterance follows, its end is the one to wait for.
        while len(self._waiting) == 1 and time.monotonic() < ended_at + self._patience():
            await asyncio.sleep(0.01)
        return self._take_words()

    def _patience(self) -> float:
        if isinstance(self._last, TranscriptionFrame):
            return 0 if self._last.finalized else self._usual_seconds
        return max(NO_WORDS_SECONDS, self._usual_seconds)

    async def _share(self, frame: Frame) -> None:
        if isinstance(frame, VADUserStartedSpeakingFrame):
            self._speaking, self._last = True, None
        elif isinstance(frame, VADUserStoppedSpeakingFrame):
            self._speaking = False
        elif not isinstance(frame, InputAudioRawFrame) or not self.is_usable:
            return
        self._unsent.append(frame)
        # The service's rate is known once its setup has begun.
        if rate := self._guest.service and self._guest.service.sample_rate:
            self._resample = self._resample or _Resampler(INPUT_RATE, rate)
            frames, self._unsent = self._unsent, []
            for one in frames:
                if not isinstance(one, InputAudioRawFrame):
                    await self._guest.send(one)
                elif audio := self._resample(one.audio):
                    self.seconds += len(audio) / (2 * rate)
                    await self._guest.send(InputAudioRawFrame(audio, rate, 1))

    async def _emitted(self, frame: Frame) -> None:
        await super()._emitted(frame)
        if isinstance(frame, STTMetadataFrame):
            self._usual_seconds = frame.ttfs_p99_latency
        elif isinstance(frame, TranscriptionFrame | InterimTranscriptionFrame):
            self._last = frame
            interim = frame.text if isinstance(frame, InterimTranscriptionFrame) else ""
            if self._waiting and (text := f"{self._words} {interim}".strip()):
                await self.caption(text)
        if isinstance(frame, TranscriptionFrame | ErrorFrame):
            self._more.set()


@dataclass
class _Mark(DataFrame):
    """A service passes it on in its place among the audio."""


class StockSpeaking(Speaking):
    """Has the service say each piece by itself, between two marks."""

    def __init__(self, guest: Guest) -> None:
        super().__init__()
        self._guest, guest.on_frame = guest, self._emitted
        self._frames: asyncio.Queue[Frame] | None = None

    async def setup(self, setup: FrameProcessorSetup) -> None:  # type: ignore[override]
        await super().setup(setup)
        await self._guest.setup(self)

    async def cleanup(self) -> None:
        await super().cleanup()  # type: ignore[no-untyped-call]
        await self._guest.cleanup()

    def gathers(self) -> bool:
        return self.lead_seconds > ENOUGH_LEAD_SECONDS

    async def synthesize(self, text: str) -> AsyncGenerator[bytes]:
        self._guest.forgive()
        await self._guest.ready()
        first, last, resample = _Mark(), _Mark(), None
        self._frames = frames = asyncio.Queue[Frame]()
        frame: Frame | None = None
        begun, heard_at = False, time.monotonic()
        try:
            for one in (first, TTSSpeakFrame(text, append_to_context=False), last):
                await self._guest.send(one)
            while frame is not last:
                try:
                    async with asyncio.timeout(_TICK_SECONDS):
                        frame = await frames.get()
                except TimeoutError:
                    if time.monotonic() - heard_at > PATIENCE_SECONDS:
                        raise self._guest.failure("it sent no audio") from None
                    yield b""  # so that what has come goes on playing
                    continue
                self._guest.check()
                begun = begun or frame is first  # until then, the audio is of an interrupted piece
                if begun and isinstance(frame, TTSAudioRawFrame):
                    resample = resample or _Resampler(frame.sample_rate, OUTPUT_RATE)
                    heard_at = time.monotonic()
                    yield resample(frame.audio)
        finally:
            self._frames = None
            if frame is not last:
                await self._guest.send(InterruptionFrame())
        if resample:
            yield resample(b"", last=True)

    async def _emitted(self, frame: Frame) -> None:
        if self._frames:
            self._frames.put_nowait(frame)
