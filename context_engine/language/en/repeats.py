"""Spoken repeats, such as "every other Monday", as RFC 5545 rules."""

import re

from context_engine.language.en.dates import WEEKDAYS
from context_engine.language.en.numerals import BELOW_100, ORDINAL, any_of, number
from context_engine.language.when import DAY_CODES, is_rule

_UNITS = {
    "minute": "MINUTELY",
    "hour": "HOURLY",
    "day": "DAILY",
    "week": "WEEKLY",
    "fortnight": "WEEKLY",
    "month": "MONTHLY",
    "year": "YEARLY",
}
_REWORDED = {
    r"\b(?:daily|everyday|every single day|once a day)\b": "every day",
    r"\bnightly\b": "every night",
    r"\bannually\b": "every year",
    r"\b(?:(hour|week|fortnight|month|year)ly|once an? (hour|week|month|year))\b": r"every \1\2",
    r"\beach\b": "every",
    r"\bevery half(?: an|-| )? ?hour\b": "every 30 minutes",
    r"\bevery (other )?(morning|afternoon|evening|night)\b": r"every \1day \2",
    r"\b(?:week|work|working) ?(day|night)(s?)\b": r"weekday\2 \1",
    r"(?<=weekday) day|(?<=weekdays) day": "",
    r"(?<=day) (morning|afternoon|evening|night)s\b": r"s \1",
}
_EVERY = rf"every (?:(?P<n>other|second|[1-9]\d{{0,2}}|{BELOW_100}) )?"
_NAME = rf"(?:{any_of([*WEEKDAYS, 'weekday', 'weekend'])})"
_NAMES = rf"(?P<names>{_NAME}s?(?:(?:,? and |, | to | through | ){_NAME}s?){{0,6}})"
_NTH = rf"the (?P<nth>{ORDINAL}|last)(?: day| (?P<weekday>{any_of(WEEKDAYS)}))?"
_PATTERNS = [
    re.compile(rf"\b{pattern}\b")
    for pattern in (
        rf"{_NTH} (?:of )?{_EVERY}(?P<unit>month)s?",
        rf"{_EVERY}(?P<unit>month)s?,? on {_NTH}",
        rf"every {_NTH.removeprefix('the ')} of the (?P<unit>month)",
        rf"{_EVERY}(?P<unit>week|fortnight)s?,? on {_NAMES}",
        rf"{_EVERY}{_NAMES}",
        rf"{_EVERY}(?P<unit>{any_of(_UNITS)})s?",
        rf"(?={_NAME}(?:s| (?:to|through) {_NAME}|(?:,? and |, ){_NAME}s)){_NAMES}",
    )
]


def split_repeat(phrase: str) -> tuple[str | None, str]:
    """The rule that a lower-case phrase holds, if any, and the rest of the phrase."""
    reworded = phrase
    for said, words in _REWORDED.items():
        reworded = re.sub(said, words, reworded)
    for pattern in _PATTERNS:
        if (match := pattern.search(reworded)) and is_rule(rule := _rule(match)):
            return rule, f"{reworded[: match.start()]} {reworded[match.end() :]}"
    return None, phrase


def _rule(match: re.Match[str]) -> str:
    parts = {name: words for name, words in match.groupdict().items() if words}
    unit, every = parts.get("unit", "week"), parts.get("n", "1")
    interval = (2 if every == "other" else number(every)) * (2 if unit == "fortnight" else 1)
    rule = f"FREQ={_UNITS[unit]}" + (f";INTERVAL={interval}" if interval > 1 else "")
    if names := parts.get("names"):
        return f"{rule};BYDAY={','.join(DAY_CODES[day] for day in _days(names))}"
    if nth := parts.get("nth"):
        place = -1 if nth == "last" or number(nth) == 31 else number(nth)
        if weekday := parts.get("weekday"):
            return f"{rule};BYDAY={place}{DAY_CODES[WEEKDAYS.index(weekday)]}"
        return f"{rule};BYMONTHDAY={place}"
    return rule


def _days(names: str) -> list[int]:
    names = names.replace("weekday", "monday to friday").replace("weekend", "saturday to sunday")
    days: list[int] = []
    for through, name in re.findall(rf"(to |through )?({any_of(WEEKDAYS)})", names):
        day = WEEKDAYS.index(name)
        count = (day - days[-1]) % 7 if through else 1
        days += [(day - back) % 7 for back in reversed(range(count))]
    return sorted(set(days))
