"""Hearing what falls due, in any process on any host.

A notification only wakes a listener, which then reads the rows. So none is missed for good while
a connection is down.
"""

import asyncio
import logging
import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from context_engine.agenda.records import Kind
from context_engine.agenda.schedule import is_late, kind_of
from context_engine.asker import Asker
from context_engine.errors import MemoryUnavailableError
from context_engine.retry import Backoff, every
from context_engine.store import audit
from context_engine.store.database import Database
from context_engine.store.queries import Connection, Row, rows, sql

log = logging.getLogger(__name__)

CHANNEL = "annie_rings"
PING_SECONDS = 5.0
#: The longest that a call waits for the database, to take or acknowledge a ring.
WAIT_SECONDS = 2.0
#: A stream that comes back this soon after something was missed still gets it.
RECONNECTING = timedelta(seconds=60)
REMEMBERED = 10_000


@dataclass(frozen=True)
class Ring:
    """One firing of a timer or reminder. Call `ack` once the user has had it."""

    id: str
    kind: Kind
    text: str
    due_at: datetime
    name: str | None
    seconds: float | None
    late: bool
    #: Whether it has rung before, and nobody got it.
    missed: bool
    ack: Callable[[], Awaitable[None]] = field(repr=False, compare=False)

    def event(self) -> dict[str, Any]:
        return {"type": "due", "id": self.id, "kind": self.kind, "text": self.text}


class Listener(ABC):
    """`async for` gives each ring once. An outage delays them, and raises nothing."""

    def __init__(self, listeners: "Listeners", asker: Asker) -> None:
        self.asker, self._database, self._clock = asker, listeners.database, listeners.clock
        #: Set while notifications reach it.
        self.joined = asyncio.Event()
        self._woken = asyncio.Event()
        #: The firings that it has given out, each with whether it was acknowledged.
        self._given: dict[tuple[str, datetime], bool] = {}

    def wake(self, id: str = "") -> None:
        self._woken.set()

    async def __aiter__(self) -> AsyncIterator[Ring]:
        backoff = Backoff("Listening for reminders")
        while True:
            await self._woken.wait()
            found = []
            async with backoff:
                found = await self._take()
            for ring in found:
                yield ring

    async def waiting(self) -> list[Ring]:
        """The rings that are there already."""
        with suppress(MemoryUnavailableError, TimeoutError):
            async with asyncio.timeout(WAIT_SECONDS):
                return await self._take()
        return []

    async def _take(self) -> list[Ring]:
        await self.joined.wait()
        self._woken.clear()
        try:
            async with self._database.connection(self.asker.user) as connection:
                found = await self._read(connection)
                for row in found:
                    if self._given.get((row["id"], row["rang_at"])):  # an outage lost the word
                        await self._record(connection, row)
        except BaseException:
            self._woken.set()
            raise
        fresh = [row for row in found if (row["id"], row["rang_at"]) not in self._given]
        for key in list(self._given)[:-REMEMBERED]:
            del self._given[key]
        self._given |= {(row["id"], row["rang_at"]): False for row in fresh}
        return [self._ring(row) for row in sorted(fresh, key=lambda row: row["rang_at"])]

    def _ring(self, row: Row) -> Ring:
        return Ring(
            id=row["id"],
            kind=kind_of(row),
            text=row["text"],
            due_at=row["rang_at"].astimezone(self.asker.zone),
            name=row["object"],
            seconds=row["seconds"],
            late=is_late(row, self._clock()),
            missed=row["delivery"] == "missed",
            ack=partial(self._ack, row),
        )

    async def _ack(self, row: Row) -> None:
        self._given[row["id"], row["rang_at"]] = True
        user, actor, session = self.asker.user, self.asker.actor or "call", self.asker.session
        try:
            async with asyncio.timeout(WAIT_SECONDS), self._database.transaction(user) as link:
                await self._record(link, row)
                await audit.record(
                    link, user, actor, "ring", "rang", ids=[row["id"]], session=session
                )
        except (MemoryUnavailableError, TimeoutError):
            log.warning("%s was delivered, but that could not be stored. It may repeat.", row["id"])
            self.wake()

    async def _record(self, connection: Connection, row: Row) -> None:
        await sql.finish_ring(connection, now=self._clock(), **firing(row))

    @abstractmethod
    async def _read(self, connection: Connection) -> list[Row]: ...


