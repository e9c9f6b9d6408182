"""Hearing and speaking with models on this machine, off the event loop."""

import asyncio
import re
from collections.abc import AsyncGenerator, Iterable
from typing import TYPE_CHECKING

from pipecat.frames.frames import Frame, UserStoppedSpeakingFrame
from pipecat.processors.frame_processor import FrameDirection

from voice.speech.hearing import BYTES_A_SECOND, Hearing, SharedSilero, Utterance
from voice.speech.speaking import Speaking

if TYPE_CHECKING:
    from voice.speech.piper import Piper
    from voice.speech.whisper import Whisper


# Whisper makes a sentence of anything, so a few words before a breath are heard with what follows.
_FRAGMENT_BYTES = 4 * BYTES_A_SECOND


class WhisperHearing(Hearing):
    """Transcribes at each lull, and at a quiet moment if speech outlasts Whisper's window."""

    def __init__(
        self,
        whisper: "Whisper",
        detector: SharedSilero,
        keyterms: Iterable[str],
        *,
        loudspeaker: bool,
    ) -> None:
        super().__init__(detector, loudspeaker=loudspeaker)
        self._whisper = whisper
        self._hint = whisper.hint(keyterms)
        self._fragment = b""
        self._unfinished = ""  # this turn's last words, if they stopped in mid-sentence

    async def transcribe(self, utterance: Utterance) -> str:
        earlier, last, audio, self._fragment = "", "", bytearray(self._fragment), b""
        async for chunk in utterance.chunks():
            audio += chunk
            self.seconds += len(chunk) / BYTES_A_SECOND
            if not chunk:
                last = await self._words(audio)
                await self.foretell(utterance, f"{earlier} {last}".strip())
            elif cut := self._whisper.cut(audio):
                earlier = f"{earlier} {await self._words(audio[:cut])}".strip()
                del audio[:cut]
                await self.caption(earlier)
        if not utterance.settled:
            last = await self._words(audio)
        if not earlier and len(audio) < _FRAGMENT_BYTES and await self.speech_resumed():
            self._fragment = bytes(audio)
            return ""
        self._unfinished = "" if re.search(r"[^.][.?!。？！]$", last) else last.rstrip(".")
        return f"{earlier} {last}".strip()

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        if isinstance(frame, UserStoppedSpeakingFrame):
            self._unfinished = ""
        await super().process_frame(frame, direction)

    async def _words(self, audio: bytearray) -> str:
        before = self._whisper.after(self._unfinished) if self._unfinished else []
        hint = [*self._hint, *before[1:]] if self._hint else before
        return await asyncio.to_thread(self._whisper.transcribe, bytes(audio), hint)


class PiperSpeaking(Speaking):
    """Speaks with a voice that all calls share."""

    def __init__(self, piper: "Piper") -> None:
        super().__init__()
        self._piper = piper

    async def synthesize(self, text: str) -> AsyncGenerator[bytes]:
        yield await asyncio.to_thread(self._piper.synthesize, text)
