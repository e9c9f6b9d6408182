"""The wake words: what waiting costs, how often they wake by mistake, and how often when said.

FOLDER holds recordings and their manifest.json, as for bench_hearing.py. A clip whose text holds
a wake word counts towards its hits; all others are chances for a false wake. Since few sets hold
these words, each is also said by Piper's voices, and heard under the same conditions.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from hearing_bench import clips
from pymicro_wakeword import Model

from tests.fakes.sound_card import SoundCard
from voice.clients.listen.sound import BLOCK_SECONDS
from voice.clients.listen.wake import WakeWord
from voice.settings import Settings
from voice.speech.models import piper_file
from voice.speech.piper import Piper

VOICES = ("en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high")
WORDINGS = ("{}.", "{}?", "{}, what time is it?")
BLOCK_BYTES = 2 * round(clips.RATE * BLOCK_SECONDS)


def wakes(word: WakeWord, sound: np.ndarray) -> int:
    audio = (sound * 32767).astype(np.int16).tobytes()
    return sum(word.heard(audio[at : at + BLOCK_BYTES]) for at in range(0, len(audio), BLOCK_BYTES))


def synthetic(phrase: str, pipers: dict[str, Piper]) -> list[clips.Clip]:
    said = []
    for voice, piper in pipers.items():
        for text in (wording.format(phrase) for wording in WORDINGS):
            audio = np.frombuffer(piper.synthesize(text, clips.RATE, steady=True), np.int16)
            samples = audio.astype(np.float32) / 32768 / 4
            said.append(clips.Clip(f"{voice} {text}", text, "en", "wake", voice, samples))
    return said


def holds(text: str, phrase: str) -> bool:
    return phrase.lower() in " ".join(re.findall(r"\w+", text.lower()))


def whole_command(sound: np.ndarray, seconds: float) -> float:
    """The CPU seconds a second of `annie listen --wake`, asleep on a virtual sound card."""
    with tempfile.TemporaryDirectory() as home:
        card = SoundCard(Path(home) / "card")
        variables = os.environ | card.variables | {"ANNIE_HOME": home}
        command = [sys.executable, "-m", "voice", "listen", "--wake", "--no-start"]
        device = psutil.Popen(command, env=variables, stderr=subprocess.PIPE, text=True)
        try:
            if not any("Waiting for" in line for line in device.stderr):
                raise SystemExit("`annie listen` did not start.")
            card.say((np.resize(sound, int(seconds * clips.RATE)) * 32767).astype("<i2").tobytes())
            before = sum(device.cpu_times()[:2])
            while not card.all_heard:
                time.sleep(0.1)
            return (sum(device.cpu_times()[:2]) - before) / seconds
        finally:
            device.kill()
            device.wait()
            card.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--wake", nargs="+", default=[model.value for model in Model])
    parser.add_argument("--conditions", nargs="+", default=clips.CONDITIONS)
    parser.add_argument("--seconds", type=float, default=30, help="for the whole command")
    options = parser.parse_args()
    recorded = clips.load(options.folder)
    pipers = {voice: Piper(piper_file(Settings.model_construct(voice=voice))) for voice in VOICES}
    print("| Word | CPU seconds a second | False wakes | Hits, people | Hits, Piper |")
    print("|---|---|---|---|---|")
    for word in map(WakeWord, options.wake):
        false = seconds = cpu_seconds = 0.0
        hits = {"people": [], "Piper": []}
        spoken = synthetic(word.phrase, pipers)
        for condition in options.conditions:
            for clip in recorded + spoken:
                sound, began = clips.play(clip, condition, recorded), time.thread_time()
                count = wakes(word, sound)
                if holds(clip.text, word.phrase):
                    hits["Piper" if clip.speaker in pipers else "people"].append(bool(count))
                else:
                    cpu_seconds += time.thread_time() - began
                    false, seconds = false + count, seconds + len(sound) / clips.RATE
        found = " | ".join(f"{sum(each)} of {len(each)}" for each in hits.values())
        cost = f"{cpu_seconds / seconds:.4f}"
        print(f"| {word.phrase} | {cost} | {false:.0f} in {seconds / 60:.0f} min | {found} |")
    talk = np.concatenate([clip.samples for clip in recorded])
    print(f"\nThe whole command: {whole_command(talk, options.seconds):.4f} CPU seconds a second")


if __name__ == "__main__":
    main()
