"""The files under /memories, in PostgreSQL, with every change kept as a version."""

import json
from datetime import UTC, datetime
from typing import Any

from context_engine.asker import Asker
from context_engine.errors import ConflictError, NotFoundError, SettingError
from context_engine.language.en.words import bare_words
from context_engine.memory import gate
from context_engine.memory.commands import NOTES_DESCRIPTION as NOTES_DESCRIPTION
from context_engine.memory.commands import NOTES_SCHEMA as NOTES_SCHEMA
from context_engine.memory.commands import (
    ROOT,
    Command,
    Folder,
    normalised,
)
from context_engine.memory.records import Note, Origin, Written, new_id
from context_engine.settings import EngineSettings
from context_engine.store import audit
from context_engine.store.askers import find_asker
from context_engine.store.database import Database
from context_engine.store.queries import EVERYONE, Connection, Row, rows, sql
from context_engine.store.sealing import Seal

MAX_STORE_CHARS, MAX_FILES = 5_000_000, 1000
KEPT_VERSIONS = 100
#: A file's name may have this many words that the user never said. More could be a message.
NAME_WORDS = 4

NOTES_PROMPT = (
    "Your notes from /memories are already shown here, so answer without viewing them first. "
    "Write a note only for something lasting that the user has just told you."
)


