"""What the caller says, in which voice, and the facts that its questions are about."""

import functools
import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from voice.settings import Settings
from voice.speech.models import INPUT_RATE, piper_file

VOICES = ("en_US-john-medium", "en_US-kristin-medium", "en_US-ljspeech-medium")
PAUSE = " | "
PAUSE_SECONDS = 0.6
TURNS_A_CALL = 6
AUDIBLE = 300  # of 32,768: a clip begins and ends with a sample at least this loud


@dataclass(frozen=True)
class Line:
    """One turn. A question has the `fact` once said, and the word that a right answer holds."""

    text: str
    fact: str = ""
    answer: str = ""

    @property
    def parts(self) -> list[str]:
        return self.text.split(PAUSE)

    @property
    def words(self) -> str:
        return " ".join(self.parts)


# Each call has three questions, and one sentence with a pause in mid-thought. Some questions share
# their words with the fact, and some do not.
LINES = [
    Line("What is my dog called?", "We got a dog last week, and he is called Biscuit.", "biscuit"),
    Line("Good morning, how are you?"),
    Line("Where does my sister live?", "My sister lives in Lisbon these days.", "lisbon"),
    Line("I was thinking about | going for a walk."),
    Line("What am I allergic to?", "Remember that I am allergic to walnuts.", "walnut"),
    Line("Why is the sky blue?"),
    #
    Line("Can you hear me clearly?"),
    Line("Which instrument do I play?", "I have played the cello since I was nine.", "cello"),
    Line("I slept badly last night."),
    Line("Remind me of | my dentist's name.", "My dentist is called Doctor Okafor.", "okafor"),
    Line("How do bees make honey?"),
    Line("What colour is my car?", "I bought a car, a small purple one.", "purple"),
    #
    Line("Where was I born?", "I was born in Glasgow, in the middle of winter.", "glasgow"),
    Line("I need some milk and | a loaf of bread."),
    Line("What does my brother do?", "My brother works as a locksmith.", "locksmith"),
    Line("Thanks, that is helpful."),
    Line("Which language am I learning?", "I have started learning Swahili.", "swahili"),
    Line("Tell me about the moon."),
    #
    Line("What is the capital of France?"),
    Line("What is my favourite dessert?", "Tiramisu is my favourite dessert by far.", "tiramisu"),
    Line("It is raining again today."),
    Line("Who is my landlord?", "My landlord is a man named Fitzgerald.", "fitzgerald"),
    Line("Could you tell me | how to boil an egg?"),
    Line("Where do I keep the spare key?", "I keep the spare key in the teapot.", "teapot"),
    #
    Line("What is my cat's name?", "Our cat is named Marmalade.", "marmalade"),
    Line("Do you like music?"),
    Line("Where did we go for | our honeymoon?", "We spent our honeymoon in Iceland.", "iceland"),
    Line("Give me a tip for sleeping."),
    Line("What did I study at university?", "At university I studied geology.", "geology"),
    Line("That is all for now."),
]
FACTS = [line for line in LINES if line.fact]
GOODBYE = Line("Okay, goodbye.")


@dataclass(frozen=True)
class Clip:
    """A line as 16 kHz audio, with no silence before or after it."""

    line: Line
    parts: list[bytes]

    @property
    def audio(self) -> bytes:
        return bytes(2 * int(PAUSE_SECONDS * INPUT_RATE)).join(self.parts)


def clips(cache: Path) -> list[Clip]:
    """Every line, and then the goodbye. A call keeps to one voice."""
    return [
        Clip(
            line,
            [_say(part, VOICES[n // TURNS_A_CALL % len(VOICES)], cache) for part in line.parts],
        )
        for n, line in enumerate([*LINES, GOODBYE])
    ]


def recorded(folder: Path) -> list[Clip]:
    """People's whole English sentences of up to five seconds, in a fixed but mixed order."""
    from hearing_bench.clips import load, pcm, span

    return [
        Clip(Line(clip.text), [pcm(clip.samples[span(clip.samples)])])
        for clip in sorted(
            load(folder), key=lambda clip: hashlib.sha256(clip.file.encode()).digest()
        )
        if clip.kind in ("command", "read", "spontaneous")
        and clip.language == "en"
        and " " in clip.text
        and len(clip.samples) <= 5 * INPUT_RATE
    ]


def _say(text: str, voice: str, cache: Path) -> bytes:
    path = cache / "bench" / "clips" / hashlib.sha256(f"{voice} {text}".encode()).hexdigest()[:16]
    if not path.exists():
        # A comma keeps the voice from falling, as it would at the end of a sentence.
        text += "" if text.endswith((".", "?")) else ","
        audio = _piper(voice, cache).synthesize(text, INPUT_RATE, steady=True)
        samples = np.frombuffer(audio, np.int16)
        loud = np.flatnonzero(np.abs(samples) >= AUDIBLE)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".new").write_bytes(samples[loud[0] : loud[-1] + 1].tobytes())
        path.with_suffix(".new").rename(path)
    return path.read_bytes()


@functools.lru_cache(1)
def _piper(voice: str, cache: Path):
    from voice.speech.piper import Piper

    return Piper(piper_file(Settings.model_construct(voice=voice, cache=cache)))
