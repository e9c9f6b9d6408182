"""Reading a stored item against the clock."""

from datetime import UTC, date, datetime, time, timedelta, tzinfo

from context_engine.agenda.records import Item, Kind, State
from context_engine.language.dating import speakers_zone
from context_engine.language.when import following, is_over
from context_engine.memory.extractive import DATED_LOOP_LIFE, lapsed
from context_engine.store.queries import Row

#: A reminder for a day, with no time, rings at this time of that day.
MORNING = time(9)
ON_TIME = timedelta(seconds=3)


def kind_of(row: Row) -> Kind:
    kind: Kind = row["agenda"] or row["kind"]
    return kind


def rings(kind: Kind) -> bool:
    return kind in ("timer", "reminder")


def zone_of(row: Row) -> tzinfo:
    return speakers_zone(row["timezone"], UTC)


def midnight(at: datetime) -> datetime:
    return datetime.combine(at.date(), time(), at.tzinfo)


def ring_time(due_at: datetime, all_day: bool) -> datetime:
    """When something rings, in UTC, where times compare rightly across a change of the clocks."""
    at = datetime.combine(due_at.date(), MORNING, due_at.tzinfo) if all_day else due_at
    return at.astimezone(UTC)


def occurrence_after(row: Row, after: datetime) -> datetime:
    """A repeating item's first occurrence later than `after`, in its own zone."""
    zone = zone_of(row)
    return following(row["repeat"], row["starts"].replace(tzinfo=zone), after.astimezone(zone))


def next_ring(
    row: Row, after: datetime, *, afresh: bool = False
) -> tuple[datetime, datetime | None]:
    """An item's `due_at` and `ring_at`, passing over every firing up to `after`.

    With `afresh`, a repeat's turns that were passed over before count again.
    """
    due_at, after = row["due_at"].astimezone(zone_of(row)), after.astimezone(UTC)
    if afresh:
        due_at = row["starts"].replace(tzinfo=zone_of(row))
    if ring_time(due_at, row["all_day"]) <= after:
        if not row["repeat"]:
            return due_at, None
        turn = occurrence_after(row, after - timedelta(days=2) if row["all_day"] else after)
        while ring_time(turn, row["all_day"]) <= after:
            turn = occurrence_after(row, turn)
        if is_over(row["repeat"], turn):
            return due_at, None
        due_at = turn
    return due_at, ring_time(due_at, row["all_day"])


def has_lapsed(row: Row, today: date) -> bool:
    """Whether a promise made in passing has aged out. What the user asked for never does."""
    if (kind_of(row), row["origin"], row["repeat"]) != ("loop", "extraction", None):
        return False
    if row["due_at"]:
        return bool(row["due_at"].astimezone(zone_of(row)).date() + DATED_LOOP_LIFE < today)
    return lapsed(row["text"], row["said_at"].astimezone(zone_of(row)), today)


def state_of(row: Row) -> State:
    if row["valid_to"]:
        ending: State = row["ending"] or ("cancelled" if row["superseded_by"] else "done")
        return ending
    if row["delivery"] == "missed":
        return "missed"
    return (
        "rang" if row["delivery"] == "rang" and not (row["repeat"] and row["ring_at"]) else "open"
    )


def item_of(row: Row, zone: tzinfo | None, since: datetime | None = None) -> Item:
    """The item as seen from a zone. With `since`, a repeat shows its first time from then on."""
    due_at = row["due_at"]
    if due_at and row["repeat"] and since and not row["valid_to"]:
        if row["all_day"]:
            since = datetime.combine(since.astimezone(zone).date(), time(), zone_of(row))
        if due_at < since:
            turn = occurrence_after(row, since.astimezone(UTC) - timedelta.resolution)
            due_at = due_at if is_over(row["repeat"], turn) else turn
    if due_at and row["all_day"]:  # a day is the same day everywhere
        due_at = datetime.combine(due_at.astimezone(zone_of(row)).date(), time(), zone)
    return Item(
        id=row["id"],
        kind=kind_of(row),
        text=row["text"],
        due_at=due_at and due_at.astimezone(zone),
        all_day=bool(row["all_day"]),
        repeat=row["repeat"],
        state=state_of(row),
        name=row["subject"] if row["kind"] == "item" else row["object"],
        seconds=row["seconds"],
        said_at=row["said_at"].astimezone(zone),
        rang_at=row["rang_at"] and row["rang_at"].astimezone(zone),
        moved_to=row["superseded_by"],
    )


def is_late(row: Row, now: datetime) -> bool:
    """Whether a firing that is delivered now should say when it was due."""
    return bool(now - row["rang_at"] > ON_TIME)
