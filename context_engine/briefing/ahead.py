"""The briefing's sections of the agenda and the lists."""

from datetime import datetime

from context_engine.agenda import reading
from context_engine.agenda.records import Item
from context_engine.asker import Asker
from context_engine.language.dating import dated, day, speakers_zone
from context_engine.language.terms import is_english
from context_engine.language.text import clip
from context_engine.memory.extractive import lapsed
from context_engine.memory.sections import Section, SectionItem
from context_engine.recall.saved import when
from context_engine.store.queries import Connection, Row, sql

AHEAD, TO_DO, LISTS = "On the agenda:", "Still to do:", "Lists:"
LINE_CHARS = 240


async def sections(connection: Connection, asker: Asker, now: datetime) -> list[Section]:
    """What has a date, soonest first; what has none, with reminders first; and the lists."""
    items = [item for item in await reading.agenda(connection, asker, now) if item.kind != "timer"]
    found = sql.list_item_origins(connection, user=asker.user, ids=[item.id for item in items])
    origins = {row["id"]: row async for row in found}
    ahead, to_do = [], []
    # What is overdue must not crowd out what is ahead.
    for item in sorted(items, key=lambda i: bool(i.due_at and i.due_at.date() < now.date())):
        if not (origin := origins.get(item.id)):
            continue
        assert item.said_at
        said = item.said_at.astimezone(speakers_zone(origin["timezone"], asker.zone))
        text, today = clip(item.text, LINE_CHARS), now.astimezone(said.tzinfo).date()
        if origin["in_passing"] and lapsed(item.text, item.due_at or said, today):
            continue
        if item.due_at:
            line = f"- {when(item.due_at, item.all_day)}{_remarks(item, origin, now)}: {text}"
            ahead.append(SectionItem(item.id, line))
        else:
            text = dated(text, said, today) if is_english(asker.language) else text
            line = f"- Since {day(said)}: {text}"
            to_do.append((origin["in_passing"], SectionItem(item.id, line)))
    lists = [
        SectionItem(
            one.items[0].id,
            f"- {one.name}: {', '.join(item.text for item in one.items)}",
            f"- {one.name}: {len(one.items)} open",
            others=[item.id for item in one.items[1:]],
        )
        for one in await reading.lists(connection, asker)
    ]
    asked_first = [item for _, item in sorted(to_do, key=lambda pair: pair[0])]
    return [Section(AHEAD, ahead), Section(TO_DO, asked_first), Section(LISTS, lists)]


def _remarks(item: Item, origin: Row, now: datetime) -> str:
    assert item.due_at
    remarks = {
        "a reminder": item.kind == "reminder",
        "it repeats": item.repeat,
        "moved to this date": origin["moved"],
        "it has rung": item.state == "rang",
        "overdue": item.state != "rang" and item.due_at.date() < now.date(),
    }
    shown = ", ".join(remark for remark, holds in remarks.items() if holds)
    return f" ({shown})" if shown else ""