class CallListener(Listener):
    """Claims each ring, for as long as its process holds a lock in its name."""

    def __init__(self, listeners: "Listeners", asker: Asker) -> None:
        super().__init__(listeners, asker)
        self.lock = {
            "user_id": asker.user,
            "scope": asker.scope,
            "session": asker.session,
            "holder": secrets.randbits(31),
        }

    async def _read(self, connection: Connection) -> list[Row]:
        return await rows(sql.claim_rings(connection, **self.lock))


class StreamListener(Listener):
    """Sees what goes outside, and takes it from nobody."""

    def __init__(self, listeners: "Listeners", asker: Asker) -> None:
        super().__init__(listeners, asker)
        self._announced: set[str] = set()

    def wake(self, id: str = "") -> None:
        self._announced.add(id)
        super().wake()

    async def _read(self, connection: Connection) -> list[Row]:
        ids, lately = list(self._announced), self._clock() - RECONNECTING
        whose = {"user_id": self.asker.user, "scope": self.asker.scope}
        found = await rows(sql.list_rings_to_show(connection, ids=ids, lately=lately, **whose))
        self._announced.difference_update(ids)
        return found

    async def _record(self, connection: Connection, row: Row) -> None:
        if not await sql.show_ring(connection, **firing(row)):
            await super()._record(connection, row)


def firing(row: Row) -> dict[str, Any]:
    """What tells one firing from every other."""
    return {name: row[name] for name in ("user_id", "id", "rang_at")}


class Listeners:
    """A process's listeners, which share one connection from the first of them on."""

    def __init__(self, database: Database, clock: Callable[[], datetime]) -> None:
        self.database, self.clock = database, clock
        self._all: set[Listener] = set()
        self._changed = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    @asynccontextmanager
    async def add(self, listener: Listener) -> AsyncIterator[Listener]:
        self._task = self._task or asyncio.create_task(every(0, "Hearing reminders", self._serve))
        self._all.add(listener)
        self._changed.set()
        try:
            yield listener
        finally:
            self._all.remove(listener)
            self._changed.set()

    async def aclose(self) -> None:
        if task := self._task:
            self._task = None
            task.cancel()
            await asyncio.wait([task])

    async def _serve(self) -> None:
        """Keep the connection's locks in step with the calls, until it fails."""
        joined: set[Listener] = set()
        try:
            async with self.database.dedicated() as connection:
                connection.add_termination_listener(lambda _: self._changed.set())
                await connection.add_listener(CHANNEL, self._notified)
                while True:
                    self._changed.clear()
                    async with asyncio.timeout(2 * PING_SECONDS):
                        await connection.execute("SELECT")
                        for listener in joined ^ self._all:
                            await self._join_or_leave(connection, listener, joined)
                    with suppress(TimeoutError):
                        async with asyncio.timeout(PING_SECONDS):
                            await self._changed.wait()
        finally:
            for listener in joined:
                listener.joined.clear()

    async def _join_or_leave(self, connection: Any, one: Listener, joined: set[Listener]) -> None:
        if one in joined:
            joined.remove(one)
            if isinstance(one, CallListener):
                await sql.leave_calls(connection, **one.lock)
                await sql.announce_ring(connection, user_id=one.asker.user, id="")
        else:
            if isinstance(one, CallListener):
                await sql.join_calls(connection, **one.lock)
            joined.add(one)
            one.joined.set()
            one.wake()

    def _notified(self, _: object, __: int, ___: str, payload: object) -> None:
        user, _, id = str(payload).partition("/")
        for listener in self._all:
            if listener.asker.user == user:
                listener.wake(id)
