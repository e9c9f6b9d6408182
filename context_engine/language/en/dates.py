"""The days that a text speaks of, on the speaker's calendar."""

import calendar
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import NamedTuple

from context_engine.language.en.vocabulary import listed

_MONTHS = listed("jan feb mar apr may jun jul aug sep oct nov dec")
_WEEKDAYS = listed("monday tuesday wednesday thursday friday saturday sunday")
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
_ORDINALS = listed("""
    first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth
    thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth
""")
_DAY_NAMES = {name: day for day, name in enumerate(_ORDINALS, 1)}
_DAY_NAMES |= {f"twenty {name}": day for day, name in enumerate(_ORDINALS[:9], 21)}
_DAY_NAMES |= {"thirtieth": 30, "thirty first": 31}
_NUMBERS = listed("one two three four five six seven eight nine ten eleven twelve")
_COUNTS = {name: count for count, name in enumerate(_NUMBERS, 1)}
_COUNTS |= {"a": 1, "a couple of": 2, "a couple": 2, "a few": 3, "few": 3, "several": 4}
_DAY_OFFSETS = {
    "the day before yesterday": -2,
    "yesterday": -1,
    "last night": -1,
    "today": 0,
    "tonight": 0,
    "this morning": 0,
    "this afternoon": 0,
    "this evening": 0,
    "tomorrow": 1,
    "the day after tomorrow": 2,
}
_STEPS = {"last": -1, "this past": -1, "this": 0, "next": 1}


def _any(names: dict[str, int] | list[str]) -> str:
    return "|".join(sorted(names, key=len, reverse=True)).replace(" ", "[ -]")


_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_DAY = rf"(?P<day>\d\d?(?:st|nd|rd|th)?|{_any(_DAY_NAMES)})"
_YEAR = r"(?:,? ?(?:of )?(?P<year>(?:19|20)\d\d|(?:last|this|next) year))"
_STEP = rf"(?P<step>{_any(_STEPS)})"
_COUNT = rf"(?P<count>\d{{1,3}}|{_any(_COUNTS)}) (?P<unit>day|weekend|week|month|year)s?"
_PAST_TENSE = re.compile(
    r"\b(was|were|did|had|went|got|saw|met|came|took|made|bought|said|told|since|ago"
    r"|(?<!\bis )(?<!'s )(?<!\bare )\w{2,}[^e\W]ed)\b",
    re.IGNORECASE,
)
# A past tense that only tells how something came to lie ahead: "I booked it for Friday".
_ARRANGED = re.compile(
    r"(?:\b(?:booked|(?:re)?scheduled|planned|arranged|ordered|postponed|moved|pushed)\b.*"
    r" (?:for|to|until)|\b(?:promised|agreed)\b.*\bto \w+.*) (?:the )?$",
    re.IGNORECASE,
)

Days = tuple[date, date]
_Parts = dict[str, str]


class Mention(NamedTuple):
    """Characters `start` to `end` of a text mean the days `first` to `last`, both included."""

    start: int
    end: int
    first: date
    last: date


def find_dates(text: str, now: datetime, *, ahead: bool = False) -> list[Mention]:
    """The dates in a text, in order, as meant by someone whose clock shows `now`.

    A bare "Friday" or "3 May" is the latest one. With `ahead` it is the coming one, unless its
    sentence is in the past tense and arranges nothing.
    """
    found: list[Mention] = []
    if not _HINT.search(text):
        return found
    for pattern, read in _READERS:
        for match in pattern.finditer(text):
            start, end = match.span()
            if any(start < other.end and other.start < end for other in found):
                continue
            parts = {k: v.lower().replace("-", " ") for k, v in match.groupdict().items() if v}
            coming = ahead and _lies_ahead(text, start)
            with suppress(ValueError, OverflowError):  # No such day, as in "31 June".
                found.append(Mention(start, end, *read(parts, now.date(), coming)))
    return sorted(found)


def _lies_ahead(text: str, at: int) -> bool:
    before = re.split(r"[.!?]\s", text[max(0, at - 200) : at])[-1]
    after = re.split(r"[.!?]\s", text[at : at + 200])[0]
    return not _PAST_TENSE.search(before + after) or bool(_ARRANGED.search(before))


def _months(year: int, month: int, count: int = 1) -> Days:
    """Whole months; `month` may run past either end of the year."""
    (y1, m1), (y2, m2) = (divmod(year * 12 + month - 1 + n, 12) for n in (0, count - 1))
    return date(y1, m1 + 1, 1), date(y2, m2 + 1, calendar.monthrange(y2, m2 + 1)[1])


def _unit(unit: str, today: date, steps: int) -> Days:
    """The calendar day, weekend, week, month or year that lies `steps` from the present one."""
    if unit == "year":
        return _months(today.year + steps, 1, 12)
    if unit == "month":
        return _months(today.year, today.month + steps)
    if unit == "day":
        return today + timedelta(steps), today + timedelta(steps)
    monday = today + timedelta(7 * steps - today.weekday())
    return monday + timedelta(5 if unit == "weekend" else 0), monday + timedelta(6)


