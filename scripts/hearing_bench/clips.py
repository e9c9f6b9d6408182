"""A folder of recordings, and what a room or a telephone does to them."""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr

RATE = 16_000
CONDITIONS = ("clean", "noise", "quiet", "reverb", "phone", "talk")
HISS_DB = -66
NOISE_DB, QUIET_DB, TALK_DB = -10, -20, -15  # each beside the clip's own level
REVERB_SECONDS = 0.5
BEFORE, AFTER = RATE, 4 * RATE  # samples of the room round each clip


@dataclass
class Clip:
    file: str
    text: str
    language: str
    kind: str
    speaker: str
    samples: np.ndarray

    @property
    def half(self) -> int:
        """Which half of the set it is in. A speaker's clips are all in the same one."""
        return 1 + zlib.crc32(self.speaker.encode()) % 2


def load(folder: Path) -> list[Clip]:
    clips = []
    for entry in json.loads((folder / "manifest.json").read_bytes()):
        samples, rate = soundfile.read(folder / entry["file"], dtype="float32", always_2d=True)
        samples = soxr.resample(samples.mean(axis=1), rate, RATE)
        if entry["kind"] == "noise" and "talk" in entry["file"]:
            entry["kind"] = "talk"  # which, alone, nothing tells from a user
        fields = (entry[key] for key in ("file", "text", "language", "kind"))
        clips.append(Clip(*fields, entry.get("speaker") or entry["file"], samples))
    return clips


def play(clip: Clip, condition: str, others: list[Clip]) -> np.ndarray:
    """What the microphone hears, the same each time. Noise and talk come from the `others`."""
    random = np.random.default_rng(zlib.crc32(clip.file.encode()))
    sound = np.pad(clip.samples, (BEFORE, AFTER))
    level = _level(clip.samples)
    if condition == "quiet":
        sound *= _gain(QUIET_DB)
    elif condition == "reverb":
        decay = np.linspace(0, -60, int(REVERB_SECONDS * RATE))
        echoes = random.normal(size=len(decay)) * _gain(decay)
        echoes /= np.linalg.norm(echoes)  # as much reflected sound as direct
        spectrum = np.fft.rfft(sound) * (1 + np.fft.rfft(echoes, len(sound)))
        sound = np.fft.irfft(spectrum, len(sound)) / np.sqrt(2)
    elif condition == "phone":
        hertz = np.fft.rfftfreq(len(sound), 1 / RATE)
        sound = np.fft.irfft(np.fft.rfft(sound) * ((hertz > 300) & (hertz < 3400)), len(sound))
    elif condition in ("noise", "talk"):
        kind, decibels = ("noise", NOISE_DB) if condition == "noise" else ("spontaneous", TALK_DB)
        sources = [one for one in others if one.kind == kind and one.speaker != clip.speaker]
        if not sources:
            raise SystemExit(f"The condition {condition} needs a clip of the kind {kind}.")
        long = [one for one in sources if len(one.samples) > 10 * RATE] or sources
        behind = long[random.integers(len(long))].samples
        behind = np.resize(np.roll(behind, random.integers(len(behind))), len(sound))
        sound = sound + behind * level / _level(behind) * _gain(decibels)
    return (sound + random.normal(size=len(sound)) * _gain(HISS_DB)).clip(-1, 1).astype(np.float32)


def _gain(decibels):
    return 10 ** (decibels / 20)


def _level(samples: np.ndarray) -> float:
    """The root mean square of all but the pauses."""
    power = np.square(samples[: len(samples) // 512 * 512]).reshape(-1, 512).mean(axis=1)
    return float(np.sqrt(power[power >= power.max() / 300].mean()))
