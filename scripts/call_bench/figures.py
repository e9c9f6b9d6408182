"""From timed turns to the figures that are printed."""

import re
import statistics
from collections.abc import Sequence
from typing import Any

from bench import percentile

from call_bench.caller import Turn

# Whisper's spellings of the script's words, which are no errors.
SPELLINGS = {"color": "colour", "favorite": "favourite", "ok": "okay"}


def spread(values: Sequence[float]) -> dict[str, Any]:
    if not values:
        return {"p50_ms": None, "p95_ms": None}
    return {
        f"p{n}_ms": round(percentile([*values] * (1 + (len(values) == 1)), n)) for n in (50, 95)
    }


def ratio(top: float | None, bottom: float | None) -> float | None:
    return round(top / bottom, 3) if top and bottom else None


def summary(turns: Sequence[Turn]) -> dict[str, Any]:
    errors = sum(word_errors(turn.line.words, " ".join(turn.heard.values())) for turn in turns)
    barge_ins = [turn.barge_in_ms for turn in turns if turn.barge_in_ms is not None]
    figures = {
        "turns": len(turns),
        **spread([turn.ms for turn in turns]),
        "questions_p50_ms": spread([turn.ms for turn in turns if turn.line.fact])["p50_ms"],
        "other_p50_ms": spread([turn.ms for turn in turns if not turn.line.fact])["p50_ms"],
        "unanswered": sum(not turn.answered_at for turn in turns),
        "errors": sum(len(turn.errors) for turn in turns),
        "word_error_rate": round(errors / (sum(len(_words(t.line.words)) for t in turns) or 1), 4),
        "paused_turns": sum(len(turn.line.parts) > 1 for turn in turns),
        "cut_off": sum(turn.cut_off for turn in turns),
        "turns_with_gaps": sum(bool(turn.gaps_ms) for turn in turns),
        "gaps_ms": sum(sum(turn.gaps_ms) for turn in turns),
        "questions": sum(bool(turn.line.fact) for turn in turns),
        "right": sum(turn.right for turn in turns),
        "barge_ins": len(barge_ins),
        **{f"barge_in_{name}": value for name, value in spread(barge_ins).items()},
    }
    split = [stages(turn) for turn in turns if turn.trace]
    if names := dict.fromkeys(name for each in split for name in each):
        figures["stages_p50_ms"] = {
            name: round(statistics.median(each[name] for each in split if name in each))
            for name in names
        }
    return figures


def stages(turn: Turn) -> dict[str, int]:
    """How long each stage of Annie's trace took, up to the first audio. `rest` is untraced."""
    timings = dict(turn.trace.get("timings", {}))
    timings.pop("snapshot_ms", None)  # a duration, where the others are moments
    split, reached = {}, 0
    for name, at in sorted(timings.items(), key=lambda item: item[1]):
        if at <= timings["first_audio_ms"]:
            split[name.removesuffix("_ms")], reached = at - reached, at
    return split | {"rest": turn.ms - reached} if split else {}


def word_errors(said: str, heard: str) -> int:
    """Words to change, add or drop, to make one text of the other."""
    got = _words(heard)
    row = list(range(len(got) + 1))
    for count, word in enumerate(_words(said), 1):
        above, row = row, [count]
        for n, other in enumerate(got):
            row.append(min(above[n] + (word != other), above[n + 1] + 1, row[n] + 1))
    return row[-1]


def show(figures: dict[str, Any], indent: str = "") -> None:
    for name, value in figures.items():
        if isinstance(value, dict):
            print(f"{indent}{name}")
            show(value, indent + "  ")
        else:
            print(f"{indent}{name:{40 - len(indent)}} {'-' if value is None else value}")


def _words(text: str) -> list[str]:
    return [SPELLINGS.get(word, word) for word in re.findall(r"[\w']+", text.lower())]
