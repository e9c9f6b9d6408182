"""Reading `since` and `until`, wherever a person or a model gives them."""

from contextlib import suppress
from datetime import date, datetime, time, timedelta

from context_engine.errors import SettingError
from context_engine.language.en.dates import find_dates
from transcripts.reader import YEARS


def period(
    since: str | None, until: str | None, now: datetime, *, ahead: bool = False
) -> tuple[datetime | None, datetime | None]:
    """The first instant in the period and the first one after it. Named days count in full.

    With `ahead`, a bare "Friday" or "March" is the coming one.
    """
    start = _bounds("since", since, now, ahead)[0] if since else None
    end = _bounds("until", until, now, ahead)[1] if until else None
    if start and end and start >= end:
        raise SettingError("since is later than until, so nothing could match.")
    return start, end


def _bounds(name: str, text: str, now: datetime, ahead: bool) -> tuple[datetime, datetime]:
    text = text.strip()[:100]
    with suppress(ValueError):
        instant = datetime.fromisoformat(text)
        if instant.year in YEARS and len(text) <= len("2026-03-04"):
            return _days(instant.date(), instant.date(), now)
        if instant.year in YEARS:
            instant = instant if instant.tzinfo else instant.replace(tzinfo=now.tzinfo)
            return instant, instant
    phrase = f"in {text}"  # which makes a date of a bare month or year
    for found in find_dates(phrase, now, ahead=ahead):
        if found.start <= len("in ") and found.end == len(phrase) and found.last.year in YEARS:
            return _days(found.first, found.last, now)
    raise SettingError(f"{name} should be like 2026-03-04, 2026-03-04T09:00, yesterday or March.")


def _days(first: date, last: date, now: datetime) -> tuple[datetime, datetime]:
    after = last + timedelta(1)
    return datetime.combine(first, time(), now.tzinfo), datetime.combine(after, time(), now.tzinfo)