def _choose(options: list[Days], step: str | None, today: date, coming: bool) -> Days:
    """One of the returns of a weekday, date, month or season."""
    if step in ("last", "this past"):
        return max(days for days in options if days[1] < today)
    if step == "next":
        return min(days for days in options if days[0] > today)
    if coming:
        return min(days for days in options if days[1] >= today)
    return max(days for days in options if days[0] <= today)


def _yearly(parts: _Parts, today: date, coming: bool) -> Days:
    years = range(today.year - 8, today.year + 9)  # Far enough to hold a 29 February.
    if year := parts.get("year"):
        named = int(year) if year.isdigit() else today.year + _STEPS[year.split()[0]]
        years = range(named, named + 1)
    month = _SEASONS.get(parts.get("season", "")) or _MONTHS.index(parts["month"][:3]) + 1
    options = []
    for each in years:
        if day := parts.get("day"):
            with suppress(ValueError):
                exact = date(each, month, _DAY_NAMES.get(day) or int(day.rstrip("stndrh")))
                options.append((exact, exact))
        else:
            options.append(_months(each, month, 3 if "season" in parts else 1))
    return min(options) if year else _choose(options, parts.get("step"), today, coming)


def _weekday(parts: _Parts, today: date, coming: bool) -> Days:
    day = today + timedelta(_WEEKDAYS.index(parts["weekday"]) - today.weekday())
    if week := parts.get("week"):
        return _unit("day", day, 7 * _STEPS[week])
    return _choose([_unit("day", day, n) for n in (-7, 0, 7)], parts.get("step"), today, coming)


def _count(parts: _Parts) -> int:
    return _COUNTS.get(parts.get("count", "a")) or int(parts["count"])


def _counted(parts: _Parts, today: date, _: bool) -> Days:
    steps = -_count(parts) if "ago" in parts else _count(parts)
    vague = parts["count"].endswith(("few", "several", "couple", "of"))
    first, last = (_unit(parts["unit"], today, steps + slack * vague) for slack in (-1, 1))
    return first[0], last[1]


def _recent(parts: _Parts, today: date, _: bool) -> Days:
    days = {"day": 1, "month": 31, "year": 366}.get(parts["unit"], 7) * _count(parts)
    return today - timedelta(days), today


def _iso(parts: _Parts, _: date, __: bool) -> Days:
    day = date(*map(int, parts["iso"].split()))
    return day, day


# Earlier patterns win where two overlap.
_PATTERNS: list[tuple[str, Callable[[_Parts, date, bool], Days]]] = [
    (r"(?P<iso>\d{4}-\d\d-\d\d)", _iso),
    (rf"(?:(?:{_any(_WEEKDAYS)}),? (?:the )?)?{_DAY} (?:of )?{_MONTH}{_YEAR}?", _yearly),
    (rf"(?:(?:{_any(_WEEKDAYS)}),? )?{_MONTH}\.? (?:the )?{_DAY}{_YEAR}?", _yearly),
    (rf"{_MONTH}{_YEAR}", _yearly),
    (rf"(?P<season>{_any(_SEASONS)}){_YEAR}", _yearly),
    (rf"(?:{_STEP}|in|during|early|late|mid|(?:end|start|beginning) of)[ -]{_MONTH}", _yearly),
    (rf"(?:{_STEP}|(?:in|during|over) the) (?P<season>{_any(_SEASONS)})", _yearly),
    (
        rf"(?:{_STEP} )?(?P<weekday>{_any(_WEEKDAYS)})(?: (?:of )?(?P<week>last|this|next) week)?",
        _weekday,
    ),
    (
        rf"(?P<name>{_any(_DAY_OFFSETS)})",
        lambda parts, today, _: _unit("day", today, _DAY_OFFSETS[parts["name"]]),
    ),
    (rf"{_COUNT} (?P<ago>ago|back)", _counted),
    (rf"in {_COUNT}", _counted),
    (rf"(?:last|past) {_COUNT}", _recent),
    (r"the (?:last|past) (?P<unit>week|month|year)(?! of)", _recent),
    (
        rf"(?<!the ){_STEP} (?P<unit>weekend|week|month|year)",
        lambda parts, today, _: _unit(parts["unit"], today, _STEPS[parts["step"]]),
    ),
    (
        r"(?:in|during) (?P<year>(?:19|20)\d\d)",
        lambda parts, _, __: _months(int(parts["year"]), 1, 12),
    ),
]
_READERS = [
    (re.compile(rf"\b{text}\b", re.IGNORECASE | re.ASCII), read) for text, read in _PATTERNS
]
# Most texts hold no date, and one quick pass shows it.
_HINT = re.compile(
    rf"\b(?:{_any(_MONTHS)}|{_any(_SEASONS)}|last|this|to[dnm]|week|month|year|\d{{4}})|day",
    re.IGNORECASE,
)
