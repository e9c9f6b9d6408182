"""Hearing and speaking with models on this machine, off the event loop."""

import asyncio
from collections.abc import AsyncGenerator
from typing import TYPE_CHECKING

from pipecat.audio.vad.vad_analyzer import VADAnalyzer

from voice.speech.hearing import BYTES_A_SECOND, Hearing, Utterance
from voice.speech.speaking import Speaking

if TYPE_CHECKING:
    from voice.speech.piper import Piper
    from voice.speech.whisper import Whisper


class WhisperHearing(Hearing):
    """Transcribes at each pause, and at a quiet moment if speech outlasts Whisper's window."""

    def __init__(self, whisper: "Whisper", detector: VADAnalyzer, *, loudspeaker: bool) -> None:
        super().__init__(detector, loudspeaker=loudspeaker)
        self._whisper = whisper

    async def transcribe(self, utterance: Utterance) -> str:
        texts, audio = [], bytearray()
        async for chunk in utterance.chunks():
            audio += chunk
            self.seconds += len(chunk) / BYTES_A_SECOND
            if cut := self._whisper.cut(audio):
                texts.append(await asyncio.to_thread(self._whisper.transcribe, bytes(audio[:cut])))
                del audio[:cut]
                await self.caption(" ".join(texts))
        texts.append(await asyncio.to_thread(self._whisper.transcribe, bytes(audio)))
        return " ".join(filter(None, texts))


class PiperSpeaking(Speaking):
    """Speaks with a voice that all calls share."""

    def __init__(self, piper: "Piper") -> None:
        super().__init__()
        self._piper = piper

    async def synthesize(self, text: str) -> AsyncGenerator[bytes]:
        yield await asyncio.to_thread(self._piper.synthesize, text)
