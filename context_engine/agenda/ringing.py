"""Firing what falls due, and sending it outside if no call takes it.

Every step is a commit to the item's row, and is found again from the row. So any engine can take
over after a crash, which at worst repeats the one delivery that was under way.
"""

import asyncio
import logging
from datetime import timedelta

from context_engine.agenda import notify, schedule
from context_engine.agenda.announcing import announcement
from context_engine.agenda.listening import firing
from context_engine.agenda.store import Agenda
from context_engine.errors import SettingError
from context_engine.store import audit
from context_engine.store.queries import EVERYONE, Row, rows, sql
from context_engine.store.sealing import Seal

log = logging.getLogger(__name__)

#: A firing is queued this far ahead. Until then, only its row and the clock decide.
AHEAD = timedelta(seconds=2)
#: A call that has not said it by then is passed over.
CALL_HAS = timedelta(seconds=60)
SENDS_A_USER = 16


class Ringer:
    """The two kinds of job, each as the keys that are due and the work on one key."""

    def __init__(self, agenda: Agenda) -> None:
        self._agenda, self._database, self._settings = agenda, agenda.database, agenda.settings
        self._warm = False

    async def rings_due(self) -> dict[str, timedelta]:
        now = self._agenda.clock()
        async with self._database.connection(EVERYONE) as connection:
            found = sql.list_next_rings(connection, soon=now + AHEAD, stale=now - CALL_HAS)
            return {
                f"{user}/{at.timestamp()}": max(at - now, timedelta()) async for user, at in found
            }

    async def ring(self, key: str) -> None:
        """Fire all that is due for a user: to their calls, or with none, outside."""
        user = key.partition("/")[0]
        async with self._database.transaction(user) as connection:
            now = self._agenda.clock()
            # The rows are locked, not the user, whom a long import or erasure may hold.
            for row in await rows(sql.list_to_ring(connection, user_id=user, now=now)):
                due_at, ring_at = schedule.next_ring(row, now)
                times = {"due_at": due_at, "ring_at": ring_at, "rang_at": row["ring_at"]}
                await sql.schedule_item(
                    connection, user_id=user, id=row["id"], delivery="due", now=now, **times
                )
            unheard = sql.send_unheard(connection, user_id=user, now=now, stale=now - CALL_HAS)
            for id in ["", *(row["id"] for row in await rows(unheard))]:
                await sql.announce_ring(connection, user_id=user, id=id)

    async def sends_due(self) -> dict[str, timedelta]:
        async with self._database.connection(EVERYONE) as connection:
            found = sql.list_to_send(connection, each=SENDS_A_USER)
            return {f"{user}/{id}/{at.timestamp()}": timedelta() async for user, id, at in found}

    async def send(self, key: str) -> None:
        """Try the user's addresses. If neither they nor a stream got it, it is missed."""
        user, id, _ = key.split("/")
        async with self._database.connection(user) as connection:
            row = await sql.find_to_send(connection, user_id=user, id=id)
        if not row:
            return
        sent = await notify.send(self._settings, self._addresses(row), self._words(row))
        async with self._database.transaction(user) as connection:
            now = self._agenda.clock()
            if not sent and await sql.miss_ring(connection, now=now, **firing(row)):
                await audit.record(connection, user, "engine", "ring", "missed", ids=[id])
                await sql.announce_ring(connection, user_id=user, id="")
            elif sent or await sql.show_ring(connection, **firing(row)):
                await sql.finish_ring(connection, now=now, **firing(row))
            if sent:
                await audit.record(connection, user, "notify", "ring", "rang", ids=[id])

    async def warm(self) -> None:
        """Load Apprise if anyone has an address, so that the first delivery need not wait."""
        if self._warm:
            return
        async with self._database.connection(EVERYONE) as connection:
            wanted = self._settings.notify_url or await sql.anyone_has_addresses(connection)
        if wanted:
            await asyncio.to_thread(notify.load)
            self._warm = True

    def _addresses(self, row: Row) -> list[str]:
        given = self._settings.notify_url if row["user_id"] == "default" else None
        addresses = [given.get_secret_value()] if given else []
        try:
            return addresses + (Seal(self._settings).open(row["notify"]) or "").splitlines()
        except SettingError:
            log.warning("%s's addresses need the right ANNIE_ENCRYPTION_KEY.", row["user_id"])
            return addresses

    def _words(self, row: Row) -> str:
        now, language = self._agenda.clock(), row["language"] or self._settings.language
        due_at = row["rang_at"].astimezone(schedule.zone_of(row))
        missed = due_at if schedule.is_late(row, now) else None
        return announcement(language, schedule.kind_of(row), row["text"], missed, now)
