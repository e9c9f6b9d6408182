"""When something is due, and when it is due again."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

from dateutil.rrule import rrulestr

from context_engine.errors import SettingError

#: A rule's names for the weekdays, from Monday.
DAY_CODES = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")
#: Rules that count elapsed time. The others keep to the wall clock.
ELAPSED = {"MINUTELY": timedelta(minutes=1), "HOURLY": timedelta(hours=1)}

_CODE = "|".join(DAY_CODES)
_RULE = re.compile(
    r"FREQ=(?:(?:MINUTELY|HOURLY|DAILY)(?:;INTERVAL=[1-9][0-9]{0,2})?"
    r"|YEARLY(?:;INTERVAL=[1-9][0-9]?)?"
    rf"|WEEKLY(?:;INTERVAL=[1-9][0-9]?)?(?:;BYDAY=(?:{_CODE})(?:,(?:{_CODE})){{0,6}})?"
    rf"|MONTHLY(?:;INTERVAL=[1-9][0-9]?)?(?:;BYDAY=(?:-1|[1-4])(?:{_CODE})"
    r"|;BYMONTHDAY=(?:-1|[1-9]|[12][0-9]|30))?)"
    r"(?:;UNTIL=[0-9]{8}T[0-9]{6}Z)?"
)

Why = Literal["unreadable", "past", "vague"]
_REASONS = {
    "unreadable": "is no time that I can read",
    "past": "has passed",
    "vague": "names no one day",
}


@dataclass(frozen=True)
class When:
    at: datetime
    """The first time, in the user's zone. It is midnight if `all_day`."""
    all_day: bool = False
    repeat: str | None = None
    """An RFC 5545 rule with no time of day, such as FREQ=WEEKLY;INTERVAL=2;BYDAY=MO."""


class UnclearTime(SettingError):
    """The words give no one time that lies ahead."""

    def __init__(self, words: str, why: Why) -> None:
        super().__init__(
            f"“{words[:80]}” {_REASONS[why]}. Try 2027-03-04T09:00, “tomorrow at 9 am”, "
            "“in 20 minutes” or “every weekday at seven”."
        )
        self.why = why


def is_rule(text: str) -> bool:
    """Whether the text is a rule of the kinds that can be said."""
    try:
        end_of(text)
    except ValueError:
        return False
    return bool(_RULE.fullmatch(text))


def endless(repeat: str) -> str:
    return repeat.partition(";UNTIL=")[0]


def ending(repeat: str, end: datetime | None) -> str:
    """The rule with this as its last moment."""
    return endless(repeat) + (f";UNTIL={end.astimezone(UTC):%Y%m%dT%H%M%SZ}" if end else "")


def end_of(repeat: str | None) -> datetime | None:
    until = (repeat or "").partition(";UNTIL=")[2]
    return datetime.fromisoformat(until) if until else None


def is_over(repeat: str | None, at: datetime) -> bool:
    """Whether a rule has ended before this time."""
    return bool((end := end_of(repeat)) and at.replace(microsecond=0) > end)


def rule_parts(repeat: str) -> dict[str, str]:
    if not is_rule(repeat):
        raise SettingError(f"“{repeat[:80]}” is no repeat like FREQ=WEEKLY;INTERVAL=2;BYDAY=MO.")
    return {"INTERVAL": "1"} | dict(part.split("=") for part in repeat.split(";"))


def later(start: datetime, by: timedelta) -> datetime:
    """The time once `by` has elapsed, whatever the clocks do meanwhile."""
    return (start.astimezone(UTC) + by).astimezone(start.tzinfo)


def following(repeat: str, first: datetime, after: datetime) -> datetime:
    """The earliest occurrence later than `after`, of a rule that starts at `first`.

    A time that the clocks skip comes an hour later, and one that they repeat comes once.
    The rule may be over by then: see `is_over`.
    """
    parts = rule_parts(repeat)
    if parts["FREQ"] in ELAPSED:
        step = ELAPSED[parts["FREQ"]] * int(parts["INTERVAL"])
        return later(first, step * max(0, (after.astimezone(UTC) - first) // step + 1))
    since = after.astimezone(first.tzinfo).replace(tzinfo=None) - timedelta(1)
    walls = rrulestr(endless(repeat), dtstart=first.replace(tzinfo=None, fold=0)).xafter(since)
    times = (later(wall.replace(tzinfo=first.tzinfo), timedelta()) for wall in walls)
    for time in times:
        if time.timestamp() > after.timestamp():
            return time
    raise SettingError(f"The repeat {repeat} never comes round from {first:%Y-%m-%d}.")
