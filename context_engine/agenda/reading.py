"""What is on the agenda and the lists, on the caller's connection."""

from datetime import UTC, datetime, timedelta
from itertools import groupby

from context_engine.agenda.records import Item, ListItem, NamedList
from context_engine.agenda.schedule import has_lapsed, item_of, midnight
from context_engine.asker import Asker
from context_engine.store.queries import Connection, rows, sql

#: A reminder that was heard stays in view this long. It is a loop until it is done.
RANG_SHOWN = timedelta(days=7)


async def agenda(
    connection: Connection,
    asker: Asker,
    now: datetime,
    *,
    since: datetime | None = None,
    until: datetime | None = None,
    all: bool = False,
) -> list[Item]:
    """What is open or ahead, soonest first, and then what has no date, newest first.

    `since` and `until` (not included) keep only what has a time between them.
    """
    today = midnight(now.astimezone(asker.zone))

    def is_shown(item: Item) -> bool:
        if since or until:
            if not item.due_at or (until and item.due_at.astimezone(UTC) >= until):
                return False
            if since:
                start = since.astimezone(asker.zone)
                return item.due_at.astimezone(UTC) >= (midnight(start) if item.all_day else start)
        if all or not item.due_at:
            return True
        if item.state == "rang":
            return item.due_at > now - RANG_SHOWN
        return item.kind != "event" or item.due_at >= today

    found = sql.list_agenda(connection, user_id=asker.user, scope=asker.scope, all=all)
    items = [
        item_of(row, asker.zone, since or (None if row["ring_at"] else today))
        for row in await rows(found)
        if all or since or not has_lapsed(row, today.date())
    ]
    return sorted(filter(is_shown, items), key=_order)


def _order(item: Item) -> tuple[bool, float, str]:
    assert item.said_at
    at = item.due_at.timestamp() if item.due_at else -item.said_at.timestamp()
    return item.due_at is None, at, item.id


async def lists(connection: Connection, asker: Asker) -> list[NamedList]:
    """The lists that have open items, by name."""
    found = await rows(sql.list_list_items(connection, user_id=asker.user, scope=asker.scope))
    return [
        NamedList(name=name, items=[ListItem(**row) for row in members])
        for name, members in groupby(found, lambda row: row["subject"])
    ]
