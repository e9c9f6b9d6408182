"""Whisper and Piper, on this machine."""

import asyncio
from collections.abc import Iterable
from typing import TYPE_CHECKING

from voice.settings import Settings
from voice.speech import models
from voice.speech.providers.base import Recogniser, Voice

if TYPE_CHECKING:
    from voice.speech.detector import SharedSilero
    from voice.speech.hearing import Hearing
    from voice.speech.piper import Piper
    from voice.speech.speaking import Speaking


class LocalRecogniser(Recogniser):
    price = 0.0

    def describe(self) -> str:
        return f"Whisper {models.whisper_name(self.settings)}, on this machine"

    def downloads(self) -> list[tuple[str, int]]:
        each = models.each_whisper(self.settings)
        return [file for one in each for file in models.missing(models.whisper_source(one), one)]

    def load(self) -> None:
        first, *second = map(models.whisper_folder, models.each_whisper(self.settings))
        from voice.speech.whisper import Whisper

        language = self.settings.base_language
        self.whisper = Whisper(first, language, *(Whisper(one, language) for one in second))

    def warm(self, voice: Voice) -> None:
        self.whisper.transcribe(voice.sample)

    def hearing(self, detector: "SharedSilero", keyterms: Iterable[str]) -> "Hearing":
        from voice.speech.local import WhisperHearing

        return WhisperHearing(
            self.whisper.for_language(self.settings.base_language), detector, keyterms
        )


class LocalVoice(Voice):
    price = 0.0
    suggested = (*models.PIPER_VOICES.values(), "en_US-lessac-medium", "en_GB-alba-medium")

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._loaded: dict[str, Piper] = {}  # shared with each person's copy

    def describe(self) -> str:
        return f"Piper {models.piper_name(self.settings)}, on this machine"

    def downloads(self) -> list[tuple[str, int]]:
        return models.missing(models.piper_source(self.settings), self.settings)

    def load(self) -> None:
        self.sample = self._piper().synthesize("Hello.", models.INPUT_RATE)

    def _piper(self) -> "Piper":
        if (name := models.piper_name(self.settings)) not in self._loaded:
            file = models.piper_file(self.settings)
            from voice.speech.piper import Piper

            self._loaded[name] = Piper(file)
        return self._loaded[name]

    def speaking(self) -> "Speaking":
        from voice.speech.speaking import BatchSpeaking

        speaking = BatchSpeaking(lambda text: asyncio.to_thread(self._piper().synthesize, text))
        if models.piper_name(self.settings) not in self._loaded:
            speaking.prepare = lambda: asyncio.to_thread(self._piper)
        return speaking
