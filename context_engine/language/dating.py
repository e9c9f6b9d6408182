"""Writing dates out, so that "tomorrow" still means the right day a month later."""

import re
from contextlib import suppress
from datetime import date, datetime
from typing import TypeVar
from zoneinfo import ZoneInfo

from context_engine.language.en.dates import find_dates
from context_engine.settings import zone

T = TypeVar("T")

_YEAR = re.compile(r"\d{4}")


def speakers_zone(name: str | None, fallback: T) -> ZoneInfo | T:
    """The zone that a session's header names, if it names one that exists."""
    with suppress(ValueError):
        return zone(name) if name else fallback
    return fallback


def day(when: date) -> str:
    return f"{when.day} {when:%B %Y}"


def _days(first: date, last: date) -> str:
    if first == last:
        return day(first)
    same_month = (first.year, first.month) == (last.year, last.month)
    return f"{first.day if same_month else day(first)} to {day(last)}"


def dated(text: str, said_at: datetime, today: date | None = None) -> str:
    """The text with each relative date spelt out in brackets, as meant when it was said.

    With `today`, what lay ahead then and is over now is marked as past.
    """
    for found in reversed(find_dates(text, said_at, ahead=True)):
        # On a Wednesday, a bare "Wednesday" may as well be next week's.
        if text[found.start : found.end].casefold() == f"{said_at:%A}".casefold():
            continue
        notes = [] if _YEAR.search(text, found.start, found.end) else [_days(*found[2:])]
        if today and said_at.date() <= found.last < today:
            notes.append("now past")
        if notes:
            text = f"{text[: found.end]} [{', '.join(notes)}]{text[found.end :]}"
    return text


def ago(then: date, today: date) -> str:
    days = (today - then).days
    if days < 2:
        return {0: "today", 1: "yesterday"}.get(days, "dated ahead of today")
    for unit, size in (("years", 365), ("months", 30), ("weeks", 7)):
        if days >= 2 * size:
            return f"{days // size} {unit} ago"
    return f"{days} days ago"
