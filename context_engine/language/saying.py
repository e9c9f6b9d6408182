"""Saying a time, a length of time or a repeat back, in each language that has a times.toml."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime, time
from typing import Any

from num2words import num2words

from context_engine.language.catalogue import data
from context_engine.language.when import DAY_CODES, ELAPSED, When, end_of, endless, rule_parts

_SIZES = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}


def time_words(language: str) -> dict[str, Any]:
    """A language's words for time. One that has none gets the English ones."""
    return data(language, "times") or data("en", "times")


def _say(key: str, language: str, **values: object) -> str:
    return str(time_words(language)[key]).format(**values)


def say_list(items: Sequence[str], language: str = "en") -> str:
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} {_say('and', language)} {items[-1]}"


def say_duration(secs: float, language: str = "en", *, before_noun: bool = False) -> str:
    words, left, parts = time_words(language), max(1, round(secs)), []
    forms = (before_noun and words.get("lengths_before_noun")) or words["lengths"]
    for unit, size in _SIZES.items():
        count, left = divmod(left, size)
        if count:
            parts.append(forms[unit][count > 1].format(n=count))
    return say_list(parts, language)


def say_clock(at: time | datetime, language: str = "en") -> str:
    key = "clock" if at.minute else "clock_on_the_hour"
    half = "AM" if at.hour < 12 else "PM"
    return _say(key, language, h=at.hour, h12=at.hour % 12 or 12, m=at.minute, half=half)


def say_date(day: date, language: str = "en", *, year: bool = False) -> str:
    words = time_words(language)
    said = f"{words['weekdays'][day.weekday()]}, {_day_of_month(day, language)}"
    return _say("with_year", language, date=said, year=day.year) if year else said


def _day_of_month(day: date, language: str) -> str:
    return _say("date", language, day=day.day, month=time_words(language)["months"][day.month - 1])


def say_day(day: date, today: date, language: str = "en") -> str:
    """Such as "tomorrow" or "on Monday, 4 January"."""
    ahead = (day - today).days
    if near := {-1: "yesterday", 0: "today", 1: "tomorrow"}.get(ahead):
        return _say(near, language)
    return _say("on", language, date=say_date(day, language, year=abs(ahead) > 300))


def say_repeat(repeat: str, language: str = "en") -> str:
    words, parts = time_words(language), rule_parts(repeat)
    interval, codes = int(parts["INTERVAL"]), parts.get("BYDAY", "")
    every: str = words["every"][parts["FREQ"]][interval > 1].format(n=interval)
    if interval == 1 and codes in words["every"]:
        return str(words["every"][codes])
    names = [words["weekdays"][DAY_CODES.index(code[-2:])] for code in codes.split(",") if code]
    if parts["FREQ"] == "WEEKLY" and names:
        key = "on_weekdays" if interval > 1 else "each_weekday"
        return _say(key, language, every=every, days=say_list(names, language))
    if place := int(parts.get("BYMONTHDAY") or codes[:-2] or 0):
        nth = words["last"] if place < 0 else num2words(place, lang=words["code"], to="ordinal")
        day = names[0] if names else words["day"]
        return _say("in_month", language, every=every, nth=nth, day=day)
    return every


def say_when(when: When, now: datetime, language: str = "en") -> str:
    """Such as "tomorrow at 9 AM" or "every weekday at 7 AM"."""
    if when.repeat and (end := end_of(when.repeat)):
        repeat = say_when(replace(when, repeat=endless(when.repeat)), now, language)
        end = end.astimezone(now.tzinfo)
        last = say_date(end, language, year=(end - now).days > 300)
        if end.date() == now.date() and rule_parts(when.repeat)["FREQ"] in ELAPSED:
            last = say_clock(end, language)
        return _say("until", language, repeat=repeat, last=last)
    at = when.at.astimezone(now.tzinfo)
    day = say_day(at.date(), now.date(), language)
    key = "at_one" if at.hour == 1 else "at"
    clock = "" if when.all_day else " " + _say(key, language, clock=say_clock(at, language))
    if not when.repeat:
        return day + clock
    parts, every = rule_parts(when.repeat), say_repeat(when.repeat, language)
    if parts["FREQ"] in ELAPSED:
        return _say("starting", language, repeat=every, day=day + clock)
    if parts["FREQ"] == "YEARLY":
        every += " " + _say("on", language, date=_day_of_month(at, language))
    if parts["INTERVAL"] == "1":
        return every + clock
    return _say("starting", language, repeat=every + clock, day=day)
