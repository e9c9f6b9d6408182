"""Whisper on CTranslate2, decoded greedily in a window that fits the speech."""

import copy
import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from faster_whisper import WhisperModel
from faster_whisper.audio import pad_or_trim
from faster_whisper.tokenizer import Tokenizer
from numpy.typing import NDArray

from context_engine.errors import SettingError
from voice.speech.models import INPUT_RATE, threads

FULL_WINDOW_SECONDS = 30
# Whisper learnt on the full window. Much below this, it repeats itself.
SHORT_WINDOW_SECONDS = 10
_MARGIN_SECONDS = 3
_TAIL_SAMPLES = INPUT_RATE // 5  # of silence, since the audio may end on the last word
_SURE = -0.25  # a greedy transcript with a lower mean score is redone with a beam
_PIECE_SAMPLES = 20 * INPUT_RATE
_HINT_TOKENS = 40  # Whisper takes 223, but reads them before every utterance

_REPEAT = re.compile(r"(\b\S.{3,}? )\1|(\S.*?)\2{5}")
_LOOP = re.compile(r"(\S.*?)\1{5,}")
_SOUND_EFFECT = re.compile(r"\[.*?\]|\(.*?\)|\*.*?\*|♪")


def is_speech(no_speech: float, log_probability: float) -> bool:
    """Whether a transcript is of speech, by Whisper's own doubt and its mean token score."""
    # A short window raises the doubt about real speech too, so a surer transcript outweighs more.
    limit = 0.75 if log_probability > -0.5 else 0.6 if log_probability > -1 else 0.3
    return no_speech < limit


class Whisper:
    """One loaded model, which any thread may use."""

    def __init__(self, folder: Path, language: str) -> None:
        try:
            self._whisper = WhisperModel(
                str(folder), device="cpu", compute_type="int8", cpu_threads=threads()
            )
        except Exception as error:  # the tokenizer raises nothing narrower
            raise SettingError(
                f"The Whisper model in {folder} does not load ({error}). "
                "Replace that folder, or change ANNIE_STT_MODEL."
            ) from error
        self._tokenizer = self._tokenizer_for(language)
        # The tiny model repeats itself in any short window, and is fast enough without one.
        tiny = (folder / "model.bin").stat().st_size < 60e6
        self._min_window = FULL_WINDOW_SECONDS if tiny else SHORT_WINDOW_SECONDS

    def for_language(self, language: str) -> Self:
        """The same model, listening for another language."""
        other = copy.copy(self)
        other._tokenizer = self._tokenizer_for(language)
        return other

    def _tokenizer_for(self, language: str) -> Tokenizer:
        if language not in self._whisper.supported_languages:
            raise SettingError(
                f"ANNIE_LANGUAGE is {language}, which this Whisper model does not know. "
                "Change it, or ANNIE_STT_MODEL."
            )
        multilingual = self._whisper.model.is_multilingual
        return Tokenizer(self._whisper.hf_tokenizer, multilingual, "transcribe", language)

    @staticmethod
    def cut(audio: bytearray) -> int:
        """Where to split audio that is getting too long, at a quiet moment; else 0."""
        if len(audio) < 2 * _PIECE_SAMPLES:
            return 0
        step, start = INPUT_RATE // 10, _PIECE_SAMPLES - 5 * INPUT_RATE
        tail = np.frombuffer(bytes(audio), np.int16)[start:_PIECE_SAMPLES].astype(np.float32)
        quietest = int(np.square(tail).reshape(-1, step).sum(axis=1).argmin())
        return 2 * (start + quietest * step + step // 2)

    def hint(self, keyterms: Iterable[str]) -> list[int]:
        """As many of the names as fit, posing as earlier speech, so that Whisper spells them so."""
        tokens: list[int] = []
        for term in keyterms:
            if len(more := tokens + self._tokenizer.encode(f" {term},")) < _HINT_TOKENS:
                tokens = more
        return tokens and [self._tokenizer.sot_prev, *tokens[:-1], *self._tokenizer.encode(".")]

    def transcribe(self, audio: bytes, hint: Sequence[int] = ()) -> str:
        """The words in 16-bit mono audio that needs no `cut`; none if it isn't speech."""
        samples = np.frombuffer(audio, np.int16).astype(np.float32) / 32768
        if not samples.any():
            return ""
        window = max(self._min_window, math.ceil(len(samples) / INPUT_RATE) + _MARGIN_SECONDS)
        text = self._decode(samples, min(window, FULL_WINDOW_SECONDS), hint)
        # People repeat themselves too, so the full window decides, and only a long run is cut.
        if window < FULL_WINDOW_SECONDS and _REPEAT.search(re.sub(r"\W+", " ", text.lower() + " ")):
            text = self._decode(samples, FULL_WINDOW_SECONDS, hint)
        return _LOOP.sub(lambda run: run[1] if len(run[0]) > 60 else run[0], text).strip()

    def _decode(self, samples: NDArray[Any], window_seconds: int, hint: Sequence[int]) -> str:
        features = self._whisper.feature_extractor(np.pad(samples, (0, _TAIL_SAMPLES)))
        frames = window_seconds * self._whisper.frames_per_second
        # Zeros in the spectrogram cost fewer words than a spectrogram of silence does.
        encoded = self._whisper.encode(pad_or_trim(features, frames))

        def generate(beams: int) -> Any:
            return self._whisper.model.generate(
                encoded,
                [[*hint, *self._tokenizer.sot_sequence, self._tokenizer.no_timestamps]],
                beam_size=beams,
                # CTranslate2 writes at most half of this, which leaves 15 tokens a second.
                max_length=min(448, len(hint) + 32 + 30 * len(samples) // INPUT_RATE),
                return_scores=True,
                return_no_speech_prob=True,
            )[0]

        result = generate(1)
        if not is_speech(result.no_speech_prob, result.scores[0]):
            return ""
        if result.scores[0] < _SURE:
            result = generate(5)
        text = _SOUND_EFFECT.sub("", self._tokenizer.decode(result.sequences_ids[0]))
        return " ".join(text.split()) if re.search(r"\w", text) else ""
