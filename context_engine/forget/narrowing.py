"""Choosing what goes from no more of a user's history than the target can reach.

What is named by its id, or holds the words, can have passed only to sessions that read it, so
those are added until the choice reaches no other.
"""

import asyncio
import json
import re
from contextlib import suppress
from pathlib import Path

from context_engine.forget.holdings import Holdings, TooWideError
from context_engine.forget.mentions import mentions
from context_engine.forget.plan import Target
from context_engine.forget.selection import Selection
from context_engine.store.database import Database
from context_engine.store.queries import sql
from context_engine.store.sealing import Seal

#: Past either of these, reading everything at once is quicker.
MAX_ROUNDS, MAX_SESSIONS = 6, 200


async def select(
    database: Database, user: str, seal: Seal, folder: Path, target: Target
) -> Selection:
    async def choose(within: frozenset[str] | None) -> Selection:
        held = await Holdings.read(database, user, seal, within)
        return await asyncio.to_thread(Selection, held, folder, target)

    if target.during or target.everything:
        return await choose(None)
    named = [*target.messages, *([target.asked] if target.asked else [])]
    within, followed = frozenset([*target.sessions, *(key[0] for key in named)]), set[str]()
    with suppress(TooWideError):
        if target.matching or target.about:
            within |= await mentions(database, user, seal, folder, target)
        for _ in range(MAX_ROUNDS):
            if len(within) > MAX_SESSIONS:
                break
            chosen = await choose(within)
            if within >= (reached := await _reached(database, user, chosen, followed)):
                return chosen
            within |= reached
    return await choose(None)


async def _reached(
    database: Database, user: str, chosen: Selection, followed: set[str]
) -> set[str]:
    """Every session that could add to the choice. Ids are `followed` only once."""
    held = chosen.held
    ids = chosen.touched | chosen.memories | chosen.notes.keys()
    ids |= {note["path"] for note in held.notes if note["id"] in chosen.notes}
    ids -= followed
    followed |= ids
    as_stored = (json.dumps(id, ensure_ascii=False)[1:-1] for id in ids)
    patterns = ['%"' + re.sub(r"[\\%_]", r"\\\g<0>", id) + "%" for id in as_stored]
    gone = chosen.records & held.messages.keys()
    seconds = list({held.messages[key]["at"].replace(microsecond=0) for key in gone})
    async with database.connection(user) as connection:
        found = sql.list_reached_sessions(
            connection, user_id=user, patterns=patterns, seconds=seconds
        )
        return chosen.touched | chosen.exposed | {row[0] async for row in found}
