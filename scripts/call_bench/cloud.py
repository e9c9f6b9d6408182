"""The Claude and Deepgram fakes with stated delays, as a process of its own.

Deepgram knows the script's clips, and hears each word whose sound it was sent. Claude gives the
right answer if the fact is anywhere in its prompt, so right answers here measure recall alone.
"""

import json
import signal
import sys
from pathlib import Path

import numpy as np

from call_bench import script
from tests.fakes.anthropic import FakeClaude, Reply
from tests.fakes.deepgram import FakeDeepgram
from tests.fakes.serving import Request

DELAYS_MS = {"first_token": 600, "each_word": 15, "final_transcript": 200, "first_audio": 200}
MARK_SAMPLES = 8
SHORT = "All right, that sounds fine to me."
LONG = (
    "Good question, and there is a simple answer to it. It takes a little while to explain, "
    "so stop me whenever you have heard enough."
)


class Ear:
    """Finds each word by a few samples from the loudest place in its share of the clip."""

    def __init__(self, clips: list[script.Clip]) -> None:
        self._words: dict[bytes, str] = {}
        self._opens_a_mark = np.zeros(2**16, bool)
        for clip in clips:
            for text, audio in zip(clip.line.parts, clip.parts, strict=True):
                words, samples = text.split(), np.frombuffer(audio, np.int16)
                ends = np.cumsum([len(word) + 1 for word in words])
                shares = np.split(samples[:-MARK_SAMPLES], ends[:-1] * len(samples) // ends[-1])
                start = 0
                for word, share in zip(words, shares, strict=True):
                    at, start = start + int(share.argmax()), start + len(share)
                    self._words[samples[at : at + MARK_SAMPLES].tobytes()] = word
                    self._opens_a_mark[samples[at]] = True

    def __call__(self, audio: bytes) -> str:
        places = np.flatnonzero(self._opens_a_mark[np.frombuffer(audio, np.int16)])
        marks = (audio[2 * at : 2 * (at + MARK_SAMPLES)] for at in places)
        return " ".join(self._words[mark] for mark in marks if mark in self._words)


def answer(request: Request) -> Reply:
    asked = request.last_text.rstrip()
    line = next((line for line in script.LINES if asked.endswith(line.parts[-1])), None)
    if line and line.fact:
        known = line.fact in request.prompt
        text = f"Of course, the answer is {line.answer}." if known else "Sorry, I do not know that."
    else:
        text = LONG if asked.endswith("?") else SHORT
    return Reply(text, delay=DELAYS_MS["first_token"] / 1000, gap=DELAYS_MS["each_word"] / 1000)


if __name__ == "__main__":
    with FakeClaude(record=False) as claude, FakeDeepgram() as deepgram:
        claude.turns.default = answer
        deepgram.recognise = deepgram.preview = Ear(script.clips(Path(sys.argv[1])))
        deepgram.transcript_delay = DELAYS_MS["final_transcript"] / 1000
        deepgram.audio_delay = DELAYS_MS["first_audio"] / 1000
        deepgram.chars_a_second, deepgram.eager = 20, True
        print(json.dumps(claude.variables | deepgram.variables), flush=True)
        signal.pause()
