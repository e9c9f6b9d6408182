"""Whisper on CTranslate2, decoded greedily in a window that fits the speech."""

import copy
import logging
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import ctranslate2
import numpy as np
from faster_whisper import WhisperModel
from faster_whisper.audio import pad_or_trim
from faster_whisper.tokenizer import Tokenizer
from numpy.typing import NDArray

from context_engine.errors import SettingError
from voice.speech.models import INPUT_RATE, threads

log = logging.getLogger(__name__)

FULL_WINDOW_SECONDS = 30
# Whisper learnt on the full window. Much below this, it mishears more.
SHORT_WINDOW_SECONDS = 8
_MARGIN_SECONDS = 2
_STATES_A_SECOND, _PADDING_STEP = 50, 3
_TAIL_SAMPLES = INPUT_RATE // 5  # of silence, since the audio may end on the last word
_SURE = -0.25  # a greedy transcript with a lower mean score is redone with a beam
_NOISE = 0.65  # with more doubt than this, no second try finds words
# The detector misses some voices, such as a telephone's. Such a sound is speech if Whisper has no
# more doubt than this, or scores its words at least so well.
_VOICE, _CLEAR = 0.45, -1
_PIECE_SAMPLES = 20 * INPUT_RATE
_PEAK = 0.5  # Whisper hears a quiet recording worse than the same one turned up
# Another language is this likely and the expected one this unlikely. An accent gets neither.
_OTHER_LANGUAGE, _OWN_LANGUAGE = 0.7, 0.03
_GLIMPSE_TOKENS = 8  # a prompt's own, and enough to tell whether there is speech
_HINT_TOKENS = 40  # Whisper takes 223, but reads them before every utterance

_REPEAT = re.compile(r"(\b\S.{10,}? )\1|(\S.*?)\2{5}")
_LOOP = re.compile(r"(\S.*?)\1{5,}")
_SOUND_EFFECT = re.compile(r"\[.*?\]|\(.*?\)|\*.*?\*|♪")


def is_speech(no_speech: float, log_probability: float, *, lone_word: bool = False) -> bool:
    """Whether a transcript is of speech, by Whisper's own doubt and its mean token score."""
    # A short window raises the doubt about real speech too, so a surer transcript outweighs more.
    # A lone word scores low even when it is right, since nothing before it makes it likely.
    unsure = 0.5 if lone_word else 0.45
    limit = 0.75 if log_probability > -0.5 else 0.6 if log_probability > -1 else unsure
    return no_speech < limit


@dataclass(frozen=True)
class Transcript:
    text: str = ""
    foreign: bool = False
    """Whether it was speech in another language, which Whisper would translate."""
    wordless: bool = False
    """Whether Whisper took it for a sound, such as music or a laugh."""
    unsure: bool = False


def _bare(text: str) -> str:
    return re.sub(r"\W+", " ", f"{text.lower()} ")


def _load(folder: Path) -> WhisperModel:
    if ctranslate2.get_cuda_device_count():
        try:
            model = WhisperModel(str(folder), device="cuda", compute_type="auto")
            # CUDA's libraries are looked for at the first run.
            model.encode(np.zeros((model.model.n_mels, 100), np.float32))
        except (RuntimeError, ValueError) as error:
            log.warning(
                "Whisper cannot use the GPU (%s), and runs on the CPU. Install cuBLAS for CUDA 12, "
                "or set ANNIE_STT_MODEL=base if hearing is slow.",
                error,
            )
        else:
            return model
    return WhisperModel(str(folder), device="cpu", compute_type="int8", cpu_threads=threads())


def _hum() -> NDArray[Any]:
    """Two seconds that are like a voice. After anything less, a window's rest says "no speech"."""
    time = np.arange(2 * INPUT_RATE, dtype=np.float32) / INPUT_RATE
    cycles = 120 * time + 8 * np.sin(2 * np.pi * time)
    hum: NDArray[Any] = (cycles % 1 - 0.5) * np.sin(4 * np.pi * time) ** 2
    return hum


