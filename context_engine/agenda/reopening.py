"""Undoing the ending of any memory, whether or not it is on the agenda."""

from contextlib import suppress

from context_engine.agenda.store import Agenda
from context_engine.asker import Asker
from context_engine.errors import NotFoundError
from context_engine.memory.base import Memories
from context_engine.memory.records import Memory, Origin
from context_engine.store.queries import sql


async def reopen(memory: Memories, agenda: Agenda, asker: Asker, id: str, origin: Origin) -> Memory:
    """The memory, in force again. It counts as said now, so that no earlier talk can end it."""
    with suppress(NotFoundError):
        async with agenda.changing(asker, origin) as changes:
            await changes.reopen(id)
            said = {"user_id": asker.user, "id": id, "at": changes.now, "terms": []}
            await sql.repeat_memory(changes.connection, **said)
    return await memory.reopen(asker, id, origin)
