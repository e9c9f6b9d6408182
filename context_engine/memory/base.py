"""Reading and writing curated memory."""

import json
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from context_engine.asker import Asker, checked, name_of
from context_engine.errors import NotFoundError, SettingError
from context_engine.memory import backup, facts, gate
from context_engine.memory.commands import Command
from context_engine.memory.notes import Notes
from context_engine.memory.records import Draft, Kind, Memory, Note, Origin, Pending, Written
from context_engine.memory.rules import rule_key
from context_engine.settings import EngineSettings
from context_engine.store import audit
from context_engine.store.askers import find_asker
from context_engine.store.database import Database
from context_engine.store.queries import Connection, rows, sql
from context_engine.store.sealing import Seal
from transcripts.records import Address
from transcripts.text import storable


class Memories:
    """Each method reaches only the user that it is given, and returns after its commit."""

    def __init__(self, settings: EngineSettings, database: Database) -> None:
        self.settings, self.database = settings, database
        self.audit = audit.Audit(database)
        self.asker = partial(find_asker, settings, database)
        self.seal = Seal(settings)
        self.notes = Notes(settings, database, self.audit, self.seal)

    async def aclose(self) -> None:
        await self.audit.close()

    @asynccontextmanager
    async def writing(self, user: str) -> AsyncIterator[Connection]:
        """A transaction in which nothing else changes the user's data."""
        async with self.database.transaction(user) as connection:
            await sql.lock_user(connection, user_id=checked(user))
            yield connection

    async def add(self, user: str | Asker, draft: Draft, origin: Origin) -> Written:
        """Put a memory through the gate. A refusal is an outcome, not an error."""
        return (await self.add_all(user, [draft], origin))[0]

    async def add_all(
        self, user: str | Asker, drafts: Iterable[Draft], origin: Origin
    ) -> list[Written]:
        """As `add`, in one transaction."""
        if origin.incognito:  # which leaves no trace, even of a refusal
            return [gate.written(*gate.judge(self.settings, origin, "")) for _ in drafts]
        asker = await self.asker(user)
        async with self.writing(asker.user) as connection:
            return [
                await facts.save(connection, self.settings, checked(asker.user, d.scope), d, origin)
                for d in (replace(draft, at=draft.at or asker.now()) for draft in drafts)
            ]

    async def memories(
        self,
        user: str | Asker,
        *,
        all: bool = False,
        scope: str | None = None,
        kind: Kind | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> list[Memory]:
        """What is current in a scope, newest first.

        `all` adds history, held writes and tool outcomes and, if no scope is given, every scope.
        """
        asker = await self.asker(user, scope)
        among = {"user_id": asker.user, "all": all, "scope": asker.scope, "kind": kind}
        async with self.database.connection(asker.user) as connection:
            found = await rows(sql.list_memories(connection, limit=limit, offset=offset, **among))
        return self._read(user, "list memories", [Memory(**row) for row in found])

    async def get(self, user: str | Asker, id: str) -> Memory:
        """One memory. Raises `NotFoundError`."""
        async with self.database.connection(name := name_of(user)) as connection:
            memory = await facts.find(connection, name, id)
        return self._read(user, "view memory", [memory])[0]

    async def by_ids(self, user: str | Asker, ids: list[str]) -> list[Memory | Note]:
        """The memories and current notes that have these ids, in the same order."""
        async with self.database.connection(name := name_of(user)) as connection:
            found = sql.find_memories(connection, user_id=name, ids=ids)
            known: dict[str, Memory | Note] = {row["id"]: Memory(**row) async for row in found}
            known |= {note.id: note for note in await self.notes.read(connection, name, None, True)}
        self.audit.later(user, "search memories", ids)
        return [known[id] for id in ids if id in known]

    async def history(self, user: str | Asker, id: str) -> list[Memory]:
        """The memory with those that it replaced and those that replaced it, oldest first."""
        async with self.database.connection(name := name_of(user)) as connection:
            await facts.find(connection, name, id)
            ids = await sql.list_lineage(connection, user_id=name, id=id)
            found = await rows(sql.find_memories(connection, user_id=name, ids=ids))
        return self._read(user, "view memory", [Memory(**row) for row in found])

    async def edit(self, user: str | Asker, id: str, text: str, origin: Origin) -> Written:
        """Replace a current memory with new words. The old ones stay as history; its date stays."""
        asker = await self.asker(user)
        async with self.writing(user := asker.user) as connection:
            old = await self._current(connection, user, id)
            # A rule's key is read afresh from the new words.
            key = None if old.kind == "rule" and old.key == rule_key(old.text) else old.key
            at = max(asker.now(), old.said_at)
            asked = (
                [Address(origin.session, origin.message)]
                if origin.session and origin.message
                else []
            )
            sources = [*old.addresses, *asked]
            draft = Draft(text, old.kind, old.subject, key, old.object, old.scope, at, sources, id)
            draft = replace(draft, topic=old.topic, worded=old.worded)
            return await facts.save(connection, self.settings, user, draft, origin)

    async def close(self, user: str | Asker, id: str, origin: Origin) -> Memory:
        """Mark a loop as done, or a rule or fact as no longer holding."""
        asker = await self.asker(user)
        async with self.writing(user := asker.user) as connection:
            old = await self._current(connection, user, id)
            at = max(asker.now(), old.said_at)
            await facts.close(
                connection, self.settings, user, id, Draft("", scope=old.scope, at=at), origin
            )
            return await facts.find(connection, user, id)

    async def reopen(self, user: str | Asker, id: str, origin: Origin) -> Memory:
        """Undo the ending of a fact or a rule. The agenda reopens its own items."""
        async with self.writing(name := name_of(user)) as connection:
            memory = await facts.find(connection, name, id)
            if memory.status != "active":
                raise SettingError(f"{id} was never in force: it is {memory.status}.")
            if memory.valid_to:
                await facts.reopen(connection, self.settings, name, id, origin)
            return await facts.find(connection, name, id)

    async def pending(
        self, user: str | Asker, *, limit: int | None = None, offset: int = 0
    ) -> list[Pending]:
        """The memories and changes to notes that wait for approval, oldest first."""
        async with self.database.connection(name := name_of(user)) as connection:
            held = sql.list_pending(connection, user_id=name, limit=limit, offset=offset)
            found = [Pending(**row) async for row in held]
        for item in found:
            item.why = gate.REASONS.get(item.reason or "", "")
            if item.kind == "note":
                item.text = Command.read(json.loads(self.seal.open(item.text))).describe()
        self.audit.later(user, "list pending", [item.id for item in found])
        return found

    async def approve(self, user: str | Asker, id: str, origin: Origin) -> None:
        """Let a held write through."""
        await self._decide(name_of(user), storable(id), origin, approve=True)

    async def reject(self, user: str | Asker, id: str, origin: Origin) -> None:
        """Turn a held write down. No model can then propose the same memory again."""
        await self._decide(name_of(user), storable(id), origin, approve=False)

    async def dump(self, user: str, *, decrypted: bool = False) -> dict[str, Any]:
        """All of the user's memories and notes as JSON data, with history and held writes."""
        async with self.writing(user) as connection:
            data = await backup.dump(connection, user)
        for note in data["notes"] if decrypted else ():
            note["text"] = self.seal.open(note["text"])
        return data

    async def restore(self, user: str, data: object) -> dict[str, int]:
        """Add what a dump holds and this database lacks, and count it."""
        await self.notes.check_key()
        async with self.writing(user) as connection:
            return await backup.restore(connection, self.settings, self.seal, user, data)

    async def _decide(self, user: str, id: str, origin: Origin, *, approve: bool) -> None:
        if origin.by not in gate.OWNER:
            raise gate.RefusedError("Only the user can approve or reject a write.")
        async with self.writing(user) as connection:
            if await sql.is_pending_memory(connection, user_id=user, id=id):
                if approve:
                    await facts.activate(connection, user, id)
                else:
                    await sql.reject_memory(connection, user_id=user, id=id)
            elif not await self.notes.decide(connection, user, id, approve=approve):
                raise NotFoundError(
                    f"Nothing called {id[:40]!r} waits for approval. See `annie memory pending`."
                )
            action = "approve" if approve else "reject"
            await audit.record(connection, user, origin.by, action, "saved", ids=[id])

    async def _current(self, connection: Connection, user: str, id: str) -> Memory:
        memory = await facts.find(connection, user, id)
        if not memory.current:
            raise SettingError(f"{id} is not current. `annie memory list` shows what is.")
        return memory

    def _read(self, user: str | Asker, action: str, memories: list[Memory]) -> list[Memory]:
        self.audit.later(user, action, [memory.id for memory in memories])
        return memories
