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
_NAMES = rf"(?P<names>{_NAME}s?(?:(?:,? and |, | or | to | through | ){_NAME}s?){{0,6}})"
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
_BUT = r"(?:except|but not|but|not|apart from|other than|excluding|skipping)(?: for)?(?: on)?"
_EXCEPT = re.compile(rf"\b{_BUT} (?:the |at )?{_NAMES}\b")
_COUNT = rf"(?:\d{{1,3}}|{BELOW_100}|a couple of|an?)"
_SPAN = r"(?:day|week|fortnight|month|year)"
_END = re.compile(
    rf"\b(?:for|over) (?P<next>the next )?(?:(?P<count>{_COUNT}) )?"
    rf"(?P<unit>minute|hour|{_SPAN})s?\b"
    rf"|\b(?:for )?(?P<times>{_COUNT}) times\b(?! (?:an?|per|every)\b)"
    r"|\b(?:until|till|til|through|ending(?: on)?) (?P<last>.+?)(?= at | starting | every |$)"
)
#: Such as "twice a day", which needs its times to be named.
SEVERAL_A_DAY = re.compile(rf"\b(?:twice|{_COUNT} times) (?:(?:a|per|each|every) day|daily)\b")
_OFTEN = re.compile(
    rf"\b(?:(?:every|each) (?:\w+ ){{0,2}}"
    rf"(?:(?:minute|hour|morning|afternoon|evening|night|{_SPAN})s?"
    rf"|{_NAME})|(?:once|twice|\w+ times) (?:(?:an?|per) (?:hour|night|{_SPAN})|daily|weekly)"
    rf"|(?:on )?{_NAME}s(?=$| (?:and|at|except|but)\b)|for the next (?:\w+ ){{0,3}}{_SPAN}s"
    r"|(?:everyday|daily|nightly|hourly|weekly|monthly|yearly)(?=$| (?:at|for|until|except)\b))\b"
)
_LIMIT = re.compile(
    rf"\b(?:{_BUT} (?:the )?{_NAME}|except\b|for (?:the rest of the|{_COUNT}|a few) {_SPAN}s?\b"
    rf"|(?:until|till) (?:{_NAME}|tomorrow|next|the end|the \d|\d|\w+ \d))"
)


def schedule_at(text: str, *, repeats: bool) -> int | None:
    """Where a task's words begin to say how often, or, if it `repeats`, for how long."""
    patterns = (_OFTEN, _LIMIT) if repeats else (_OFTEN,)
    found = (pattern.search(text.lower()) for pattern in patterns)
    return min((match.start() for match in found if match), default=None)


def split_end(phrase: str) -> tuple[dict[str, str], str]:
    """What ends a repeat (a `count` of a `unit`, some `times`, or a `last` day), and the rest."""
    if not (match := _END.search(phrase)):
        return {}, phrase
    parts = {name: words for name, words in match.groupdict().items() if words}
    return parts, f"{phrase[: match.start()]} {phrase[match.end() :]}"


def split_repeat(phrase: str) -> tuple[str | None, str]:
    """The rule that a lower-case phrase holds, if any, and the rest of the phrase."""
    reworded = phrase
    for said, words in _REWORDED.items():
        reworded = re.sub(said, words, reworded)
    if but := _EXCEPT.search(reworded):
        reworded = f"{reworded[: but.start()]} {reworded[but.end() :]}"
    for pattern in _PATTERNS:
        if match := pattern.search(reworded):
            rule = _without(_rule(match), _days(but["names"])) if but else _rule(match)
            if is_rule(rule):
                return rule, f"{reworded[: match.start()]} {reworded[match.end() :]}"
    return None, phrase


def _without(rule: str, days: list[int]) -> str:
    """A daily or weekly rule less some days. Any other comes out as no rule."""
    if rule == "FREQ=DAILY":
        rule = f"FREQ=WEEKLY;BYDAY={','.join(DAY_CODES)}"
    start, _, codes = rule.partition(";BYDAY=")
    kept = [
        code for day, code in enumerate(DAY_CODES) if code in codes.split(",") and day not in days
    ]
    return f"{start};BYDAY={','.join(kept)}"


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
