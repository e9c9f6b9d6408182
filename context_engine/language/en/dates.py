"""The days that a text speaks of, on the speaker's calendar. An unsure date is no date."""

import calendar
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

from context_engine.language.en.numerals import BELOW_100, ORDINAL, TENS, any_of, number
from context_engine.language.en.tense import is_past
from context_engine.language.en.vocabulary import listed

WEEKDAYS = listed("monday tuesday wednesday thursday friday saturday sunday")
_MONTHS = listed("jan feb mar apr may jun jul aug sep oct nov dec")
_SEASONS = {"spring": 3, "summer": 6, "autumn": 9, "fall": 9, "winter": 12}
_ABOUT = {"a couple of": 2, "a couple": 2, "a few": 3, "few": 3, "several": 4}
_DAY_OFFSETS = {
    "yesterday": -1,
    "last night": -1,
    "today": 0,
    "tonight": 0,
    "this morning": 0,
    "this afternoon": 0,
    "this evening": 0,
    "tomorrow": 1,
}
_FEASTS = {
    "christmas eve": "24 dec",
    "christmas day": "25 dec",
    "boxing day": "26 dec",
    "new years eve": "31 dec",
    "new years day": "1 jan",
    "valentines day": "14 feb",
}
_STEPS = {"last": -1, "this past": -1, "this": 0, "next": 1, "this coming": 1}
#: "Monday the 28th" is looked for this far either way. Any further, and it is a slip of the tongue.
_NEAR_DAYS = 62

_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|june?|july?|aug(?:ust)?"
    r"|may(?! (?:be|have|not|well|need|seem)\b)"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
