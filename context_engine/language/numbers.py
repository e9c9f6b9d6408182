"""Finding a number however it is spelled: in groups, with hyphens, or in English words."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from context_engine.language.en.numerals import BELOW_100, ORDINAL, number

_SCALES = {"thousand": 1000, "million": 1_000_000}
_BELOW_1000 = rf"(?:(?:{BELOW_100}|a) hundred(?:(?: and)? (?:{BELOW_100})\b)?|{BELOW_100})"
_PIECE = re.compile(
    rf"(?P<digits>\d+)|\b(?:(?P<ordinal>{ORDINAL})|(?P<zero>zero|oh|o|nought)"
    rf"|(?P<times>double|triple) (?P<repeated>{BELOW_100}|zero|oh|o|\d)"
    rf"|(?:(?:{_BELOW_1000}|a) (?:thousand|million)\b(?:,? (?:and )?(?={_BELOW_1000}\b))?){{1,2}}"
    rf"{_BELOW_1000}?|{_BELOW_1000})\b"
)
_BETWEEN = re.compile(r"[ ()\-.,/]{0,3}| (?:point|dash) ")
_SUFFIX = re.compile(r"(?:st|nd|rd|th)\b")
_SHORT_SCALES = {"k": 1000, "grand": 1000, **_SCALES}
_SHORTENED = re.compile(rf"(?<![\w.,])(\d{{1,6}}(?:\.\d{{1,3}})?) ?({'|'.join(_SHORT_SCALES)})\b")
#: From this length, a number is known by its digits alone, wherever its groups begin and end.
LONG = 5


class Piece(NamedTuple):
    """A group of digits, or of words that make one number."""

    digits: str
    start: int
    end: int


def runs(text: str) -> Iterator[list[Piece]]:
    """The groups that follow one another in a text in lower case."""
    run: list[Piece] = []
    for found in _PIECE.finditer(text):
        if run and not _BETWEEN.fullmatch(text, run[-1].end, found.start()):
            yield run
            run = []
        run.append(Piece(_digits(found), *found.span()))
    if run:
        yield run


def values(text: str) -> set[str]:
    """The digits of each group in a text, and of each few groups in a row."""
    return {
        "".join(piece.digits for piece in run[start:end]).lstrip("0")
        for run in runs(text.lower())
        for start in range(len(run))
        for end in range(start + 1, min(start + 16, len(run)) + 1)
    }


class Spellings:
    """The ways in which texts spell a phrase that holds a number. Both are in lower case."""

    def __init__(self, phrase: str) -> None:
        phrase = _SHORTENED.sub(_in_full, phrase)
        run = max(runs(phrase), key=lambda run: len(_joined(run)), default=[])
        # A lone "one", "second" or "oh" is more often a word.
        is_word = len(_joined(run)) < 2 and not any(map(str.isdigit, phrase))
        self._digits = "" if is_word else _joined(run)
        self._before = phrase[: run[0].start].lstrip("(+") if run else ""
        self._after = phrase[run[-1].end :] if run else ""
        self._after = re.sub(rf"^{_SUFFIX.pattern}(?=.)", "", self._after)
        self._has_point = bool(run) and "." in phrase[run[0].start : run[-1].end]

    def within(self, text: str) -> Iterator[str]:
        for start, last in self._spans(text) if self._digits else ():
            suffix = _SUFFIX.match(text, last) if self._after else None
            end = suffix.end() if suffix else last
            if text.endswith(self._before, 0, start) and text.startswith(self._after, end):
                yield text[start - len(self._before) : end + len(self._after)]

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        for run in runs(text):
            for start, end in self._places(run):
                marks = re.findall(r"\.|/|,(?=\d)(?!\d{3})|point", text[start:end])
                if len(self._digits) >= LONG or bool(marks) == self._has_point:  # 1.2 is not 12
                    yield start, end
        yield from (
            one.span() for one in _SHORTENED.finditer(text) if _in_full(one) == self._digits
        )

    def _places(self, run: list[Piece]) -> Iterator[tuple[int, int]]:
        digits, wanted = _joined(run), self._digits
        if wanted not in digits:
            return
        owners = [piece for piece in run for _ in piece.digits]
        for found in re.finditer(f"(?={wanted})", digits):
            start, end = found.start(), found.start() + len(wanted)
            first, last = owners[start], owners[end - 1]
            is_cut = owners[start - 1 : start] == [first] or owners[end : end + 1] == [last]
            if len(wanted) >= LONG or not is_cut:
                yield first.start, last.end


def _in_full(shortened: re.Match[str]) -> str:
    """52000 for "52k"."""
    return str(round(float(shortened[1]) * _SHORT_SCALES[shortened[2]]))


def _joined(run: list[Piece]) -> str:
    return "".join(piece.digits for piece in run)


def _digits(found: re.Match[str]) -> str:
    if found["digits"]:
        return "".join(str(int(digit)) for digit in found["digits"])
    if found["ordinal"]:
        return str(number(found["ordinal"]))
    if found["times"]:
        digit = "0" if found["repeated"] in ("zero", "oh", "o") else str(number(found["repeated"]))
        return digit * (2 if found["times"] == "double" else 3)
    total = part = 0
    for word in () if found["zero"] else re.findall(r"\w+", found[0]):
        if word in _SCALES:
            total, part = total + part * _SCALES[word], 0
        elif word == "hundred":
            part *= 100
        elif word != "and":
            part += 1 if word == "a" else number(word)
    return str(total + part)
