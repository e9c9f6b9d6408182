"""Hearing with Whisper on this machine, off the event loop."""

import asyncio
import re
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING

from voice.speech.hearing import BYTES_A_SECOND, Hearing, SharedSilero, Utterance
from voice.speech.turns import THINKING_SECONDS

if TYPE_CHECKING:
    from voice.speech.whisper import Whisper


# Whisper makes a sentence of anything, so a few words before a pause are heard with what follows.
_FRAGMENT_BYTES = 4 * BYTES_A_SECOND


class WhisperHearing(Hearing):
    """Transcribes at each lull, and at a quiet moment if speech outlasts Whisper's window."""

    def __init__(self, whisper: "Whisper", detector: SharedSilero, keyterms: Iterable[str]) -> None:
        super().__init__(detector)
        self._whisper = whisper
        self._hint = whisper.hint(keyterms)
        self._lead = b""  # the last short utterance
        self._lead_words = ""  # its words, unless they were held back
        self._lead_at = 0.0

    async def transcribe(self, utterance: Utterance) -> str:
        if self._lead_words and time.monotonic() - self._lead_at > THINKING_SECONDS:
            self._lead, self._lead_words = b"", ""
        earlier, last, audio = "", "", bytearray()
        if not self._lead_words:
            audio, self._lead = bytearray(self._lead), b""
        async for chunk in utterance.chunks():
            audio += chunk
            self.seconds += len(chunk) / BYTES_A_SECOND
            if not chunk:
                last = await self._words(audio)
                if text := f"{earlier} {last}".strip():
                    await self.foretell(utterance, text)
                    await self.caption(text)
            elif cut := self._whisper.cut(audio):
                earlier = f"{earlier} {await self._words(audio[:cut])}".strip()
                del audio[:cut]
                await self.caption(earlier)
        if not utterance.settled:
            last = await self._words(audio)
        self._lead, self._lead_words = b"", ""
        if not earlier and len(audio) < _FRAGMENT_BYTES:
            if await self.speech_resumed():
                self._lead = bytes(audio)
                return ""
            if last:
                self._lead, self._lead_words, self._lead_at = bytes(audio), last, time.monotonic()
        return f"{earlier} {last}".strip()

    async def _words(self, audio: bytearray) -> str:
        if self._lead and len(audio) < _FRAGMENT_BYTES:
            both = await asyncio.to_thread(self._whisper.transcribe, self._lead + audio, self._hint)
            if rest := after(self._lead_words, both):
                return rest
        return await asyncio.to_thread(self._whisper.transcribe, bytes(audio), self._hint)


def after(start: str, text: str) -> str:
    """What follows `start` in the text, whatever their case and punctuation; else nothing."""
    words = r"\W+".join(re.findall(r"\w+", start))
    found = re.fullmatch(rf"\W*{words}\W*?\s(.*\w.*)", text, re.IGNORECASE)
    return found[1] if found else ""
