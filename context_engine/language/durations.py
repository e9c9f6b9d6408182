"""Spoken lengths of time, such as "an hour and ten" or "anderthalb Minuten"."""

import re
from functools import cache

from text_to_num import text2num

from context_engine.language.saying import time_words

MAX_DURATION_CHARS = 100

_SECS = {"week": 604800, "day": 86400, "hour": 3600, "minute": 60, "second": 1}
_DECIMAL = re.compile(r"\d{1,6}(?:[.,]\d{1,2})?|\.\d\d?")


def read_duration(text: str, language: str = "en") -> float | None:
    """The seconds that the whole text names, or None."""
    if len(text) > MAX_DURATION_CHARS or re.match(r"\s*[-−]\d", text):
        return None
    words = time_words(language)["reading"]
    text = re.sub(
        r"(?<=\d)(?=[^\W\d])|(?<=[hm])(?=\d)|[-‑]|(?<!\d),|,(?!\d)",
        " ",
        text.lower().replace("’", "'"),
    )
    text = " ".join(text.split()).rstrip(".")
    for pattern, plain in words["reworded"].items():
        text = re.sub(rf"\b(?:{pattern})(?!\w)", plain, text)
    units = _units(language)
    *pieces, tail = re.split(rf"\b({'|'.join(units)})\b", text)
    total, size = 0.0, float("inf")
    try:
        for amount, unit in zip(pieces[::2], pieces[1::2], strict=True):
            if units[unit] >= size:
                return None
            size = units[unit]
            total += size * _amount(amount, language)
        if tail.strip():  # "an hour and a half", or "an hour and ten"
            rest = _amount(tail, language)
            if (size not in (3600, 60) and rest >= 1) or rest >= 60 or not pieces:
                return None
            total += rest * (size if rest < 1 else size / 60)
    except ValueError:
        return None
    return total or None


@cache
def _units(language: str) -> dict[str, int]:
    names = time_words(language)["reading"]["units"]
    return {name: secs for unit, secs in _SECS.items() for name in names[unit].split()}


def _amount(text: str, language: str) -> float:
    """A whole number, a decimal, a fraction, or a number and a fraction."""
    joiner = time_words(language)["and"]
    tokens = text.split()
    fraction = float(tokens.pop()[1:]) if tokens and tokens[-1].startswith("+") else 0
    whole = re.sub(rf"^{joiner}\b ?| {joiner}$", "", " ".join(tokens))
    if fraction and not whole:
        return fraction
    if _DECIMAL.fullmatch(whole):
        return float(whole.replace(",", ".")) + fraction
    return float(text2num(whole, time_words(language)["code"])) + fraction
