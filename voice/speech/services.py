"""The speech models of one process, and the processors that each call makes from them."""

import copy
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self, cast

from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregatorParams
from pipecat.turns.user_start.vad_user_turn_start_strategy import VADUserTurnStartStrategy
from pipecat.turns.user_turn_strategies import UserTurnStrategies

from voice.settings import STT, TTS, Settings
from voice.speech import models
from voice.speech.hearing import Hearing, SharedSilero
from voice.speech.providers.base import Recogniser, Voice
from voice.speech.speaking import Speaking
from voice.speech.turns import TurnEnd


@dataclass
class Speech:
    """Models that are loaded once and shared by all calls."""

    settings: Settings
    _recogniser: Recogniser | None = None
    _voice: Voice | None = None
    _silero: SileroVADAnalyzer | None = None
    _smart_turn: LocalSmartTurnAnalyzerV3 | None = None

    pending = staticmethod(models.pending)

    @classmethod
    def load(cls, settings: Settings, *, hearing: bool = True) -> Self:
        """Download what is missing and load it. Blocks. Without `hearing`, input is typed."""
        voice = cast(Voice, settings.provider(TTS))
        recogniser = cast(Recogniser, settings.provider(STT)) if hearing else None
        speech = cls(settings, recogniser, voice)
        # Downloads go one at a time, since each shows its progress.
        with ThreadPoolExecutor(1 if models.pending(settings, hearing=hearing) else 2) as pool:
            loading = [pool.submit(one.load) for one in (voice, recogniser) if one]
            if hearing:
                # Each runs on its caller's thread alone, so neither has a pool that could spin.
                speech._silero = SileroVADAnalyzer()
                if not settings.pause_seconds:
                    speech._smart_turn = LocalSmartTurnAnalyzerV3()
            for one in loading:
                one.result()
        if recogniser:
            recogniser.warm(voice)
        return speech

    def describe(self) -> list[str]:
        """Start-up lines: what runs where, and what leaves the machine."""
        return [f"{one.role}: {one.describe()}" for one in (self._recogniser, self._voice) if one]

    def stt(self, keyterms: Iterable[str] = ()) -> Hearing | None:
        """A call's recogniser, or None without hearing. It favours the `keyterms`."""
        if not (self._recogniser and self._silero):
            return None
        hearing = self._recogniser.hearing(SharedSilero(self._silero), keyterms)
        hearing.loudspeaker = self.settings.loudspeaker
        return hearing

    def tts(self) -> Speaking | None:
        """A call's voice, or None if speech is off."""
        if not self._voice or not (speaking := self._voice.speaking()):
            return None
        speaking.billed = self._voice.billed
        return speaking

    def turns(
        self, ready: Callable[[], Awaitable[object]] | None = None
    ) -> LLMUserAggregatorParams:
        """A call's turn-taking. It follows the voice detector inside `stt()`."""
        # A shallow copy shares the network, and clearing gives it an audio buffer of its own.
        if analyzer := copy.copy(self._smart_turn):
            analyzer.clear()
        english = self.settings.base_language == "en"
        return LLMUserAggregatorParams(
            user_turn_strategies=UserTurnStrategies(
                start=[VADUserTurnStartStrategy()],
                stop=[TurnEnd(analyzer, self.settings.pause_seconds, ready, english=english)],
            ),
            empty_user_turn=None,
        )
