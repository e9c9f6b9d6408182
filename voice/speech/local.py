"""Hearing and speaking with models on this machine, off the event loop."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from typing import TYPE_CHECKING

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
        return f"{earlier} {last}".strip()

    async def _words(self, audio: bytearray) -> str:
        return await asyncio.to_thread(self._whisper.transcribe, bytes(audio), self._hint)


class PiperSpeaking(Speaking):
    """Speaks with a voice that all calls share."""

    def __init__(self, piper: "Piper") -> None:
        super().__init__()
        self._piper = piper

    async def synthesize(self, text: str) -> AsyncGenerator[bytes]:
        yield await asyncio.to_thread(self._piper.synthesize, text)
