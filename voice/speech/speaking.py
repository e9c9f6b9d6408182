"""What all voices share: cutting a reply into pieces, and telling which words were played."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing

from pipecat.frames.frames import (
    AggregatedTextFrame,
    AggregatedTextProgressFrame,
    EndFrame,
    Frame,
    InterruptionFrame,
    LLMAssistantPushAggregationFrame,
    LLMFullResponseEndFrame,
    LLMFullResponseStartFrame,
    LLMTextFrame,
    TTSAudioRawFrame,
    TTSSpeakFrame,
    TTSStartedFrame,
    TTSStoppedFrame,
    TTSTextFrame,
)
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.utils.text.base_text_aggregator import TextType

from context_engine.errors import AnnieError, SettingError
from voice.speech.clauses import MAX_CHARS, has_sound, hurried_cut, next_cut, words
from voice.speech.faults import report
from voice.speech.models import OUTPUT_RATE
from voice.speech.phrases import Phrases
from voice.speech.spoken import spoken

_BYTES_A_SECOND = 2 * OUTPUT_RATE
# Audio made further ahead than this would most likely be thrown away by an interruption.
_MAX_LEAD_SECONDS = 20
# If a clause takes longer than this to come while so little is left to play, part of it is spoken.
_PATIENCE_SECONDS, _LOW_LEAD_SECONDS = 0.1, 0.8
# A model that takes longer over an opening word or two could not follow them up in time.
_BRISK_SECONDS = 0.05
# With this much left to play, a voice that pays for each request can let sentences gather.
ENOUGH_LEAD_SECONDS = 1.5
# Until a piece is whole, its length is a guess, so only this much of it is queued for playing.
_GUESSED_SECONDS = 1.0
_SLOW_CHARS_A_SECOND = 13
# The transport plays whole chunks, and a word must not overtake the first one.
_FIRST_WORD_BYTES = _BYTES_A_SECOND // 10


class Speaking(FrameProcessor, ABC):
    """Text to speech, with each word's frame placed in the middle of that word's audio.

    The output transport passes frames on as it plays and drops the rest when interrupted, so the
    assistant aggregator gets just the words that were heard. Pipecat's `TTSService` reports whole
    sentences, and holds a phrase back for seconds if it is spoken in the middle of a reply.
    """

    def __init__(self) -> None:
        super().__init__()
        self.seconds = 0.0
        self.chars = 0
        self.billed = False
        self.max_lead_seconds: float = _MAX_LEAD_SECONDS
        self.language = "en"
        self.phrases = Phrases(self.language)
        self.prepare: Callable[[], Awaitable[object]] | None = None
        """Run before the first word. If it raises `AnnieError`, the call goes on in text."""
        self._text_only = False
        self._reset()

    def _reset(self) -> None:
        self._text = ""  # not yet cut
        self._ready = ""  # cut, and not yet spoken
        self._in_reply = self._started = self._failed = False
        self._plays_until = self._waits_since = 0.0

    @abstractmethod
    def synthesize(self, text: str) -> AsyncGenerator[bytes]:
        """Yield 16-bit mono audio at `OUTPUT_RATE`, or raise `AnnieError`."""

    def gathers(self) -> bool:
        """Whether to let finished sentences wait, and send them together."""
        return False

    @property
    def lead_seconds(self) -> float:
        """How much audio is still to be played."""
        return max(0.0, self._plays_until - time.monotonic())

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if self.prepare and isinstance(frame, LLMTextFrame | TTSSpeakFrame):
            try:
                await self.prepare()
            except AnnieError as error:
                self._text_only = True
                await report(self, SettingError(f"Replies are in text only. {error}"))
            self.prepare = None
        if self._text_only:
            if not isinstance(frame, TTSSpeakFrame):
                await self.push_frame(frame, direction)
        elif isinstance(frame, LLMTextFrame) and not frame.skip_tts:
            await self._add(frame.text)
        elif isinstance(frame, TTSSpeakFrame):
            spaced = frame.append_to_context or self._text[-1:].isspace()
            await self._finish()
            await self._add(f" {frame.text}", record=frame.append_to_context)
            await self._finish(record=frame.append_to_context)
            if frame.append_to_context and not self._in_reply:
                await self.push_frame(LLMAssistantPushAggregationFrame())
            self._text = " " if spaced else ""
        else:
            if isinstance(frame, InterruptionFrame):
                self._reset()
            elif isinstance(frame, LLMFullResponseStartFrame | LLMFullResponseEndFrame | EndFrame):
                await self._finish()
                self._in_reply = isinstance(frame, LLMFullResponseStartFrame)
            await self.push_frame(frame, direction)

    async def _add(self, text: str, *, record: bool = True) -> None:
        self._waits_since = self._waits_since if self._text.strip() else time.monotonic()
        self._text += text
        while cut := self._next_cut():
            self._ready += self._text[:cut]
            self._text = self._text[cut:]
            await self._speak_unless_gathering(record)
        await self._speak_unless_gathering(record)

    def _next_cut(self) -> int:
        waited = time.monotonic() - self._waits_since
        long = not self._started and waited > _BRISK_SECONDS
        if waited > _PATIENCE_SECONDS and self.lead_seconds < _LOW_LEAD_SECONDS:
            return hurried_cut(self._text, long=long, language=self.language)
        return next_cut(self._text, first=not self._started, long=long, language=self.language)

    async def _speak_unless_gathering(self, record: bool) -> None:
        if len(self._ready) >= MAX_CHARS or (self._ready and not self.gathers()):
            text, self._ready = self._ready, ""
            await self._speak(text, record)

    async def _finish(self, *, record: bool = True) -> None:
        text, self._ready, self._text = self._ready + self._text, "", ""
        await self._speak(text, record)
        if self._started:
            await self.push_frame(TTSStoppedFrame())
        self._started = self._failed = False

    async def _keep(self, text: str) -> None:
        """Put soundless text, such as a closing quote, into the record of the reply."""
        frame = AggregatedTextFrame("", TextType.WORD, raw_text=text)
        frame.includes_inter_frame_spaces = True
        await self.push_frame(frame)

    async def _speak(self, text: str, record: bool) -> None:
        if self._failed or not self.is_usable:
            return
        if not has_sound(text):
            if record and self._started and text.strip():
                await self._keep(text.rstrip())
            return
        await asyncio.sleep(max(0.0, self.lead_seconds - self.max_lead_seconds))
        piece = _Piece(text, record, self.language)
        if kept := self.phrases.get(piece.text):
            piece.audio += kept
            await self._play(piece, len(kept), len(kept), whole=True)
            return
        self.chars += len(piece.spoken)
        guess = len(piece.spoken) * _BYTES_A_SECOND // _SLOW_CHARS_A_SECOND
        try:
            async with aclosing(self.synthesize(piece.spoken)) as chunks:
                async for chunk in chunks:
                    piece.audio += chunk
                    room = int((_GUESSED_SECONDS - self.lead_seconds) * _BYTES_A_SECOND)
                    await self._play(piece, piece.sent + room, max(guess, len(piece.audio)))
        except Exception as error:
            # The rest of this reply stays unspoken, so that a listener hears no hole in it.
            self._failed = True
            await self._play(piece, len(piece.audio), max(guess, len(piece.audio)))
            await report(self, error)
        else:
            await self._play(piece, len(piece.audio), len(piece.audio), whole=True)
            self.phrases.offer(piece.text, bytes(piece.audio))

    async def _play(self, piece: "_Piece", end: int, total: int, *, whole: bool = False) -> None:
        end = min(end, len(piece.audio)) & ~1
        if end <= 0 or (end <= piece.sent and not whole):
            return
        if not self._started:
            self._started = True
            await self.push_frame(TTSStartedFrame(append_to_context=piece.record))
        seconds = (end - piece.sent) / _BYTES_A_SECOND
        self.seconds += seconds
        self._plays_until = time.monotonic() + self.lead_seconds + seconds
        for frame in piece.frames(end, total, whole):
            await self.push_frame(frame)


class BatchSpeaking(Speaking):
    """For a voice that gives each piece whole, as 16-bit mono audio at `OUTPUT_RATE`."""

    def __init__(
        self,
        speak: Callable[[str], Awaitable[bytes]],
        *,
        close: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        super().__init__()
        self._voice, self._close = speak, close

    async def synthesize(self, text: str) -> AsyncGenerator[bytes]:
        yield await self._voice(text)

    async def cleanup(self) -> None:
        await super().cleanup()  # type: ignore[no-untyped-call]
        if self._close:
            await self._close()


class Unspoken(Speaking):
    """Stands in for a voice that is missing, and says why."""

    def __init__(self, error: AnnieError) -> None:
        super().__init__()
        self._error, self.prepare = error, lambda: anext(self.synthesize(""))

    def synthesize(self, text: str) -> AsyncGenerator[bytes]:
        raise self._error


class _Piece:
    """A clause or some sentences, and how much of their audio and words has been passed on."""

    def __init__(self, text: str, record: bool, language: str) -> None:
        self.text = text.strip()
        self.spoken = spoken(self.text, language)
        self.record = record
        self.audio = bytearray()
        self.sent = 0
        self._words = deque(words(text, language))
        self._said = ""
        self._caption = AggregatedTextFrame(self.text, TextType.SENTENCE)
        self._caption.will_be_spoken, self._caption.append_to_context = True, False

    def frames(self, end: int, total: int, whole: bool) -> list[Frame]:
        """The audio up to byte `end` and its words, if all the audio comes to `total` bytes."""
        frames: list[Frame] = [] if self.sent else [self._caption]
        while self._words:
            middle = max(int(self._words[0][1] * total) & ~1, _FIRST_WORD_BYTES)
            if middle > end and not whole:
                break
            frames += self._audio(min(middle, end)) + self._word(self._words.popleft()[0])
        return frames + self._audio(end)

    def _audio(self, end: int) -> list[Frame]:
        audio, self.sent = bytes(self.audio[self.sent : end]), max(self.sent, end)
        return [TTSAudioRawFrame(audio, OUTPUT_RATE, 1)] if audio else []

    def _word(self, word: str) -> list[Frame]:
        frame = TTSTextFrame(word.strip(), TextType.WORD, raw_text=word)
        frame.will_be_spoken = frame.includes_inter_frame_spaces = True
        frame.append_to_context = self.record
        self._said = (self._said + word).lstrip()
        progress = AggregatedTextProgressFrame(
            segment_id=self._caption.id,
            context_id=None,
            text=self.text,
            text_type=TextType.SENTENCE,
            accumulated_text=self._said,
            remaining_text=self.text[len(self._said) :],
        )
        return [frame, progress]
