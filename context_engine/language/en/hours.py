"""Times of day as people say them, and as recognisers write them."""

import re
from datetime import time
from typing import NamedTuple

from context_engine.language.en.numerals import BELOW_100, number

#: The hour that stands for a part of the day when no other is given.
PARTS_OF_DAY = {"morning": 9, "lunchtime": 12, "afternoon": 15, "evening": 18, "night": 20}
PART_OF_DAY = re.compile(rf"(?:\b|(?<=\bto))({'|'.join(PARTS_OF_DAY)})\b", re.IGNORECASE)

_NOON = r"(?:(?:12|twelve) )?(?:noon|midday|midnight)"
_HOUR = rf"(?P<hour>{_NOON}|\d\d?|{BELOW_100})"
_HALF = r"(?: ?(?P<half>[ap])(?:\. ?| )?m\b\.?)?"
_FORMS = [
    re.compile(rf"\b(?:{form})(?: ?(?P<oclock>o'? ?clock))?{_HALF}(?!\w|[:.]\d)", re.IGNORECASE)
    for form in (
        rf"(?:a )?(?P<by>half|quarter|\d\d?|{BELOW_100})(?: minutes?)?[ -]"
        rf"(?P<way>past|after|to|till|til|before|of)[ -]{_HOUR}",
        rf"(?P<by>half) {_HOUR}",
        r"(?P<hour>\d\d?)(?:[:.h -]|)(?P<minute>\d\d)(?::00)?",
        rf"{_HOUR}[ -](?P<minute>(?:oh?|zero)[ -](?:{BELOW_100})"
        rf"|(?=\w+(?:ty|teen)|ten|eleven|twelve)(?:{BELOW_100}))",
        _HOUR,
    )
]


class Clock(NamedTuple):
    """A time of day. Unless it is `sure`, it may as well be twelve hours later."""

    minutes: int
    sure: bool
    plain: bool
    """Whether the words can only be a time, as "5 pm" can and "five" cannot."""

    def readings(self, part_of_day: str | None) -> list[int]:
        """The minutes after midnight that it can mean. A night's small hours run past 24:00."""
        small = self.minutes % 720
        if part_of_day == "night" and small < 300 and not (self.sure and self.minutes >= 780):
            return [1440 + small]
        if self.sure:
            return [self.minutes]
        if part_of_day == "lunchtime":
            return [small if small >= 600 else small + 720]
        if part_of_day:
            return [small if part_of_day == "morning" else small + 720]
        return [small, small + 720] if small >= 420 else [small + 720, small]


def as_time(minutes: int) -> time:
    return time(*divmod(minutes % 1440, 60))


def clock_at(text: str, start: int = 0) -> tuple[Clock, int] | None:
    """The time of day that begins at `start`, and where it ends."""
    for form in _FORMS:
        if (match := form.match(text, start)) and (clock := _clock(match)):
            return clock, match.end()
    return None


def _clock(match: re.Match[str]) -> Clock | None:
    parts = {name: words.lower() for name, words in match.groupdict().items() if words}
    said, half = parts["hour"], parts.get("half")
    named = said.endswith(("noon", "midday", "midnight"))
    hour = (24 if said.endswith("night") else 12) if named else number(said)
    minute = number(re.sub(r"^(?:oh?|zero)\W", "", parts.get("minute", "0")))
    by = {"half": 30, "quarter": 15}.get(parts.get("by", "")) or number(parts.get("by", "0"))
    if hour > 24 or max(minute, by) > 59 or (half == "a" and hour > 12):
        return None
    if half and hour <= 12:
        hour = hour % 12 + (12 if half == "p" else 0)
    minute += by if parts.get("way", "past") in ("past", "after") else -by
    sure = bool(half) or named or hour > 12 or said.startswith("0")
    worded = parts.get("by") in ("half", "quarter") or parts.get("way") == "past"
    plain = bool(half) or named or worded or "oclock" in parts or ":" in match[0]
    minutes = 60 * hour + minute
    return Clock(minutes % 1440 if minutes < 0 else minutes, sure, plain)
