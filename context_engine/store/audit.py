"""Who read and wrote memory. An entry holds ids and fixed words, and never content."""

import asyncio
import logging
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from pydantic import BaseModel

from context_engine.asker import Asker, name_of
from context_engine.errors import AnnieError
from context_engine.retry import describe
from context_engine.store.database import Database
from context_engine.store.queries import EVERYONE, Connection, sql

log = logging.getLogger(__name__)

FLUSH_SECONDS = 0.5
CLOSE_SECONDS = 3.0
MAX_WAITING = 10_000


class Entry(BaseModel):
    """A line of the audit log."""

    at: datetime
    actor: str
    action: str
    outcome: str
    reason: str | None = None
    session: str | None = None
    ids: list[str] = []


async def record(
    connection: Connection,
    user: str,
    actor: str,
    action: str,
    outcome: str,
    *,
    ids: Iterable[str | None] = (),
    reason: str | None = None,
    session: str | None = None,
) -> None:
    """Log a change, in the transaction that makes it."""
    entry = Entry(
        at=datetime.now(UTC),
        actor=actor,
        action=action,
        outcome=outcome,
        reason=reason,
        session=session,
        ids=list(filter(None, ids)),
    )
    await _insert(connection, [(user, entry)])


async def _insert(connection: Connection, entries: Sequence[tuple[str, Entry]]) -> None:
    batch = [entry.model_dump(mode="json") | {"user_id": user} for user, entry in entries]
    await sql.add_audit(connection, entries=batch)


class Audit:
    """Logs reads in batches, so that no reader waits for it."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiting: deque[tuple[str, Entry]] = deque(maxlen=MAX_WAITING)
        self._flushing = asyncio.Lock()
        self._task: asyncio.Task[None] | None = None

    def later(
        self,
        user: str | Asker,
        action: str,
        ids: Iterable[str] = (),
        outcome: str = "read",
        reason: str | None = None,
    ) -> None:
        """Log a read, or a refusal that changed nothing, soon."""
        actor, session = (user.actor, user.session) if isinstance(user, Asker) else ("engine", None)
        if not actor:
            return
        entry = Entry(
            at=datetime.now(UTC),
            actor=actor,
            session=session,
            action=action,
            outcome=outcome,
            reason=reason,
            ids=list(ids),
        )
        self._waiting.append((name_of(user), entry))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._keep_flushing())

    async def flush(self) -> None:
        async with self._flushing:
            if batch := list(self._waiting):
                async with self._database.connection(EVERYONE) as connection:
                    await _insert(connection, batch)
                    for entry in batch:  # the oldest may have been pushed out meanwhile
                        if self._waiting and self._waiting[0] is entry:
                            self._waiting.popleft()

    async def entries(
        self, user: str, *, since: datetime | None = None, limit: int = 100, offset: int = 0
    ) -> list[Entry]:
        """The user's log, newest first."""
        await self.flush()
        async with self._database.connection(user) as connection:
            found = sql.list_audit(
                connection, user_id=user, since=since, limit=limit, offset=offset
            )
            return [Entry(**row) async for row in found]

    async def expire(self, days: int) -> None:
        """Drop everyone's entries that are older than this. Nothing else may delete one."""
        async with self._database.transaction(EVERYONE) as connection:
            # Under Citus the trigger runs on workers, which see the setting only if it is sent on.
            await connection.execute("SET LOCAL citus.propagate_set_commands = 'local'")
            await connection.execute("SET LOCAL annie.expiring_audit = 'on'")
            await sql.expire_audit(connection, age=timedelta(days))

    async def close(self) -> None:
        try:
            await asyncio.wait_for(self.flush(), CLOSE_SECONDS)
        except (AnnieError, TimeoutError):
            log.warning("%d reads could not be put in the audit log.", len(self._waiting))
        finally:
            if self._task:
                self._task.cancel()
                with suppress(asyncio.CancelledError):
                    await self._task

    async def _keep_flushing(self) -> None:
        wait = FLUSH_SECONDS
        while self._waiting:
            await asyncio.sleep(wait)
            try:
                await self.flush()
                wait = FLUSH_SECONDS
            except Exception as error:
                log.debug("The audit log has to wait: %s", describe(error))
                wait = min(2 * wait, 30)
