"""Numbers said in words, as digits."""

import re
from collections.abc import Iterator

from context_engine.language.en.numerals import BELOW_100, ORDINAL, number
from context_engine.language.en.words import Word

_SCALES = {"hundred": 100, "thousand": 1000, "million": 10**6}
_REPEATS = {"double": 2, "triple": 3, "treble": 3}
_PART = re.compile(
    rf"\b(?:(?P<value>(?!\d)(?:{ORDINAL})|{BELOW_100})|(?P<zero>zero|nought|oh)"
    rf"|(?P<scale>{'|'.join(_SCALES)})|(?P<repeat>{'|'.join(_REPEATS)}))\b",
    re.IGNORECASE | re.ASCII,
)
#: Alone, these are seldom numbers.
_IDIOMS = frozenset(["one", "first", "second", "oh", *_REPEATS])
MAX_PARTS = 40


def spoken_numbers(text: str) -> Iterator[list[Word]]:
    """Each run of number words, in its groups: "forty two" is 42, and "four oh two" is 4, 0, 2."""
    for run in _runs(text):
        while run and run[0][0].lower() == "oh" and len(run) < 4:
            del run[0]
        if (len(run) > 1 or (run and run[0][0].lower() not in _IDIOMS)) and (found := _groups(run)):
            yield found


def _runs(text: str) -> Iterator[list[re.Match[str]]]:
    run: list[re.Match[str]] = []
    for part in _PART.finditer(text):
        if run:
            gap = text[run[-1].end() : part.start()].lower()
            joins = gap in (" ", "-", ", ") or (gap == " and " and run[-1]["scale"])
            if not joins or len(run) == MAX_PARTS:
                yield run
                run = []
        run.append(part)
    yield run


def _groups(run: list[re.Match[str]]) -> list[Word]:
    groups: list[Word] = []
    # `small` is what follows the last thousand or million, and `room` what may still be added.
    large = small = room = 0
    times = 1
    for part in run:
        if part["repeat"]:
            times, room = _REPEATS[part[0].lower()], 0
            continue
        value = number(part[0]) if part["value"] else 0
        scale = _SCALES.get(part[0].lower(), 0)
        goes_on = groups and (0 < small < scale if scale else 0 < value < room)
        if not goes_on:
            large, small = 0, int(bool(scale))
        if scale > 100:
            large, small = large + small * scale, 0
        else:
            small = small * scale if scale else small + value
        start = groups.pop().start if goes_on else part.start()
        groups.append(Word(str(large + small) * times, start, part.end()))
        times, room = 1, scale
    return groups