class Notes:
    """A call in a scope sees the notes that have none, but what it changes stays in the scope."""

    def __init__(
        self, settings: EngineSettings, database: Database, log: audit.Audit, seal: Seal
    ) -> None:
        self._settings, self._database, self._audit, self._seal = settings, database, log, seal
        self._key_checked = False

    async def check_key(self) -> None:
        """Refuse a missing or wrong key, and with the right one, seal the notes from before it."""
        if self._key_checked:
            return
        async with self._database.connection(EVERYONE) as connection:
            self._seal.open(await sql.find_sealed_note(connection))
            users = await rows(sql.list_users_with_plain_notes(connection)) if self._seal.on else []
        for (user,) in users:
            async with self._database.transaction(user) as connection:
                await sql.lock_user(connection, user_id=user)
                for id, text in await rows(sql.list_plain_notes(connection, user_id=user)):
                    await sql.seal_note(
                        connection, user_id=user, id=id, text=self._seal.close(text)
                    )
        self._key_checked = True

    async def run(
        self,
        user: str | Asker,
        given: dict[str, Any],
        origin: Origin,
        *,
        scope: str | None = None,
        base: str | None = None,
    ) -> Written:
        """Carry out a command. `message` is the answer, and is returned only after the commit.

        A wrong command or a refusal raises `AnnieError`. So does a change to a file whose present
        version's id is not `base`, where `none` stands for no file.
        """
        asker = await find_asker(self._settings, self._database, user, scope)
        user, scope = asker.user, asker.scope
        await self.check_key()  # in case the database was down at the start
        try:
            command = Command.read(given)
            if command.command == "view":
                async with self._database.connection(user) as connection:
                    folder = await self._load(connection, user, scope, command)
                answer = folder.run(command)
                self._audit.later(
                    asker, "view note", map(folder.ids.__getitem__, folder.under(command.path))
                )
                return Written(outcome="saved", id=folder.ids.get(command.path), message=answer)
            if origin.incognito:
                raise gate.RefusedError(
                    gate.written(*gate.judge(self._settings, origin, "")).message
                )
            async with self._database.transaction(user) as connection:
                await sql.lock_user(connection, user_id=user)
                if base is not None:
                    folder = await self._load(connection, user, scope, command)
                    if base != folder.ids.get(command.target, "none"):
                        raise ConflictError(f"{command.target} has changed since it was read.")
                result = await self._change(connection, user, scope, command, origin)
        except (SettingError, NotFoundError):
            self._audit.later(asker, "use notes", outcome="refused", reason="invalid")
            raise
        if result.outcome == "refused":
            raise gate.RefusedError(result.message)
        return result

    async def files(
        self,
        user: str | Asker,
        *,
        scope: str | None = None,
        all: bool = False,
        limit: int | None = None,
        offset: int = 0,
    ) -> list[Note]:
        """The files that a scope sees, by path, or with `all`, those of every scope."""
        asker = await find_asker(self._settings, self._database, user, scope)
        async with self._database.connection(asker.user) as connection:
            found = await self.read(connection, asker.user, asker.scope, all, limit, offset)
        self._audit.later(user, "list notes", [note.id for note in found])
        return found

    async def versions(
        self,
        user: str | Asker,
        path: str,
        *,
        scope: str | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[Note]:
        """A file's versions, newest first."""
        asker = await find_asker(self._settings, self._database, user, scope)
        file = {"user_id": asker.user, "scope": asker.scope or "", "path": normalised(path)}
        async with self._database.connection(asker.user) as connection:
            found = await rows(
                sql.list_note_versions(connection, limit=limit, offset=offset, **file)
            )
        if not (found or offset):
            raise NotFoundError(f"There has never been a note at {file['path']}.")
        self._audit.later(user, "view note", [row["id"] for row in found])
        return [Note(**self._opened(row)) for row in found]

    async def decide(self, connection: Connection, user: str, id: str, *, approve: bool) -> bool:
        """Carry out or drop a held command, against the files as they now are."""
        if not (held := await sql.take_pending_note(connection, user_id=user, id=id)):
            return False
        if approve:
            command = Command.read(json.loads(self._seal.open(held["text"])))
            folder = await self._load(connection, user, held["scope"], command)
            folder.run(command)
            if await _overflows(connection, user, folder):
                raise gate.RefusedError(gate.written("refused", "full").message)
            origin = Origin(held["origin"], held["session_id"], message=held["message_id"])
            await self._commit(connection, user, held["scope"], folder, origin)
        return True

    async def _change(
        self, connection: Connection, user: str, scope: str | None, command: Command, origin: Origin
    ) -> Written:
        folder = await self._load(connection, user, scope, command)
        answer, lines = folder.run(command), folder.new_lines()
        paths = [path for path in folder.changes if path not in folder.sizes]
        wordy = [p.removeprefix(ROOT) for p in paths if len(bare_words(p).split()) > NAME_WORDS + 2]
        added = [*lines, *wordy] if bare_words(" ".join(lines)).strip() else None
        verdict = gate.judge(self._settings, origin, "\n".join([*paths, *lines]), added)
        ids: list[str] = []
        if verdict.outcome != "refused" and await _overflows(connection, user, folder):
            verdict = gate.Verdict("refused", "full")
        elif verdict.outcome == "saved":
            ids = await self._commit(connection, user, scope, folder, origin)
        elif verdict.outcome == "pending":
            if await sql.count_pending_notes(connection, user_id=user) >= gate.MAX_PENDING:
                verdict = gate.Verdict("refused", "backlog")
            else:
                ids = [new_id("n")]
                text = json.dumps(command.model_dump(exclude_unset=True), ensure_ascii=False)
                fields = self._version(user, scope, command.target, text, origin)
                await sql.hold_note(connection, id=ids[0], reason=verdict.reason, **fields)
        await audit.record(
            connection,
            user,
            origin.by,
            f"{command.command} note",
            verdict.outcome,
            ids=ids,
            reason=verdict.reason,
            session=origin.session,
        )
        result = gate.written(*verdict, ids[0] if ids else None)
        return (
            result.model_copy(update={"message": answer}) if verdict.outcome == "saved" else result
        )

    async def read(
        self,
        connection: Connection,
        user: str,
        scope: str | None,
        all: bool = False,
        limit: int | None = None,
        offset: int = 0,
    ) -> list[Note]:
        """As `files`, on the caller's connection, and with no entry in the audit log."""
        found = sql.list_notes(
            connection, user_id=user, scope=scope or "", all=all, limit=limit, offset=offset
        )
        return [Note(**self._opened(row)) async for row in found]

    async def _load(
        self, connection: Connection, user: str, scope: str | None, command: Command
    ) -> Folder:
        found = sql.list_note_heads(
            connection,
            user_id=user,
            scope=scope or "",
            path=command.target,
            deep=command.command == "rename",
        )
        return Folder([self._opened(row) async for row in found])

    def _opened(self, row: Row) -> dict[str, Any]:
        return dict(row) | {"text": self._seal.open(row["text"])}

    def _version(
        self, user: str, scope: str | None, path: str, text: str | None, origin: Origin
    ) -> dict[str, Any]:
        return {
            "user_id": user,
            "scope": scope or "",
            "path": path,
            "text": self._seal.close(text),
            "chars": len(text or ""),
            "origin": origin.by,
            "session_id": origin.session,
            "message_id": origin.message,
            "at": datetime.now(UTC),
        }

    async def _commit(
        self, connection: Connection, user: str, scope: str | None, folder: Folder, origin: Origin
    ) -> list[str]:
        ids = []
        for path, text in folder.changes.items():
            if text is not None and text == folder.texts.get(path):
                ids.append(folder.ids[path])
                continue
            ids.append(new_id("n"))
            file = {"user_id": user, "scope": scope or "", "path": path}
            await sql.retire_note(connection, kept=KEPT_VERSIONS, **file)
            await sql.add_note(
                connection, id=ids[-1], **self._version(user, scope, path, text, origin)
            )
        return ids


async def _overflows(connection: Connection, user: str, folder: Folder) -> bool:
    changes = folder.changes.items()
    chars = sum(len(text or "") - folder.sizes.get(path, 0) for path, text in changes)
    files = sum((text is not None) - (path in folder.sizes) for path, text in changes)
    size = await sql.measure_notes(connection, user_id=user)
    return bool(
        (chars > 0 and size["chars"] + chars > MAX_STORE_CHARS)
        or (files > 0 and size["files"] + files > MAX_FILES)
    )
