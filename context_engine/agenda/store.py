"""`engine.agenda`: reading and changing the agenda and the lists."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial

from context_engine.agenda import reading
from context_engine.agenda.changes import Changes
from context_engine.agenda.listening import CallListener, Listener, Listeners, StreamListener
from context_engine.agenda.records import Added, Item, NamedList, Plan
from context_engine.asker import Asker
from context_engine.language.when import When
from context_engine.memory import gate
from context_engine.memory.base import Memories
from context_engine.memory.records import Origin
from context_engine.store.queries import EVERYONE, Connection, sql

#: How long a timer, and an item of a list, can be seen and reopened after its end.
TIMERS_KEPT, LIST_ITEMS_KEPT = timedelta(days=1), timedelta(days=30)
MISSED_TIMERS_KEPT = timedelta(days=7)


class Agenda:
    """Each method reaches only the user that it is given, and returns after its commit."""

    def __init__(self, memory: Memories) -> None:
        self.settings, self.database, self._memory = memory.settings, memory.database, memory
        #: The time by which everything here is set and rung.
        self.clock: Callable[[], datetime] = partial(datetime.now, UTC)
        self._listeners = Listeners(self.database, lambda: self.clock())

    async def aclose(self) -> None:
        await self._listeners.aclose()

    def listen(self, asker: Asker) -> AbstractAsyncContextManager[Listener]:
        """What falls due, for a live call. Each ring goes to one of the user's calls."""
        return self._listeners.add(CallListener(self._listeners, asker))

    def watch(self, asker: Asker) -> AbstractAsyncContextManager[Listener]:
        """What falls due and finds no call. Each ring goes to all who watch."""
        return self._listeners.add(StreamListener(self._listeners, asker))

    def now(self, asker: Asker) -> datetime:
        return self.clock().astimezone(asker.zone)

    async def items(
        self,
        user: str | Asker,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        all: bool = False,
    ) -> list[Item]:
        """What is open or ahead, soonest first. `all` adds what is over, cancelled or moved."""
        asker = await self._memory.asker(user)
        async with self.database.connection(asker.user) as connection:
            found = await reading.agenda(
                connection, asker, self.clock(), since=since, until=until, all=all
            )
        self._memory.audit.later(asker, "list agenda", [item.id for item in found])
        return found

    async def lists(self, user: str | Asker) -> list[NamedList]:
        """The lists that have open items."""
        asker = await self._memory.asker(user)
        async with self.database.connection(asker.user) as connection:
            found = await reading.lists(connection, asker)
        self._memory.audit.later(asker, "list lists", [i.id for one in found for i in one.items])
        return found

    async def has_had_list(self, asker: Asker, name: str) -> bool:
        """Whether an item was ever on this list, as far as ended items are still kept."""
        async with self.database.connection(asker.user) as connection:
            return bool(await sql.has_had_list(connection, user_id=asker.user, name=name))

    def within(self, connection: Connection, asker: Asker, origin: Origin) -> Changes:
        """Changes that commit with the caller's transaction, which has locked the user."""
        return Changes(connection, self.settings, asker, origin, self.clock().astimezone(UTC))

    @asynccontextmanager
    async def changing(self, user: str | Asker, origin: Origin) -> AsyncIterator[Changes]:
        """Several changes that commit together. Off the record, it raises `RefusedError`."""
        if origin.incognito:  # which leaves no trace, even of a refusal
            raise gate.RefusedError(gate.written("refused", "incognito").message)
        asker = await self._memory.asker(user)
        async with self._memory.writing(asker.user) as connection:
            yield self.within(connection, asker, origin)

    async def add(self, user: str | Asker, plan: Plan, origin: Origin) -> Added:
        """Put a plan through the gate. A refusal is an outcome, not an error."""
        return (await self.add_all(user, [plan], origin))[0]

    async def add_all(
        self, user: str | Asker, plans: Iterable[Plan], origin: Origin
    ) -> list[Added]:
        """As `add`, in one transaction."""
        if origin.incognito:
            return [Added(**gate.written("refused", "incognito").model_dump()) for _ in plans]
        async with self.changing(user, origin) as changes:
            # Each is a moment after the last, so that a list keeps the order in which it was said.
            return [
                await changes.add(
                    replace(plan, at=plan.at or changes.now + n * timedelta.resolution)
                )
                for n, plan in enumerate(plans)
            ]

    async def move(self, user: str | Asker, id: str, when: When, origin: Origin) -> Added:
        async with self.changing(user, origin) as changes:
            return await changes.move(id, when)

    async def snooze(self, user: str | Asker, id: str, until: datetime, origin: Origin) -> Added:
        async with self.changing(user, origin) as changes:
            return await changes.snooze(id, until)

    async def done(self, user: str | Asker, id: str, origin: Origin) -> Item:
        async with self.changing(user, origin) as changes:
            return await changes.done(id)

    async def cancel(self, user: str | Asker, id: str, origin: Origin) -> Item:
        async with self.changing(user, origin) as changes:
            return await changes.cancel(id)

    async def reopen(self, user: str | Asker, id: str, origin: Origin) -> Item:
        async with self.changing(user, origin) as changes:
            return await changes.reopen(id)

    async def prune(self) -> None:
        """Drop everyone's timers and lists' items that ended a while ago."""
        now = self.clock()
        async with self.database.connection(EVERYONE) as connection:
            await sql.prune_items(
                connection,
                timers=now - TIMERS_KEPT,
                missed=now - MISSED_TIMERS_KEPT,
                items=now - LIST_ITEMS_KEPT,
            )
