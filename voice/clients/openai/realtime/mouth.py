"""The voice for a Realtime call: text in, and out audio with each word at its place in it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from pipecat.frames.frames import (
    AggregatedTextFrame,
    Frame,
    InterruptionFrame,
    LLMFullResponseEndFrame,
    LLMFullResponseStartFrame,
    LLMTextFrame,
    TTSAudioRawFrame,
)

from voice.clients.openai.realtime.stages import Tap, running
from voice.speech.speaking import Speaking

Out = Callable[[str | bytes], Awaitable[None]]


class Mouth:
    """Says one thing at a time."""

    def __init__(self, tts: Speaking) -> None:
        self.tts = tts
        self.error: str | None = None
        """What went wrong in saying the last thing."""
        tts.add_event_handler("on_error", lambda _, frame: setattr(self, "error", frame.error))
        self._next: tuple[Frame, Out] | None = None
        self._out: Out | None = None
        self._said = asyncio.Event()

    @asynccontextmanager
    async def speaking(self) -> AsyncIterator[None]:
        async with running(self.tts, Tap(self._seen)) as self._worker:
            yield

    async def begin(self, out: Out) -> None:
        """`out` gets nothing that was left over from something that was stopped."""
        self._said.clear()
        self._next, self.error = (start := LLMFullResponseStartFrame(), out), None
        await self._worker.queue_frame(start)

    async def say(self, text: str) -> None:
        await self._worker.queue_frame(LLMTextFrame(text))

    async def finish(self) -> None:
        """Wait until it has all been given out."""
        await self._worker.queue_frame(LLMFullResponseEndFrame())
        await self._said.wait()

    async def stop(self) -> None:
        self._out = self._next = None
        await self._worker.queue_frame(InterruptionFrame())

    async def _seen(self, frame: Frame) -> None:
        if self._next and frame is self._next[0]:
            self._out, self._next = self._next[1], None
        elif not self._out:
            return
        elif isinstance(frame, TTSAudioRawFrame):
            await self._out(frame.audio)
        elif isinstance(frame, AggregatedTextFrame) and frame.append_to_context:
            await self._out(frame.raw_text or frame.text)
        elif isinstance(frame, LLMTextFrame):  # which a voice that is missing passes on
            await self._out(frame.text)
        elif isinstance(frame, LLMFullResponseEndFrame):
            self._out = None
            self._said.set()
