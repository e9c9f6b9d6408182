"""The speech models of one process, and the processors that each call makes from them."""

import copy
import logging
import os
import sys
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Self, cast

from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3
from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregatorParams
from pipecat.turns.user_start.vad_user_turn_start_strategy import VADUserTurnStartStrategy
from pipecat.turns.user_turn_strategies import UserTurnStrategies

from context_engine.errors import AnnieError, SettingError
from voice.settings import STT, TTS, Settings
from voice.speech import models
from voice.speech.detector import SharedSilero
from voice.speech.hearing import Hearing
from voice.speech.phrases import Phrases
from voice.speech.providers.base import Recogniser, Voice
from voice.speech.silero import Silero
from voice.speech.speaking import Speaking, Unspoken
from voice.speech.turns import TurnEnd

log = logging.getLogger(__name__)


def _give_way() -> None:
    if sys.platform == "linux":  # elsewhere it would slow the whole process
        with suppress(OSError):
            os.nice(10)


class _SmartTurn(LocalSmartTurnAnalyzerV3):
    """All calls' on one thread, which gives way to their audio on a busy machine."""

    _model_executor = ThreadPoolExecutor(1, "smart-turn", _give_way)


@dataclass
class Speech:
    """Models that are loaded once and shared by all calls."""

    settings: Settings
    _recogniser: Recogniser | None = None
    _voice: Voice | None = None
    _silero: Silero | None = None
    _smart_turn: LocalSmartTurnAnalyzerV3 | None = None
    _no_voice: AnnieError | None = None

    pending = staticmethod(models.pending)

    @classmethod
    def load(cls, settings: Settings, *, hearing: bool = True) -> Self:
        """Download what is missing and load it. Blocks. Without `hearing`, input is typed."""
        voice = cast(Voice, settings.provider(TTS))
        recogniser = cast(Recogniser, settings.provider(STT)) if hearing else None
        speech = cls(settings, recogniser, voice)
        # Downloads go one at a time, since each shows its progress.
        with ThreadPoolExecutor(1 if models.pending(settings, hearing=hearing) else 2) as pool:
            loading = [pool.submit(speech._load_voice, voice)]
            loading += [pool.submit(recogniser.load)] if recogniser else []
            if hearing:
                # Each runs on one thread, so neither has a pool that could spin.
                speech._silero = Silero()
                if not settings.pause_seconds:
                    speech._smart_turn = _SmartTurn()
            for one in loading:
                one.result()
        if recogniser:
            recogniser.warm(voice)
        return speech

    def _load_voice(self, voice: Voice) -> None:
        try:
            voice.load()
        except AnnieError as error:
            if not models.may_go_unspoken(self.settings):
                raise
            self._no_voice = error

    def describe(self) -> list[str]:
        """Start-up lines: what runs where, and what leaves the machine."""
        providers = (self._recogniser, None if self._no_voice else self._voice)
        lines = [f"{one.role}: {one.describe()}" for one in providers if one]
        return [*lines, f"Voice: text only. {self._no_voice}"] if self._no_voice else lines

    def stt(self, keyterms: Iterable[str] = (), language: str | None = None) -> Hearing | None:
        """A call's recogniser, or None without hearing. It favours the `keyterms`."""
        if not (self._recogniser and self._silero):
            return None
        recogniser = self._recogniser.with_settings(language=language or self.settings.language)
        try:
            hearing = recogniser.hearing(SharedSilero(self._silero), keyterms)
        except SettingError as error:
            if recogniser.settings.language == self.settings.language:
                raise
            log.warning("A user's own language cannot be heard. %s", error)
            return None
        hearing.loudspeaker = self.settings.loudspeaker
        hearing.language = recogniser.settings.language
        return hearing

    def tts(self, voice: str | None = None, language: str | None = None) -> Speaking | None:
        """A call's voice, or None if speech is off. One that is missing leaves text."""
        if not self._voice:
            return None
        language = language or self.settings.language
        usual = language.partition("-")[0] == self.settings.base_language
        if self._no_voice and usual and not voice:
            return Unspoken(self._no_voice)
        if usual or self._voice.multilingual:
            voice = voice or self.settings.voice
        try:
            speaking = self._voice.with_settings(voice=voice, language=language).speaking()
        except SettingError as error:
            return Unspoken(error)
        if speaking:
            speaking.billed, speaking.language = self._voice.billed, language
            speaking.phrases = self._voice.phrases.setdefault((voice, language), Phrases(language))
        return speaking

    def turns(
        self, ready: Callable[[], Awaitable[object]] | None = None, language: str | None = None
    ) -> LLMUserAggregatorParams:
        """A call's turn-taking. It follows the voice detector inside `stt()`."""
        # A shallow copy shares the network, and clearing gives it an audio buffer of its own.
        if analyzer := copy.copy(self._smart_turn):
            analyzer.clear()
        english = (language or self.settings.language).partition("-")[0] == "en"
        return LLMUserAggregatorParams(
            user_turn_strategies=UserTurnStrategies(
                start=[VADUserTurnStartStrategy()],
                stop=[TurnEnd(analyzer, self.settings.pause_seconds, ready, english=english)],
            ),
            empty_user_turn=None,
        )
