"""What a provider of hearing, or of a voice, must offer. Needs no Pipecat."""

import asyncio
import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self

from context_engine.check import Check
from context_engine.errors import AnnieError
from context_engine.providers import Provider
from voice.settings import Settings

if TYPE_CHECKING:
    from voice.speech.detector import SharedSilero
    from voice.speech.hearing import Hearing
    from voice.speech.phrases import Phrases
    from voice.speech.speaking import Speaking


class SpeechProvider(Provider[Settings], ABC):
    """One is loaded for each process, and makes a processor for each call."""

    role: ClassVar[str]
    price_variable: ClassVar[str]

    @property
    def list_price(self) -> float | None:
        """In dollars, for a minute heard or a thousand characters spoken; None if not known."""
        return None

    @property
    def _set_price(self) -> float | None:
        price: float | None = getattr(self.settings, Settings.variables()[self.price_variable])
        return price

    @property
    def price(self) -> float:
        return (self.list_price or 0.0) if self._set_price is None else self._set_price

    @property
    def billed(self) -> bool:
        return self.price > 0

    def with_settings(self, **changes: object) -> Self:
        """The same provider and all that it has loaded, for a person with settings of their own."""
        other = copy.copy(self)
        other.settings = self.settings.model_copy(update=changes)
        return other

    def notes(self) -> list[str]:
        unknown = self.list_price is None and self._set_price is None and self.remote()
        if unknown and self.settings.daily_budget is not None:
            return [f"{self.role} does not count towards the budget. Set {self.price_variable}."]
        return []

    @abstractmethod
    def describe(self) -> str:
        """What it is, and what leaves the machine."""

    def load(self) -> None:
        """Download and load what all calls share, or raise `AnnieError`. It may block."""

    async def check(self) -> str:
        """Try it, and say what worked, or raise `AnnieError`."""
        await asyncio.to_thread(self.load)
        return self.describe()

    async def checks(self) -> list[Check]:
        try:
            for name, size_mb in self.downloads():
                detail = f"{name} ({size_mb} MB) will be downloaded at the next start"
                return [Check(name=self.role, ok=True, detail=detail)]
            return [Check(name=self.role, ok=True, detail=await self.check())]
        except AnnieError as error:
            return [Check(name=self.role, ok=False, detail="cannot be used", remedy=str(error))]


class Recogniser(SpeechProvider):
    """Speech to text."""

    role, price_variable = "Hearing", "ANNIE_PRICE_STT"

    def cost_usd(self, usage: Mapping[str, float]) -> float:
        return usage.get("stt_seconds", 0) / 60 * self.price

    @abstractmethod
    def hearing(self, detector: "SharedSilero", keyterms: Iterable[str]) -> "Hearing":
        """A call's recogniser, which favours the `keyterms` if it can."""

    def warm(self, voice: "Voice") -> None:
        """Run once before any call does, if a first run is slow. It may block."""


class Voice(SpeechProvider):
    """Text to speech."""

    role, price_variable = "Voice", "ANNIE_PRICE_TTS"
    sample = b""
    """A word at `INPUT_RATE`, if loading made one."""
    multilingual: ClassVar[bool] = False
    """Whether each of its voices speaks every language."""
    suggested: ClassVar[tuple[str, ...]] = ()
    """Some of its voices, for a user to choose from."""

    @cached_property
    def phrases(self) -> dict[tuple[str | None, str], "Phrases"]:
        """The audio that is kept, by voice and language."""
        return {}

    def cost_usd(self, usage: Mapping[str, float]) -> float:
        return usage.get("tts_chars", 0) / 1000 * self.price

    @abstractmethod
    def speaking(self) -> "Speaking | None":
        """A call's voice."""


class NoVoice(Voice):
    """Replies are text only."""

    price = 0.0

    def describe(self) -> str:
        return "off"

    def speaking(self) -> None:
        return None
