"""The sound that comes before anything that rings."""

from functools import cache

import numpy as np

from voice.speech.models import OUTPUT_RATE

_NOTES_HERTZ = (880.0, 1318.5)
_NOTE_SECONDS, _LEVEL = 0.3, 0.3


@cache
def chime(pitches: tuple[float, ...] = _NOTES_HERTZ, seconds: float = _NOTE_SECONDS) -> bytes:
    """Fading notes, as 16-bit mono audio at `OUTPUT_RATE`."""
    secs = np.arange(int(seconds * OUTPUT_RATE)) / OUTPUT_RATE
    shape = np.minimum(secs / 0.005, 1) * (1 - secs / seconds) ** 2  # with no click
    notes = [np.sin(2 * np.pi * hertz * secs) * shape for hertz in pitches]
    return (np.concatenate(notes) * _LEVEL * 32767).astype("<i2").tobytes()
