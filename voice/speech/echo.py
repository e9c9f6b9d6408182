"""Keeping Annie's own voice out of what she hears."""

import statistics
from collections import deque

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from pywebrtc_audio import EchoCanceller

from voice.speech.models import INPUT_RATE

Samples = NDArray[np.float32]

_MS = INPUT_RATE // 1000  # all lengths here are in samples
_BLOCK = 10 * _MS
_MAX_DELAY = 1200 * _MS  # there and back, through both buffers
_COMPARED, _ONSET = 500 * _MS, 200 * _MS
_HISTORY = 3000 * _MS
_LATE = 30 * _MS  # audio that is played no later than this follows on from the last
_JITTER = 100 * _MS  # by which the delay may have changed since it was measured
_RINGING = 350 * _MS
_HEADROOM = 60 * _MS  # the canceller needs its reference ahead of the echo
_AUDIBLE, _FEWEST_FRAMES = 1e-3, 5
# An echo matches her voice this sharply in time, and this well in its spectrum.
_PEAK, _LIKENESS, _ALONE = 6.5, 0.58, 0.72
# Of the echo that is expected: what may be left before, and after, the canceller has learnt.
_MARGIN, _LEFT_OVER = 1.4, 0.25
_ABOVE_ROOM = 2
_FADING = np.logspace(-1, 0, 8).tolist() + [1] * 7  # the weight of each 30 ms, oldest first
_OPEN = 200 * _MS  # once the user is heard, their softer sounds pass too
_LEARNT_BLOCKS = 50


