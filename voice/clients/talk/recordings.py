"""Sound files, in and out."""

import io
import wave
from pathlib import Path
from typing import BinaryIO

from context_engine.errors import SettingError
from voice.speech.models import INPUT_RATE, OUTPUT_RATE

MAX_RECORDING_SECONDS = 3600
MAX_PIPED_BYTES = 200_000_000
QUIET = 0.003  # of full scale; the input ends at its last sample above this


def read_recording(path: Path) -> bytes:
    """A sound file of any common rate and depth, as 16 kHz mono without its trailing silence."""
    import numpy as np
    import soundfile
    import soxr

    try:
        with path.open("rb") as file, soundfile.SoundFile(_seekable(file, path)) as sound:
            rate = sound.samplerate
            samples = sound.read(rate * MAX_RECORDING_SECONDS + 1, "float32", always_2d=True)
    except OSError as error:
        raise SettingError(f"Cannot read {path}: {error.strerror}.") from None
    except soundfile.LibsndfileError as error:
        raise SettingError(
            f"{path} is not a WAV file that Annie can read: {error.error_string}"
        ) from None
    if not len(samples):
        raise SettingError(f"{path} holds no sound, or its recorder never finished its header.")
    if len(samples) > rate * MAX_RECORDING_SECONDS:
        raise SettingError(f"{path} lasts over {MAX_RECORDING_SECONDS // 60} minutes.")
    samples = np.nan_to_num(samples, posinf=0, neginf=0)
    levels = np.abs(samples).max(axis=0)
    # A microphone on one side of a stereo file should not lose half of its level, one wired in
    # opposite phases should not cancel itself, and floats beyond full scale should not clip.
    weights = np.where(samples[:, levels.argmax()] @ samples < 0, -1, 1)
    weights *= levels >= levels.max() / 10
    weights = weights / np.count_nonzero(weights) / max(1, levels.max())
    mono = soxr.resample(samples @ weights.astype("float32"), rate, INPUT_RATE)
    if len(loud := np.flatnonzero(np.abs(mono) > QUIET)):
        mono = mono[: loud[-1] + 1]
    return bytes((mono.clip(-1, 1) * 32767).astype("<i2").tobytes())


def _seekable(file: BinaryIO, path: Path) -> BinaryIO:
    if file.seekable():
        return file
    if len(data := file.read(MAX_PIPED_BYTES + 1)) > MAX_PIPED_BYTES:
        raise SettingError(f"{path} is a pipe with over {MAX_PIPED_BYTES:,} bytes. Use a file.")
    return io.BytesIO(data)


def open_recording(path: Path) -> wave.Wave_write:
    try:
        path.touch()
        recording = wave.open(str(path), "wb")  # noqa: SIM115 (the caller closes it)
    except OSError as error:
        raise SettingError(f"Cannot write {path}: {error.strerror}.") from None
    recording.setparams((1, 2, OUTPUT_RATE, 0, "NONE", ""))
    return recording
