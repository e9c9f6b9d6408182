"""Hearing for a Realtime call: audio in, and out the start and end of each turn with its words."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from pipecat.frames.frames import (
    Frame,
    InputAudioRawFrame,
    VADUserStartedSpeakingFrame,
    VADUserStoppedSpeakingFrame,
)
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMContextAggregatorPair

from voice.clients.openai.realtime.stages import running
from voice.context import text_of
from voice.conversation.conversation import Conversation
from voice.speech.frames import CaughtUpFrame, HearingFrame, LullFrame
from voice.speech.hearing import Hearing
from voice.speech.models import INPUT_RATE
from voice.speech.services import Speech

SECOND = 2 * INPUT_RATE
FRAME_BYTES = SECOND // 25
#: Of audio that waits for a commit. What is older than this is dropped.
MAX_BUFFER_SECONDS = 300


@dataclass
class Heard:
    """A turn."""

    text: str
    seconds: float
    error: str | None
    ended_at: float | None
    """When its speech ended, by the monotonic clock."""


class Ear:
    """While it `detects`, audio is heard as it comes and `turns` tells of it. Else audio waits."""

    def __init__(self, conversation: Conversation, speech: Speech, stt: Hearing) -> None:
        self.detects = self.speculates = True
        self.turns: asyncio.Queue[Heard | None] = asyncio.Queue()
        """None when a turn begins."""
        self.stt, self.position_ms, self.uncommitted = stt, 0.0, False
        self._speculation, self._context = conversation.speculation, LLMContext()
        turns = speech.turns(self._speculation.ready, conversation.memory.asker.language)
        self._user = user = LLMContextAggregatorPair(self._context, user_params=turns).user()
        user.add_event_handler("on_user_turn_started", self._began)
        user.add_event_handler("on_user_turn_stopped", self._ended)
        user.add_event_handler("on_before_process_frame", self._reached_user)
        stt.add_event_handler("on_after_process_frame", self._took)
        stt.add_event_handler("on_error", lambda _, frame: setattr(self, "_error", frame.error))
        self._buffer, self._flushing, self._seconds = bytearray(), False, 0.0
        self._error: str | None = None
        self._ended_at: float | None = None
        self._guess: str | None = None
        self._taken, self._quiet = asyncio.Event(), asyncio.Event()
        self._quiet.set()

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        async with running(self.stt, self._user):
            yield

    async def add(self, audio: bytes) -> None:
        self.position_ms += len(audio) * 1000 / SECOND
        self.uncommitted |= bool(audio)
        self._buffer += audio
        del self._buffer[: -MAX_BUFFER_SECONDS * SECOND]
        if self.detects:
            await self._feed(self._drained())

    async def commit(self, audio: bytes | None = None) -> Heard:
        """End the turn now. It is this audio, or else what has been added."""
        ended_at, self._flushing = time.monotonic(), True
        try:
            await self._feed(self._drained() if audio is None else audio)
            await self._feed(bytes(SECOND))  # in which the detector finds the last word's end
            await self.stt.caught_up()
            await self._quiet.wait()
        finally:
            self._flushing = False
        heard = self._take()
        heard.text, heard.ended_at = self._with_open_turn(heard.text), ended_at
        await self._user.reset()
        self.stt.turn_ended()
        return heard

    async def clear(self) -> None:
        self._buffer.clear()
        self.uncommitted = False
        if self.detects:
            await self.commit()

    def guess_again(self) -> None:
        """Short words may be known before their turn is said to have begun."""
        self._speculation.guess(self._guess)

    def _drained(self) -> bytes:
        audio, self._buffer = bytes(self._buffer), bytearray()
        return audio

    def _take(self) -> Heard:
        text = " ".join(map(text_of, self._context.messages))
        heard = Heard(text, round(self.stt.seconds - self._seconds, 2), self._error, self._ended_at)
        self._seconds = self.stt.seconds
        self._context.set_messages([])
        self._error = self._ended_at = self._guess = None
        self.uncommitted = bool(self._buffer)
        return heard

    def _with_open_turn(self, text: str) -> str:
        return f"{text} {self._user.aggregation_string()}".strip()

    async def _feed(self, audio: bytes) -> None:
        for at in range(0, len(audio), FRAME_BYTES):
            self._taken.clear()
            frame = InputAudioRawFrame(audio[at : at + FRAME_BYTES], INPUT_RATE, 1)
            await self.stt.queue_frame(frame)
            await self._taken.wait()

    def _took(self, _: object, frame: Frame) -> None:
        if isinstance(frame, InputAudioRawFrame):
            self._taken.set()

    async def _began(self, *_: object) -> None:
        if self.detects and not self._flushing:
            self.turns.put_nowait(None)

    async def _ended(self, *_: object) -> None:
        if self.detects and not self._flushing:
            self.turns.put_nowait(self._take())

    def _reached_user(self, _: object, frame: Frame) -> None:
        said = self._user.aggregation_string
        if isinstance(frame, VADUserStartedSpeakingFrame):
            self._quiet.clear()
            self._speculate(None)
        elif isinstance(frame, VADUserStoppedSpeakingFrame):
            self._ended_at = time.monotonic() - frame.stop_secs
        elif isinstance(frame, CaughtUpFrame):
            self._quiet.set()
            self._speculate(said())
        elif isinstance(frame, LullFrame):
            before = said().removesuffix(frame.replaces).rstrip()
            self._speculate(frame.text and f"{before} {frame.text}".strip())
        elif isinstance(frame, HearingFrame) and self.speculates:
            self._speculation.heard(f"{said()} {frame.text}".strip())

    def _speculate(self, text: str | None) -> None:
        self._guess = text if self.speculates and not self._flushing else None
        self._speculation.guess(self._guess)
