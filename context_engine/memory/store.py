"""`engine.memory`: curated memory, and the views of it that calls and briefings take."""

from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

from context_engine.asker import Asker
from context_engine.memory import sections
from context_engine.memory.base import Memories
from context_engine.memory.call import Call
from context_engine.memory.sections import RecentSession, Section


class MemoryStore(Memories):
    """Curated memory, for calls as well as commands, the API and other programs."""

    def for_call(
        self,
        user: str | Asker,
        session: str | None = None,
        scope: str | None = None,
        incognito: bool = False,
        *,
        zone: ZoneInfo | None = None,
    ) -> Call:
        """One call's view of memory. Open it before use."""
        if not isinstance(user, Asker):
            user = Asker(user, self.settings.zone(), language=self.settings.language)
        asker = replace(
            user,
            scope=scope or user.scope,
            zone=zone or user.zone,
            session=session or user.session,
            actor=None if incognito else "call",
        )
        return Call(self, asker, incognito)

    async def standing(
        self,
        user: str,
        scope: str | None,
        talks: list[RecentSession],
        now: datetime,
        *,
        rules: bool,
    ) -> list[Section]:
        """A briefing's sections of curated memory. What no longer holds is marked in `talks`."""
        async with self.database.connection(user) as connection:
            files = await self.notes.read(connection, user, scope)
            await sections.mark_talks(connection, user, scope, talks)
            return await sections.standing(connection, user, scope, files, talks, now, rules=rules)
