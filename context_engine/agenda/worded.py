"""The agenda for commands, routes and MCP tools, which give their times in words."""

from context_engine.agenda.records import Added, Item, Kind, Plan
from context_engine.agenda.store import Agenda
from context_engine.asker import Asker
from context_engine.language.en.times import read_when
from context_engine.language.period import period
from context_engine.memory.gate import RefusedError
from context_engine.memory.records import Origin


async def items(
    agenda: Agenda, asker: Asker, since: str | None, until: str | None, all: bool
) -> list[Item]:
    start, end = period(since, until, agenda.now(asker))
    return await agenda.items(asker, since=start, until=end, all=all)


async def add(
    agenda: Agenda,
    asker: Asker,
    origin: Origin,
    text: str,
    at: str | None = None,
    repeat: str | None = None,
    kind: Kind = "reminder",
) -> Item:
    timed = at is not None or repeat is not None
    when = read_when(at or "", agenda.now(asker), repeat=repeat) if timed else None
    return _saved(await agenda.add(asker, Plan(text, kind, when), origin))


async def add_to_list(agenda: Agenda, asker: Asker, origin: Origin, name: str, text: str) -> Item:
    return _saved(await agenda.add(asker, Plan(text, "item", name=name), origin))


async def move(
    agenda: Agenda, asker: Asker, origin: Origin, id: str, at: str, repeat: str | None = None
) -> Item:
    """What the words leave out, such as the time of day, stays as it was."""
    async with agenda.changing(asker, origin) as changes:
        like = (await changes.get(id)).when
        added = await changes.move(id, read_when(at, agenda.now(asker), repeat=repeat, like=like))
    return _saved(added)


def _saved(added: Added) -> Item:
    if added.item is None or added.outcome == "pending":
        raise RefusedError(added.message)
    return added.item
