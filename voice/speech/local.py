"""Hearing and speaking with models on this machine, off the event loop."""

import asyncio
from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING

from voice.speech.hearing import BYTES_A_SECOND, Hearing, SharedSilero, Utterance
from voice.speech.speaking import Speaking

if TYPE_CHECKING:
    from voice.speech.piper import Piper
    from voice.speech.whisper import Whisper


# Whisper makes a sentence of anything, so a few words before a breath are heard with what follows.
_FRAGMENT_BYTES = 4 * BYTES_A_SECOND


class WhisperHearing(Hearing):
    """Transcribes at each pause, and at a quiet moment if speech outlasts Whisper's window."""

    def __init__(self, whisper: "Whisper", detector: SharedSilero, *, loudspeaker: bool) -> None:
        super().__init__(detector, loudspeaker=loudspeaker)
        self._whisper = whisper
        self._fragment = b""

    async def transcribe(self, utterance: Utterance) -> str:
        texts, audio, self._fragment = [], bytearray(self._fragment), b""
        async for chunk in utterance.chunks():
            audio += chunk
            self.seconds += len(chunk) / BYTES_A_SECOND
            if cut := self._whisper.cut(audio):
                texts.append(await asyncio.to_thread(self._whisper.transcribe, bytes(audio[:cut])))
                del audio[:cut]
                await self.caption(" ".join(texts))
        texts.append(await asyncio.to_thread(self._whisper.transcribe, bytes(audio)))
        if len(texts) == 1 and len(audio) < _FRAGMENT_BYTES and await self.speech_resumed():
            self._fragment = bytes(audio)
            return ""
        return " ".join(filter(None, texts))


class PiperSpeaking(Speaking):
    """Speaks with a voice that all calls share."""

    def __init__(self, piper: "Piper") -> None:
        super().__init__()
        self._piper = piper

    async def synthesize(self, text: str) -> AsyncGenerator[bytes]:
        yield await asyncio.to_thread(self._piper.synthesize, text)
