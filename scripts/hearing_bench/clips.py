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
        sound *= gain(QUIET_DB)
    elif condition == "reverb":
        spectrum = np.fft.rfft(sound) * np.fft.rfft(walls(random), len(sound))
        sound = np.fft.irfft(spectrum, len(sound))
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
        sound = sound + behind * level / _level(behind) * gain(decibels)
    return (sound + random.normal(size=len(sound)) * gain(HISS_DB)).clip(-1, 1).astype(np.float32)


def walls(random: np.random.Generator) -> np.ndarray:
    """A room's response to a click, with as much reflected sound as direct."""
    decay = np.linspace(0, -60, int(REVERB_SECONDS * RATE))
    echoes = random.normal(size=len(decay)) * gain(decay)
    echoes /= np.linalg.norm(echoes)
    echoes[0] += 1
    return echoes / np.sqrt(2)


def span(samples: np.ndarray) -> slice:
    """From the first to the last 20 ms that come within 20 dB of the loudest."""
    levels = samples[: len(samples) // 320 * 320].reshape(-1, 320).std(axis=1)
    loud = np.flatnonzero(levels >= levels.max() / 10)
    return slice(int(loud[0]) * 320, int(loud[-1] + 1) * 320)


def pcm(sound: np.ndarray) -> bytes:
    """As 16-bit audio, in whole frames of 20 ms."""
    audio = (sound.clip(-1, 1) * 32767).astype(np.int16).tobytes()
    return audio + bytes(-len(audio) % 640)


def gain(decibels):
    return 10 ** (decibels / 20)


def _level(samples: np.ndarray) -> float:
    """The root mean square of all but the pauses."""
    power = np.square(samples[: len(samples) // 512 * 512]).reshape(-1, 512).mean(axis=1)
    return float(np.sqrt(power[power >= power.max() / 300].mean()))
