"""Deepgram's Nova and Aura, over WebSockets."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from context_engine.errors import SettingError
from voice.speech import models
from voice.speech.providers.base import Recogniser, SpeechProvider, Voice

if TYPE_CHECKING:
    from voice.speech.detector import SharedSilero
    from voice.speech.hearing import Hearing
    from voice.speech.link import Link
    from voice.speech.speaking import Speaking

_VOICES = {
    "de": "aura-2-viktoria-de",
    "en": "aura-2-helena-en",
    "es": "aura-2-celeste-es",
    "fr": "aura-2-agathe-fr",
    "it": "aura-2-livia-it",
    "ja": "aura-2-izanami-ja",
    "nl": "aura-2-rhea-nl",
}
# The languages in which Deepgram can write numbers as digits.
_NUMERALS = "bg da de en es fr he it ja ko ms multi nl no pl pt ro ru sv zh-hk"
_MAX_KEYTERMS = 50
_MAX_KEYTERM_TOKENS = 500


def fit_keyterms(terms: Iterable[str]) -> list[str]:
    """The first distinct terms that keep within Deepgram's limit, at two bytes a token."""
    kept: dict[str, str] = {}
    tokens = 0
    for term in (" ".join(term.split()) for term in terms):
        if not term or not term.isprintable() or len(term) > 60 or term.casefold() in kept:
            continue
        tokens += len(term.encode()) // 2 + 1
        if tokens > _MAX_KEYTERM_TOKENS or len(kept) == _MAX_KEYTERMS:
            break
        kept[term.casefold()] = term
    return list(kept.values())


class _Deepgram(SpeechProvider):
    key = "DEEPGRAM_API_KEY"
    vendor = "deepgram"

    @property
    def _where(self) -> str:
        if self.settings.deepgram_training:
            return f"{self.settings.deepgram_url}, and may be kept to train its models"
        return f"{self.settings.deepgram_url}, with a request to keep nothing for training"

    def link(self) -> "Link":
        raise NotImplementedError

    def load(self) -> None:
        self.link()  # checks the choice, and imports the SDK, for which no call should wait

    async def check(self) -> str:
        await self.link().shake_hands()
        return f"{self.describe()}. It accepts the key"


class DeepgramRecogniser(_Deepgram, Recogniser):
    @property
    def _model(self) -> str:
        return self.settings.stt_model or "nova-3"

    @property
    def list_price(self) -> float:
        """Nova-3 in one language, with keyterms; for any other choice, an upper estimate."""
        return 0.0061 if self._model == "nova-3" and self.settings.language != "multi" else 0.0077

    def describe(self) -> str:
        return f"Deepgram {self._model}; your speech and names from memory go to {self._where}"

    def link(self, keyterms: Iterable[str] = ()) -> "Link":
        from voice.speech.link import Link

        language, _, region = self.settings.language.partition("-")
        region = region.upper() if len(region) == 2 else region.title()
        query = {
            "model": self._model,
            "language": f"{language}-{region}".rstrip("-"),
            "sample_rate": models.INPUT_RATE,
            "channels": 1,
            "interim_results": "true",
            "punctuate": "true",
            # Annie finds the pauses herself. This leaves audio for each Finalize to answer.
            "endpointing": "false",
            "keyterm": fit_keyterms(keyterms) if self._model.startswith("nova-3") else [],
        }
        if {language, self.settings.language} & set(_NUMERALS.split()):
            query["numerals"] = "true"
        return Link(self.settings, "listen", query)

    def hearing(self, detector: "SharedSilero", keyterms: Iterable[str]) -> "Hearing":
        from voice.speech.nova import NovaHearing

        return NovaHearing(self.link(keyterms), detector)


class DeepgramVoice(_Deepgram, Voice):
    list_price = 0.03
    suggested = tuple(_VOICES.values())

    @property
    def _model(self) -> str:
        if models.PIPER_NAME.fullmatch(self.settings.voice or ""):
            raise SettingError(
                "ANNIE_VOICE names a Piper voice, but Deepgram is speaking. "
                f"Set ANNIE_TTS=local, or choose an Aura voice such as {_VOICES['en']}."
            )
        return models.voice_name(self.settings, _VOICES)

    def describe(self) -> str:
        return f"Deepgram {self._model}; replies go to {self._where}"

    def link(self) -> "Link":
        from voice.speech.link import Link

        query = {"model": self._model, "sample_rate": models.OUTPUT_RATE}
        return Link(self.settings, "speak", query)

    def speaking(self) -> "Speaking":
        from voice.speech.aura import AuraSpeaking

        return AuraSpeaking(self.link())
