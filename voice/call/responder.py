"""The conversation's place in the pipeline: its answers as frames."""

import asyncio
import time
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from pipecat.frames.frames import (
    ControlFrame,
    DataFrame,
    EndWorkerFrame,
    Frame,
    InterruptionFrame,
    LLMConfigureOutputFrame,
    LLMContextFrame,
    LLMFullResponseEndFrame,
    LLMFullResponseStartFrame,
    LLMTextFrame,
    OutputTransportMessageFrame,
    TTSAudioRawFrame,
    TTSSpeakFrame,
    VADUserStoppedSpeakingFrame,
)
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.processors.frameworks.rtvi.models import ServerMessage

from context_engine.language import catalogue
from voice.call.chime import chime
from voice.conversation.conversation import Conversation
from voice.conversation.events import Flush, Hold, Notice, Words
from voice.speech.models import OUTPUT_RATE

HOLDING_PHRASE = catalogue.say("en", "call.hold")
HOLD_AFTER_SECONDS = 3
MAX_WAIT_FOR_WORDS = 30  # seconds; an older end of speech belongs to some other turn


@dataclass
class Say(DataFrame):
    """Something to speak outside an answer: a notice, or the words of a greeting."""

    event: Notice | Words
    interruptible: bool = field(default=False, init=False)


@dataclass
class Announce(DataFrame):
    """Something that has fallen due. Unlike `Say`, it gives way to a user who begins to speak."""

    event: dict[str, Any]
    words: str
    chimes: bool


@dataclass
class Played(ControlFrame):
    """Follows speech through the voice and the transport, and so arrives once it was heard."""

    arrived: asyncio.Event = field(default_factory=asyncio.Event)


def client_message(type: str, **fields: Any) -> OutputTransportMessageFrame:
    """A message for the client, which keeps its place among the audio."""
    return OutputTransportMessageFrame(ServerMessage(data={"type": type, **fields}).model_dump())


class Responder(FrameProcessor):
    """Plays an answer for each context frame. A barge-in cancels it wherever it stands."""

    def __init__(self, conversation: Conversation) -> None:
        super().__init__()
        self.silenced = False
        """Set once the client has gone: its last words are recorded, but not answered."""
        self.voiceless = False
        """Set once the voice has failed for good, or may not be paid for: replies go on as text."""
        self._conversation = conversation
        self._skip_tts = False
        self._speech_ended = float("-inf")
        self._in_response = self._held = False

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, LLMContextFrame):
            if not (self.silenced or self._conversation.shared.budget.spent_out):
                await self._answer()
        elif isinstance(frame, Say):
            await self._play(frame.event)
            await self._end_response()
        elif isinstance(frame, Announce):
            await self.push_frame(client_message(**frame.event))
            if frame.chimes and not (self._skip_tts or self.voiceless):
                await self.push_frame(TTSAudioRawFrame(chime(), OUTPUT_RATE, 1))
            await self._aside("notice", frame.words)
        else:
            if isinstance(frame, InterruptionFrame):
                self._in_response = False
            elif isinstance(frame, VADUserStoppedSpeakingFrame):
                self._speech_ended = time.monotonic() - frame.stop_secs
            elif isinstance(frame, LLMConfigureOutputFrame):
                self._skip_tts = frame.skip_tts
            await self.push_frame(frame, direction)

    async def _answer(self) -> None:
        ended, self._speech_ended, self._held = self._speech_ended, float("-inf"), False
        spoken_at = ended if time.monotonic() - ended < MAX_WAIT_FOR_WORDS else None
        holding = asyncio.create_task(self._hold_later())
        try:
            async with aclosing(self._conversation.answer(spoken_at)) as parts:
                async for part in parts:
                    if isinstance(part, Words | Flush):
                        holding.cancel()
                    await self._play(part)
                    if isinstance(part, Flush):
                        holding = asyncio.create_task(self._hold_later())
        finally:
            holding.cancel()

    async def _hold_later(self) -> None:
        await asyncio.sleep(HOLD_AFTER_SECONDS)
        await self._play(Hold())

    async def _play(self, part: Words | Flush | Hold | Notice) -> None:
        match part:
            case Words(text) if text:
                if not self._in_response:
                    self._in_response = True
                    await self.push_frame(client_message("reply"))
                    await self._push(LLMFullResponseStartFrame())
                await self._push(LLMTextFrame(text))
            case Flush():
                await self._end_response()
                await self.push_frame(marker := Played())
                await marker.arrived.wait()
            case Hold() if not (self._held or self._in_response):
                await self._aside(
                    "hold", catalogue.say(self._conversation.memory.asker.language, "call.hold")
                )
            case Notice(text, ends):
                await self._aside("notice", text)
                if ends:
                    self._conversation.end_reason = ends
                    await self.push_frame(client_message("ended", reason=ends))
                    await self.push_frame(EndWorkerFrame(), FrameDirection.UPSTREAM)

    async def _aside(self, type: str, text: str) -> None:
        self._held = True
        await self.push_frame(client_message(type, text=text))
        if not (self._skip_tts or self.voiceless):
            await self.push_frame(TTSSpeakFrame(text, append_to_context=False))

    async def _end_response(self) -> None:
        if self._in_response:
            self._in_response = False
            await self._push(LLMFullResponseEndFrame())

    async def _push(
        self, frame: LLMTextFrame | LLMFullResponseStartFrame | LLMFullResponseEndFrame
    ) -> None:
        frame.skip_tts = self._skip_tts or self.voiceless
        await self.push_frame(frame)
