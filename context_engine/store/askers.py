"""Settles who is asking, and in which time zone and language."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from zoneinfo import ZoneInfo

from context_engine.asker import Asker, checked
from context_engine.errors import MemoryUnavailableError
from context_engine.settings import EngineSettings
from context_engine.store.database import Database
from context_engine.store.queries import sql

LOOK_UP_SECONDS = 1.0


async def find_asker(
    settings: EngineSettings,
    database: Database,
    user: str | Asker,
    scope: str | None = None,
    zone: ZoneInfo | None = None,
) -> Asker:
    """The asker for a name or another asker, with `scope` and `zone` where they are given."""
    if isinstance(user, Asker):
        return replace(user, scope=scope or user.scope, zone=zone or user.zone)
    own: Mapping[str, str | None] = {}
    known = None
    with suppress(MemoryUnavailableError, TimeoutError):
        async with asyncio.timeout(LOOK_UP_SECONDS), database.connection(checked(user)) as link:
            own = await sql.find_preferences(link, user_id=user) or {}
            if not (zone or settings.timezone):
                known = own.get("timezone") or await sql.find_last_zone(link, user_id=user)
    return Asker(
        user,
        zone or settings.zone(known),
        scope or None,
        own.get("language") or settings.language,
        zone_assumed=not zone,
        voice=own.get("voice"),
    )