class Whisper:
    """One loaded model, which any thread may use. When it is unsure, it asks the `second`."""

    def __init__(self, folder: Path, language: str, second: "Whisper | None" = None) -> None:
        self._second = second
        try:
            self._whisper = _load(folder)
        except Exception as error:  # the tokenizer raises nothing narrower
            raise SettingError(
                f"The Whisper model in {folder} does not load ({error}). "
                "Replace that folder, or change ANNIE_STT_MODEL."
            ) from error
        self._tokenizer = self._tokenizer_for(language)
        # The tiny model repeats itself in any short window. It, like a GPU, is fast without one.
        tiny = (folder / "model.bin").stat().st_size < 60e6
        fast = tiny or self._whisper.model.device == "cuda"
        self._min_window = FULL_WINDOW_SECONDS if fast else SHORT_WINDOW_SECONDS
        self._padding = None if fast else np.array(self._encode(_hum(), FULL_WINDOW_SECONDS))

    def for_language(self, language: str) -> Self:
        """The same model, listening for another language."""
        other = copy.copy(self)
        other._tokenizer = self._tokenizer_for(language)
        other._second = self._second and self._second.for_language(language)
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
    def cut(audio: bytes) -> int:
        """Where to split audio that is getting too long, at a quiet moment; else 0."""
        if len(audio) < 2 * _PIECE_SAMPLES:
            return 0
        step, start = INPUT_RATE // 10, _PIECE_SAMPLES - 5 * INPUT_RATE
        tail = np.frombuffer(audio, np.int16)[start:_PIECE_SAMPLES].astype(np.float32)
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
        return self.hear(audio, hint).text

    def hear(self, audio: bytes, hint: Sequence[int] = (), *, voiced: bool = True) -> Transcript:
        """The same, with the reason for no words. What is not `voiced` gets one try."""
        samples = np.frombuffer(audio, np.int16).astype(np.float32)
        if not samples.any():
            return Transcript()
        samples *= _PEAK / np.abs(samples).max()
        window = max(self._min_window, math.ceil(len(samples) / INPUT_RATE) + _MARGIN_SECONDS)
        heard = self._decode(samples, min(window, FULL_WINDOW_SECONDS), hint, voiced)
        # People repeat themselves too, so the full window decides, and only a long run is cut.
        repeats = heard and _REPEAT.search(_bare(heard.text))
        if self._second and voiced and (repeats or not heard or heard.unsure):
            names = self._second._tokenizer.encode(self._tokenizer.decode(list(hint)))
            return self._second.hear(audio, names)
        if window < FULL_WINDOW_SECONDS and (repeats or (voiced and not heard)):
            heard = self._decode(samples, FULL_WINDOW_SECONDS, hint if heard else (), voiced)
        if not (heard and heard.text):
            return heard or Transcript()
        # Whisper makes the hint's names out of noise, so names alone must be speech without it.
        names = set(re.findall(r"\w+", self._tokenizer.decode(list(hint))))
        if set(re.findall(r"\w+", heard.text)) <= names and not self.hear(audio).text:
            return Transcript()
        cut = _LOOP.sub(lambda run: run[1] if len(run[0]) > 60 else run[0], heard.text)
        return Transcript(cut.strip())

    def _decode(
        self, samples: NDArray[Any], window_seconds: int, hint: Sequence[int], voiced: bool
    ) -> Transcript | None:
        """None if Whisper doubts that it is speech, which a short window makes it do too often."""
        encoded = self._encode(samples, window_seconds)
        if self._padding is not None and window_seconds < FULL_WINDOW_SECONDS:
            # The decoder loops unless it sees the window's empty rest, which is always much alike.
            rest = self._padding[:, window_seconds * _STATES_A_SECOND :: _PADDING_STEP]
            states = np.ascontiguousarray(np.concatenate([np.array(encoded), rest], axis=1))
            encoded = ctranslate2.StorageView.from_array(states)

        def generate(beams: int, names: Sequence[int] = hint, length: int = 0) -> Any:
            return self._whisper.model.generate(
                encoded,
                [[*names, *self._tokenizer.sot_sequence, self._tokenizer.no_timestamps]],
                beam_size=beams,
                # CTranslate2 writes at most half of this, which leaves 15 tokens a second.
                max_length=length or min(448, len(hint) + 32 + 30 * len(samples) // INPUT_RATE),
                return_scores=True,
                return_no_speech_prob=True,
            )[0]

        def words(result: Any) -> str:
            text = _SOUND_EFFECT.sub("", self._tokenizer.decode(result.sequences_ids[0]))
            return " ".join(text.split()) if re.search(r"\w", text) else ""

        result = generate(1)
        text, score, doubt = words(result), result.scores[0], result.no_speech_prob
        if hint and doubt > _VOICE:  # names that the speech doesn't follow from raise the doubt
            doubt = generate(1, (), _GLIMPSE_TOKENS).no_speech_prob
        lone_word = len(result.sequences_ids[0]) <= 2  # a common one, and its full stop
        if not is_speech(doubt, score, lone_word=lone_word):
            return None if doubt < _NOISE else Transcript()
        if score < _SURE and self._is_foreign(encoded):
            return Transcript(foreign=True)
        if not voiced and doubt > _VOICE:
            return Transcript(text) if score > _CLEAR else None
        if score < _SURE and not self._second:
            # For the same words, a beam is the more likely to put a full stop at a pause.
            text = text if _bare(better := words(generate(5))) == _bare(text) else better
        return Transcript(text, wordless=not text, unsure=score < _SURE)

    def _encode(self, samples: NDArray[Any], window_seconds: int) -> Any:
        features = self._whisper.feature_extractor(np.pad(samples, (0, _TAIL_SAMPLES)))
        frames = window_seconds * self._whisper.frames_per_second
        # Zeros in the spectrogram cost fewer words than a spectrogram of silence does.
        return self._whisper.encode(pad_or_trim(features, frames))

    def _is_foreign(self, encoded: Any) -> bool:
        if not self._whisper.model.is_multilingual:
            return False
        odds = dict(self._whisper.model.detect_language(encoded)[0])
        own = odds[f"<|{self._tokenizer.language_code}|>"]
        return bool(own < _OWN_LANGUAGE and max(odds.values()) > _OTHER_LANGUAGE)
