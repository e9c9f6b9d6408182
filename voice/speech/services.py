"""The speech models of one process, and the processors that each call makes from them."""

import copy
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from pipecat.audio.turn.smart_turn.local_smart_turn_v3 import LocalSmartTurnAnalyzerV3
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregatorParams
from pipecat.turns.user_start.vad_user_turn_start_strategy import VADUserTurnStartStrategy
from pipecat.turns.user_turn_strategies import UserTurnStrategies

from voice.settings import Settings
from voice.speech import models
from voice.speech.hearing import Hearing, SharedSilero
from voice.speech.local import PiperSpeaking, WhisperHearing
from voice.speech.speaking import Speaking
from voice.speech.turns import TurnEnd

if TYPE_CHECKING:
    from voice.speech.piper import Piper
    from voice.speech.whisper import Whisper


@dataclass
class Speech:
    """Models that are loaded once and shared by all calls."""

    settings: Settings
    _silero: SileroVADAnalyzer | None = None
    _smart_turn: LocalSmartTurnAnalyzerV3 | None = None
    _whisper: "Whisper | None" = None
    _piper: "Piper | None" = None

    pending = staticmethod(models.pending)

    @classmethod
    def load(cls, settings: Settings, *, hearing: bool = True) -> Self:
        """Download what is missing and load it. Blocks. Without `hearing`, input is typed."""
        speech = cls(settings)
        if settings.speaking != "off":
            models.voice_name(settings)
        voice = models.piper_file(settings) if settings.speaking == "local" else None
        folder = (
            models.whisper_folder(settings) if hearing and settings.hearing == "local" else None
        )
        with ThreadPoolExecutor(1) as pool:
            piper = None
            if voice:
                from voice.speech.piper import Piper

                piper = pool.submit(Piper, voice)
            if folder:
                from voice.speech.whisper import Whisper

                speech._whisper = Whisper(folder, settings.base_language)
            if settings.speaking == "deepgram" or (hearing and not folder):
                from voice.speech.link import sdk_client

                sdk_client(settings)
            if hearing:
                # Each runs on its caller's thread alone, so neither has a pool that could spin.
                speech._silero = SileroVADAnalyzer()
                if not settings.pause_seconds:
                    speech._smart_turn = LocalSmartTurnAnalyzerV3()
            speech._piper = piper.result() if piper else None
        # A model's first run is its slowest, so no caller should be given it.
        if speech._piper:
            audio = speech._piper.synthesize("Hello.", models.INPUT_RATE)
            if speech._whisper:
                speech._whisper.transcribe(audio)
        return speech

    def describe(self) -> list[str]:
        """Start-up lines: what runs where, and what leaves the machine."""
        settings, host = self.settings, self.settings.deepgram_url
        stt, lines = models.stt_name(settings), []
        if self._whisper:
            lines.append(f"Hearing: Whisper {stt}, on this machine")
        elif self._silero:
            lines.append(f"Hearing: Deepgram {stt}; your speech is sent to {host}")
        if settings.speaking == "off":
            return [*lines, "Voice: off"]
        voice = models.voice_name(settings)
        if self._piper:
            return [*lines, f"Voice: Piper {voice}, on this machine"]
        return [*lines, f"Voice: Deepgram {voice}; replies are sent to {host}"]

    def stt(self, keyterms: Iterable[str] = ()) -> Hearing | None:
        """A call's recogniser, or None without hearing. It favours the `keyterms`."""
        if not self._silero:
            return None
        detector = SharedSilero(self._silero)
        if self._whisper:
            loudspeaker = self.settings.loudspeaker
            return WhisperHearing(self._whisper, detector, keyterms, loudspeaker=loudspeaker)
        from voice.speech.deepgram import DeepgramHearing

        return DeepgramHearing(self.settings, detector, keyterms)

    def tts(self) -> Speaking | None:
        """A call's voice, or None if speech is off."""
        if self.settings.speaking == "off":
            return None
        if self._piper:
            return PiperSpeaking(self._piper)
        from voice.speech.aura import AuraSpeaking

        return AuraSpeaking(self.settings)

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
