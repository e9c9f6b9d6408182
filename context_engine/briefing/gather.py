"""Reading all that a briefing is made from."""

import asyncio
from collections.abc import Collection
from datetime import datetime

from context_engine.asker import Asker
from context_engine.briefing import ahead, profile
from context_engine.briefing.compose import Briefing, compose, recent_talks
from context_engine.memory.store import MemoryStore


async def brief(
    memory: MemoryStore,
    asker: Asker,
    now: datetime,
    chars: int,
    without: Collection[str],
    *,
    rules: bool,
) -> Briefing:
    """A briefing of at most `chars`, apart from the sessions in `without`."""
    user, scope = asker.user, asker.scope
    async with memory.database.connection(user) as connection:
        talks, total = await recent_talks(connection, user, scope, without, asker.zone, chars)
        lines = await profile.read(connection, asker, now, without)
        agenda = await ahead.sections(connection, asker, now)
    standing = await memory.standing(user, scope, talks, now, rules=rules)
    return await asyncio.to_thread(
        compose,
        talks,
        total,
        standing,
        profile=lines,
        agenda=agenda,
        now=now,
        max_chars=chars,
        name=memory.settings.name,
    )
