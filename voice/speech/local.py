"""Hearing and speaking with models on this machine, off the event loop."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from typing import TYPE_CHECKING, TypeVar

from pipecat.audio.vad.vad_analyzer import VADAnalyzer

from context_engine.errors import AnnieError
from voice.speech.hearing import BYTES_A_SECOND, Hearing, Utterance
from voice.speech.speaking import Speaking

if TYPE_CHECKING:
    from voice.speech.piper import Piper
    from voice.speech.whisper import Whisper

In = TypeVar("In")
Out = TypeVar("Out")


async def _infer(name: str, model: Callable[[In], Out], argument: In) -> Out:
    try:
        return await asyncio.to_thread(model, argument)
    except Exception as error:
        # The library's message may quote what was said.
        raise AnnieError(f"{name} failed ({type(error).__name__}). Run `annie doctor`.") from error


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
                texts.append(await _infer("Whisper", self._whisper.transcribe, bytes(audio[:cut])))
                del audio[:cut]
                await self.caption(" ".join(texts))
        texts.append(await _infer("Whisper", self._whisper.transcribe, bytes(audio)))
        return " ".join(filter(None, texts))


class PiperSpeaking(Speaking):
    """Speaks with a voice that all calls share."""

    def __init__(self, piper: "Piper") -> None:
        super().__init__()
        self._piper = piper

    async def synthesize(self, text: str) -> AsyncGenerator[bytes]:
        yield await _infer("Piper", self._piper.synthesize, text)