class Echo:
    """Finds her voice in the microphone's audio, and from then on cancels it.

    A canceller harms speech that overlaps hers, so a call with no echo goes untouched.
    """

    def __init__(self) -> None:
        self._near = bytearray(2 * _HISTORY)
        self._far = bytearray(2 * _HISTORY)
        self._lead = 0  # of what was played over what was heard
        self._idle = _HISTORY  # since she fell silent
        self._resampler: soxr.ResampleStream | None = None
        self._canceller: EchoCanceller | None = None
        self._gains: deque[float] = deque(maxlen=7)
        self._levels: deque[float] = deque(maxlen=200)
        self._delay = self._lag = self._learnt = self._unchecked = self._open = 0
        self._rest = b""

    def played(self, audio: bytes, rate: int) -> None:
        self._resampler = self._resampler or soxr.ResampleStream(rate, INPUT_RATE, 1, "int16", "LQ")
        samples = self._resampler.resample_chunk(np.frombuffer(audio, np.int16))
        if self._idle:  # the client starts afresh, with a slightly different delay
            self._idle = self._learnt = 0
        if self._lead < _HISTORY:  # or the microphone is off
            self._far += samples.tobytes()
            self._lead += len(samples)

    def clean(self, audio: bytes) -> bytes | None:
        """The microphone's next audio without her voice, or None if that is all it holds."""
        count = len(audio) // 2
        self._lead -= count
        if self._idle or self._lead < -_LATE:
            self._far += bytes(-2 * self._lead)
            self._lead, self._idle = 0, self._idle + count
        self._near += audio
        del self._near[: len(audio)], self._far[: -2 * (_HISTORY + self._lead)]
        if not self._canceller or self._idle > self._delay + _RINGING + _JITTER:
            audio, self._rest = self._rest + audio, b""
            return audio
        self._unchecked += count
        if self._unchecked > _COMPARED:
            self.discover()
        return self._cancel(audio) if self._canceller else audio

    def discover(self, *, doubted: bool = False) -> bool:
        """Whether the latest audio is an echo that is new or changed, or else only if `doubted`."""
        self._unchecked = 0
        if self._idle > _MAX_DELAY:
            return False
        near = _floats(self._near[-2 * _COMPARED :])
        far = _floats(self._reference(_COMPARED + _MAX_DELAY, 0))
        start, sharpness = _align(near, far)
        source = far[start : start + _COMPARED]
        fits = sharpness > _PEAK and _level(source) > _AUDIBLE
        if not fits or (likeness := _likeness(near, source)) < _LIKENESS:
            if self._gains and _level(_floats(self._reference(_COMPARED, self._delay))) > 0.02:
                self._gains.append(0)  # headphones may have been put on
                self._canceller = self._canceller if any(self._gains) else None
            return False
        self._delay, gain = _MAX_DELAY - start, _level(near) / _level(source)
        moved = not (self._canceller and 0 <= self._delay - self._lag < 3 * _HEADROOM)
        if news := moved or (likeness > _ALONE and gain > 1.5 * self._gain):
            self._gains.clear()
            self._open = 0
        self._gains.append(gain)
        if moved:
            self._start()
        return news or (doubted and _likeness(near[-_ONSET:], source[-_ONSET:]) > _ALONE)

    @property
    def _gain(self) -> float:
        return statistics.median_high(filter(None, self._gains))

    def _start(self) -> None:
        self._canceller, self._learnt = EchoCanceller(INPUT_RATE), 0
        self._lag = max(0, self._delay - _HEADROOM)
        count = (_HISTORY - _MAX_DELAY) // _BLOCK * _BLOCK
        near, far = self._near[-2 * count :], self._reference(count, self._lag)
        self._canceller.process(np.frombuffer(near, np.int16), np.frombuffer(far, np.int16))

    def _cancel(self, audio: bytes) -> bytes | None:
        assert self._canceller
        audio = self._rest + audio
        count = len(audio) // 2 // _BLOCK * _BLOCK
        audio, self._rest = audio[: 2 * count], audio[2 * count :]
        if not count:
            return b""
        far = self._reference(count, self._lag + len(self._rest) // 2)
        left = self._canceller.process(np.frombuffer(audio, np.int16), np.frombuffer(far, np.int16))
        recent = _floats(self._reference(_RINGING + _JITTER, self._delay - _JITTER))
        levels = recent.reshape(len(_FADING), -1).std(axis=1)
        expected = self._gain * float((levels * _FADING).max())
        before, after = _level(_floats(audio)), _level(_floats(left.tobytes()))
        if before > expected / 4 and after < before / 10:
            self._learnt += count // _BLOCK
        self._levels.append(before)
        room = _ABOVE_ROOM * min(self._levels)
        above = before > _MARGIN * expected + room
        remains = self._learnt >= _LEARNT_BLOCKS and after > _LEFT_OVER * expected + room
        self._open = _OPEN if above or remains else self._open - count
        if self._open <= 0:
            return None
        # Where the echo is the smaller part, the canceller would take more than it gives.
        return audio if before > expected / 2 else left.tobytes()

    def _reference(self, count: int, back: int) -> bytes:
        """What was played, up to `back` samples before the microphone's latest."""
        start = 2 * (_HISTORY - back - count)
        return bytes(self._far[start : start + 2 * count]).ljust(2 * count, b"\0")


def _floats(audio: bytes | bytearray) -> Samples:
    return np.frombuffer(audio, np.int16).astype(np.float32) / np.float32(32768)


def _level(samples: Samples) -> float:
    return float(samples.std())


def _align(near: Samples, far: Samples) -> tuple[int, float]:
    """Where in `far` the waves of `near` fit best, and by how many deviations that stands out."""
    size = 1 << len(far).bit_length()
    cross = np.fft.rfft(far, size) * np.fft.rfft(near, size).conj()
    fit = np.abs(np.fft.irfft(cross / (np.abs(cross) + 1e-9))[: len(far) - len(near) + 1])
    return int(fit.argmax()), float(fit.max() / (np.sqrt(np.square(fit).mean()) + 1e-9))


def _likeness(one: Samples, other: Samples) -> float:
    """The correlation of two spectrograms, which a room changes less than it does the waves."""
    first, second = (
        np.abs(np.fft.rfft(sliding_window_view(sound, 512)[::256] * np.hanning(512)))[:, 4:128]
        for sound in (one, other)
    )
    # Any two sounds are alike in the silence before them.
    loud = [each.sum(axis=1) > each.sum(axis=1).max() / 8 for each in (first, second)]
    if (loud[0] & loud[1]).sum() < _FEWEST_FRAMES:
        return 0
    first, second = (np.sqrt(each[loud[0] | loud[1]]) for each in (first, second))
    first, second = first - first.mean(), second - second.mean()
    return float((first * second).sum() / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-9))