# "Sat" and "sun" are words too, so they count only where nothing but a day fits.
_SHORT_WEEKDAY = (
    r"tues|weds|thurs?|fri(?![a-z])|(?:(?<=on )|(?<=next )|(?<=this ))"
    r"(?:mon|tue|wed|thu|sat|sun)(?= at \d| \d|,| the \d|\W*$)"
)
_WEEKDAY = rf"(?P<weekday>{any_of(WEEKDAYS)}|{_SHORT_WEEKDAY})"
# A number beside a month is no day where it is part of a time: "at 9 March 4th", "in May 9 pm".
_DAY = rf"(?P<day>{ORDINAL}|(?<!at )(?<!\d[:.])\d\d?(?![:.]\d| ?[ap]\.?m\b| o'?clock))"
_YEAR_NUMBER = (
    rf"(?:19|20)\d\d|(?:nineteen|twenty)[ -](?:oh[ -]|(?={TENS}|ten|eleven|twelve|\w+teen))"
    rf"(?:{BELOW_100})|two thousand(?: (?:and )?(?:{BELOW_100}))?"
)
_YEAR = rf"(?:,? ?(?:of )?(?P<year>{_YEAR_NUMBER}|(?:last|this|next) year))"
_STEP = rf"(?P<step>{any_of(_STEPS)})"
_COUNT = (
    rf"(?P<count>\d{{1,3}}|{any_of(_ABOUT)}|{BELOW_100}|a)"
    r" (?P<unit>day|weekend|week|fortnight|month|year)s?"
)
# An ordinal is a day only where no noun follows, as one does in "on the 4th floor".
_NO_NOUN = (
    r"(?=\s*(?:$|[^\w\s-])| (?:at|and|or|so|but|because|for|to|in|if|with|from|until|till|around|by"
    r"|i|we|is|then|when|which|now|instead|though|this|next|please|as|between|too|sometime"
    r"|first thing|all day|(?:after|before|about) \d\w*|\d\d? ?[ap]m|\w+ly|\d\d?[:.]\d\d)\b)"
)
_LEADS_A_DAY = re.compile(
    r"\b(?:on|by|until|till|til|before|since|due|start(?:s|ing)?"
    r"|(?:moved?|changed?|pushed|postponed|(?:re)?scheduled|booked)(?: \w+){0,3} (?:to|for)) $",
    re.I,
)
_MAY_LEAD_A_DAY = re.compile(r"(?:^|[,.]|'s|\b(?:is|be|now|for|to|from|after|do|it)) ?$", re.I)
# These make a habit of a day, or count it from something that the text does not date.
_UNANCHORED = re.compile(
    r"\b(?:every(?: other| second| single)?|each|following|previous|same|any|black|easter"
    r"|(?:times|twice|once|days) a week,? on) $",
    re.I,
)
_LOOSE_WEEKDAY = re.compile(r"\b(?:a|one|that|the(?: first| second| third| fourth)?) $", re.I)
_LOOSE_END = re.compile(
    r" (?:(?:before|after)(?: that| next| last|\s*(?:$|[,.!?]))|and a half"
    r"|(?:morning|afternoon|evening|night)s\b)",
    re.I,
)
_SHIFT = re.compile(
    rf"\b(?:(?P<lasting>for )?{_COUNT}|(?:the )?(?P<one>day|night|week|weekend|month)"
    rf"|the (?:(?P<nth>first|second|third|fourth|last|[1-4](?:st|nd|rd|th)) )?{_WEEKDAY})"
    r" (?P<way>on|from|after|before|ago(?: on)?|of|in)? ?(?:the )?$",
    re.I,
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

    A bare "Friday", "3 May" or "the 31st" is the latest one. With `ahead` it is the coming one,
    unless its verb is in the past tense and arranges nothing.
    """
    found: list[Mention] = []
    if not _HINT.search(text):
        return found
    text = text.replace("’", "'")
    taken = bytearray(len(text))
    for pattern, read in _READERS:
        for match in pattern.finditer(text):
            start, end = match.span()
            if any(taken[start:end]):
                continue
            # Words that prove to be no date stay taken, so that no part of them is read alone.
            taken[start:end] = b"\1" * (end - start)
            before, after = text[max(0, start - 60) : start], text[end : end + 20]
            parts, past = _parts(match), is_past(text, start)
            if _unsure(parts, before, after, past):
                continue
            with suppress(ValueError, OverflowError):  # No such day, as in "31 June".
                days = read(parts, now.date(), ahead and not past)
                if shift := _SHIFT.search(before):
                    days, length = _shifted(days, shift, parts, now.date())
                    start -= length
                elif parts.keys() <= {"weekday", "step"} and _is_loose(parts, before):
                    continue
                if ahead and past and _may_be_soon(parts, before, now.date() - days[0]):
                    continue
                taken[start:end] = b"\1" * (end - start)
                found.append(Mention(start, end, *days))
    found.sort()
    return [one for n, one in enumerate(found) if not n or found[n - 1].end <= one.start]


def _parts(match: re.Match[str]) -> _Parts:
    parts = {k: v.lower().replace("-", " ") for k, v in match.groupdict().items() if v}
    if short := parts.get("weekday"):
        parts["weekday"] = next(day for day in WEEKDAYS if day.startswith(short[:3]))
    return parts


def _is_loose(parts: _Parts, before: str) -> bool:
    """Whether a weekday is any such day, as in "one Sunday" and "the last Friday"."""
    if "step" in parts:
        return before.lower().endswith("the ")
    return bool(_LOOSE_WEEKDAY.search(before)) and not re.search(r"\w that $", before)


def _may_be_soon(parts: _Parts, before: str, ago: timedelta) -> bool:
    """Whether only "got", which may stand for "have got", makes last year's of a day soon here."""
    got = re.search(r"(?i)\bgot\b[^.!?]*$", before)
    return bool(got) and parts.keys() == {"day", "month"} and ago.days > 300


def _unsure(parts: _Parts, before: str, after: str, past: bool) -> bool:
    if _UNANCHORED.search(before) or _LOOSE_END.match(after):
        return True
    if "within" in parts:  # "I read it in two days"
        return past
    if parts.keys() == {"day"} and not _LEADS_A_DAY.search(before):
        likely = number(parts["day"]) > 10 or after.startswith(" at ")
        return not (likely and _MAY_LEAD_A_DAY.search(before))
    return False


def _shifted(days: Days, shift: re.Match[str], base: _Parts, today: date) -> tuple[Days, int]:
    """The days of a compound such as "a week on Friday", and how many characters it adds."""
    parts, (first, last) = _parts(shift), days
    way, unit = parts.get("way", ""), parts.get("unit") or parts.get("one", "")
    sign = -1 if way.startswith(("before", "ago")) else 1
    if "nth" in parts and way in ("", "of", "in") and 27 <= (last - first).days <= 30:
        month = (first + timedelta(n) for n in range((last - first).days + 1))
        fitting = _agreeing(month, parts)
        day = fitting[-1 if parts["nth"] == "last" else number(parts["nth"]) - 1]
    elif "weekday" in parts and way in ("before", "after") and "nth" not in parts:
        edge = first if sign < 0 else last
        (day,) = _agreeing((edge + timedelta(sign * n) for n in range(1, 8)), parts)
    elif (
        way in ("before", "after", "ago", "ago on")
        or (way == "from" and "count" in parts and "lasting" not in parts)
        or (way in ("on", "") and unit in ("week", "fortnight") and _counts_on(parts, base))
    ):
        if first != last or parts.get("count") in _ABOUT or not unit:
            raise ValueError("counted from no one day")
        if way.startswith("ago") and first > today:
            first -= timedelta(7)
        if parts.get("one") in ("week", "weekend", "month"):
            return _unit(unit, first, sign), len(shift[0])
        day = first + _length(unit, sign * _count(parts))
    elif "weekday" in parts and way:
        raise ValueError("no such weekday")
    else:
        return days, 0
    return (day, day), len(shift[0]) - len(parts.get("lasting", ""))


def _counts_on(parts: _Parts, base: _Parts) -> bool:
    """Whether "a week" counts on from the day after it, as in "a week tomorrow"."""
    return "count" in parts and base.keys() <= {"weekday", "name"}


def _length(unit: str, count: int) -> relativedelta:
    if unit in ("month", "year"):
        return relativedelta(months=count * (12 if unit == "year" else 1))
    return relativedelta(days=count * {"day": 1, "night": 1, "fortnight": 14}.get(unit, 7))


def _agreeing(days: Iterable[date], parts: _Parts) -> list[date]:
    """The days that fall on the weekday, if one is named."""
    return [day for day in days if parts.get("weekday") in (None, WEEKDAYS[day.weekday()])]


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
    if unit in ("day", "fortnight"):
        day = today + _length(unit, steps)
        return day, day
    monday = today + timedelta(7 * steps - today.weekday())
    return monday + timedelta(5 if unit == "weekend" else 0), monday + timedelta(6)


def _choose(options: list[Days], step: str | None, today: date, coming: bool) -> Days:
    """One of the returns of a weekday, date, month or season."""
    if step in ("last", "this past"):
        return max(days for days in options if days[1] < today)
    if step in ("next", "this coming"):
        return min(days for days in options if days[0] > today)
    if coming:
        return min(days for days in options if days[1] >= today)
    return max(days for days in options if days[0] <= today)


def _year(words: str, today: date) -> int:
    first, _, rest = words.partition(" ")
    if rest == "year":
        return today.year + _STEPS[first]
    if first == "two":
        return 2000 + number(rest.removeprefix("thousand").replace("and ", "").strip() or "0")
    return number(first) * 100 + number(rest.removeprefix("oh ")) if rest else int(first)


def _yearly(parts: _Parts, today: date, coming: bool) -> Days:
    years = range(today.year - 8, today.year + 9)  # Far enough to hold a 29 February.
    if year := parts.get("year"):
        years = range(_year(year, today), _year(year, today) + 1)
    month = _SEASONS.get(parts.get("season", "")) or _MONTHS.index(parts["month"][:3]) + 1
    options = []
    for each in years:
        if day := parts.get("day"):
            with suppress(ValueError):
                exact = date(each, month, number(day))
                options.append((exact, exact))
        else:
            options.append(_months(each, month, 3 if "season" in parts else 1))
    if "weekday" in parts:
        near = (first for first, _ in options if year or abs((first - today).days) < 366)
        (exact,) = _agreeing(near, parts)
        return exact, exact
    return min(options) if year else _choose(options, parts.get("step"), today, coming)


def _monthly(parts: _Parts, today: date, coming: bool) -> Days:
    near = (today + timedelta(n) for n in range(-_NEAR_DAYS, _NEAR_DAYS + 1))
    wanted = number(parts["day"])
    days = _agreeing((day for day in near if day.day == wanted), parts)
    if of := parts.get("of"):
        first, last = _unit("month", today, _STEPS[of])
        days = [day for day in days if first <= day <= last]
    if len(days) == 1:
        return days[0], days[0]
    return _choose([(day, day) for day in days], None, today, coming)


def _feast(parts: _Parts, today: date, coming: bool) -> Days:
    day, month = _FEASTS[parts["feast"].replace("'", "")].split()
    return _yearly({"day": day, "month": month}, today, coming)


def _weekday(parts: _Parts, today: date, coming: bool) -> Days:
    day = today + timedelta(WEEKDAYS.index(parts["weekday"]) - today.weekday())
    if week := parts.get("week"):
        return _unit("day", day, 7 * _STEPS[week])
    options = [_unit("day", day, n) for n in (-7, 0, 7)]
    if far := parts.get("far"):
        step = "last" if far == "before last" else "next"
        return _unit("day", _choose(options, step, today, coming)[0], 7 * _STEPS[step])
    return _choose(options, parts.get("step"), today, coming)


def _count(parts: _Parts) -> int:
    count = parts.get("count", "a")
    return 1 if count == "a" else _ABOUT.get(count) or number(count)


def _counted(parts: _Parts, today: date, _: bool) -> Days:
    sign = -1 if "ago" in parts else 1
    steps, vague = sign * _count(parts), parts["count"] in _ABOUT
    if "days" in parts:
        return _unit("day", today + _length(parts["unit"], steps), sign * number(parts["days"]))
    first, last = (_unit(parts["unit"], today, steps + slack * vague) for slack in (-1, 1))
    return first[0], last[1]


def _recent(parts: _Parts, today: date, _: bool) -> Days:
    days = {"day": 1, "fortnight": 14, "month": 31, "year": 366}.get(parts["unit"], 7)
    return today - timedelta(days * _count(parts)), today


def _iso(parts: _Parts, _: date, __: bool) -> Days:
    day = date(*map(int, parts["iso"].split()))
    return day, day


def _slashed(parts: _Parts, today: date, coming: bool) -> Days:
    """Countries order the day and the month differently, so only one order may be possible."""
    one, other, *year = parts["slashed"].split("/")
    ((month, day),) = {(int(m), int(d)) for m, d in ((one, other), (other, one)) if 0 < int(m) < 13}
    written = {"day": str(day), "month": _MONTHS[month - 1], "year": "".join(year)}
    return _yearly(written, today, coming)


_AND_DAYS = rf"(?: and (?P<days>\d\d?|{BELOW_100}) days?)?"
_FEAST = any_of(_FEASTS).replace("years", "year'?s").replace("tines", "tine'?s")
_FAR = r"(?P<far>after next|before last)"
# Earlier patterns win where two overlap.
_PATTERNS: list[tuple[str, Callable[[_Parts, date, bool], Days]]] = [
    (r"(?P<iso>\d{4}-\d\d-\d\d)", _iso),
    (r"(?P<slashed>\d\d?/\d\d?/\d{4})", _slashed),
    (r"(?<=on )(?P<slashed>(?!24/7)\d\d?/\d\d?)(?!/| of)", _slashed),
    (rf"(?:(?:next |this )?{_WEEKDAY},? (?:the )?)?{_DAY} (?:of )?{_MONTH}{_YEAR}?", _yearly),
    (rf"(?:(?:next |this )?{_WEEKDAY},? )?{_MONTH}\.? (?:the )?{_DAY}{_YEAR}?", _yearly),
    (rf"{_MONTH}{_YEAR}", _yearly),
    (rf"(?P<season>{any_of(_SEASONS)}){_YEAR}", _yearly),
    (rf"(?:{_WEEKDAY},? )?the (?P<day>{ORDINAL}) (?:of )?(?P<of>last|this|next) month", _monthly),
    (rf"(?:next |this |last )?{_WEEKDAY},? (?:the )?(?P<day>{ORDINAL}){_NO_NOUN}", _monthly),
    (rf"(?<=on )(?P<feast>{_FEAST})", _feast),
    (rf"(?:{_STEP}|in|during|early|late|mid|(?:end|start|beginning) of)[ -]{_MONTH}", _yearly),
    (rf"(?<=day of ){_MONTH}", _yearly),
    (rf"(?:{_STEP}|(?:in|during|over) the) (?P<season>{any_of(_SEASONS)})", _yearly),
    (
        rf"the (?P<unit>weekend|week|month|year) {_FAR}(?! (?:{any_of(WEEKDAYS)}))",
        lambda parts, today, _: _unit(parts["unit"], today, 2 * _STEPS[parts["far"][-4:]]),
    ),
    (rf"(?P<week>last|this|next) week,? (?:on )?{_WEEKDAY}", _weekday),
    (rf"(?:the )?{_WEEKDAY} (?P<far>week|(?:after next|before last)(?! \w+day| week))", _weekday),
    (rf"(?:{_STEP} )?{_WEEKDAY}(?:,? (?:of )?(?P<week>last|this|next) week)?", _weekday),
    (
        rf"(?P<name>{any_of(_DAY_OFFSETS)})(?P<on> week)?",
        lambda parts, today, _: _unit(
            "day", today, _DAY_OFFSETS[parts["name"]] + 7 * ("on" in parts)
        ),
    ),
    (rf"the (?P<day>{ORDINAL}){_NO_NOUN}", _monthly),
    (r"(?<=on )(?P<day>\d\d?(?:st|nd|rd|th))(?= at \d| \d\d?(?::\d\d| ?[ap]m))", _monthly),
    (rf"{_COUNT}{_AND_DAYS} (?P<ago>ago|back)", _counted),
    (rf"(?:in )?{_COUNT}{_AND_DAYS} from now", _counted),
    (rf"(?P<within>in) {_COUNT}{_AND_DAYS}(?:'? time)?", _counted),
    (rf"(?:last|past) {_COUNT}", _recent),
    (r"the (?:last|past) (?P<unit>week|month|year)(?! of)", _recent),
    (
        rf"(?<!the ){_STEP} (?P<unit>weekend|week|month|year)",
        lambda parts, today, _: _unit(parts["unit"], today, _STEPS[parts["step"]]),
    ),
    (
        rf"(?:in|during) (?P<year>{_YEAR_NUMBER})(?! (?:second|minute|hour|day|year)s)",
        lambda parts, today, _: _months(_year(parts["year"], today), 1, 12),
    ),
]
_READERS = [
    (re.compile(rf"\b{text}\b", re.IGNORECASE | re.ASCII), read) for text, read in _PATTERNS
]
# Most texts hold no date, and one quick pass shows it.
_HINT = re.compile(
    rf"\b(?:{any_of(_MONTHS)}|{any_of(_SEASONS)}|last|this|to[dnm]|week|fortn|month|year|eve\b"
    rf"|\d{{4}}|the (?:{ORDINAL})|(?:in|during) (?:ninet|tw)|mon|tue|wed|thu|fri|sat|sun)"
    r"|day|\d/\d|\d(?:st|nd|rd|th)",
    re.IGNORECASE,
)
