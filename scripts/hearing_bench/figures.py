"""Word errors, lost clips and cut turns."""

import re
import statistics
from typing import Any

from num2words import num2words

from hearing_bench.clips import BEFORE, RATE, Clip

SPEECH = ("command", "read", "spontaneous", "incomplete")
SOUNDS = ("noise", "nonspeech")
ROOM_SECONDS = 1
_FILLER = re.compile(r"u+[hm]+|m+|h+m+|erm?|ah")


def words(text: str) -> list[str]:
    """Without case, punctuation or fillers, and with numbers spelt out."""
    text = re.sub(r"\d+", lambda digits: f" {num2words(digits[0])} ", text.replace("%", " percent"))
    return [word for word in re.findall(r"[\w']+", text.lower()) if not _FILLER.fullmatch(word)]


def errors(said: list[str], heard: list[str]) -> int:
    """The fewest words to add, drop or change."""
    row = list(range(len(heard) + 1))
    for number, word in enumerate(said, 1):
        above, row = row, [number]
        for at, other in enumerate(heard):
            row.append(min(above[at] + (word != other), above[at + 1] + 1, row[at] + 1))
    return row[-1]


def summary(results: list[tuple[Clip, list[Any]]], language: str) -> dict[str, Any]:
    speech = [one for one in results if one[0].kind in SPEECH and one[0].language == language]
    loose = [one for one in speech if one[0].kind in ("spontaneous", "incomplete")]
    foreign = [turns for clip, turns in results if clip.language != language]
    waits = [
        turns[-1][1] - (BEFORE + len(clip.samples)) / RATE
        for clip, turns in speech
        if turns and turns[-1][1] is not None
    ]
    return {
        "clips": len(speech),
        "word_errors": _rate(speech),
        "spontaneous_errors": _rate(loose),
        "lost": sum(not turns for _, turns in speech),
        "split": sum(len(turns) > 1 for _, turns in speech),
        "cut_off": sum(_cut_off(clip, turns) for clip, turns in loose),
        "end_seconds": round(statistics.median(waits), 2) if waits else None,
        "phantoms": sum(len(turns) for clip, turns in results if clip.kind in SOUNDS),
        "foreign": len(foreign),
        "translated": sum(map(bool, foreign)),
    }


def _cut_off(clip: Clip, turns: list[Any]) -> bool:
    """Whether it became several turns, or a stop in mid-sentence got too little room."""
    if clip.kind == "incomplete" and turns and turns[0][1] is not None:
        return turns[0][1] - (BEFORE + len(clip.samples)) / RATE < ROOM_SECONDS
    return len(turns) > 1


def _rate(results: list[tuple[Clip, list[Any]]]) -> float | None:
    pairs = [(words(clip.text), words(" ".join(t for t, _ in turns))) for clip, turns in results]
    total = sum(len(said) for said, _ in pairs)
    return round(sum(errors(*pair) for pair in pairs) / total, 3) if total else None
