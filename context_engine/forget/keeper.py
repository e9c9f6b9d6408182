"""Carrying out the ledger, on rows and files, and keeping out of ingest what it covers."""

import asyncio
import logging
import math
import time
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from context_engine.database import Connection, Database, rows, sql
from context_engine.errors import AnnieError
from context_engine.ingest import tailer
from context_engine.ingest.store import erase
from context_engine.memory import audit
from context_engine.recall.index import index_summary
from transcripts.erasing import journals, overwrite
from transcripts.ledger import Erased, Erasure, Ledger

log = logging.getLogger(__name__)

#: A file that could not be overwritten is tried again after this long.
RETRY_SECONDS = 60


class Keeper:
    """Keeps each user's ledger and its twin in the database level, and both carried out."""

    def __init__(self, database: Database, folder: Path) -> None:
        self._database, self._folder = database, folder
        self._ledgers: dict[str, Ledger] = {}
        self._failed_at: dict[str, float] = {}

    def ledger(self, user: str) -> Ledger:
        if user not in self._ledgers:
            self._ledgers[user] = Ledger(self._folder, user)
        return self._ledgers[user]

    async def read(self, user: str) -> Erased:
        try:
            return await asyncio.to_thread(self.ledger(user).read)
        except OSError as error:
            raise tailer.UnreadableFolderError(
                f"Cannot read {self.ledger(user).path}: {error.strerror}. Without it, "
                "the journals beside it are not read."
            ) from None

    async def settle(self, user: str) -> None:
        """Finish what a crash, a restored backup or another host has left undone."""
        known = await self.read(user)
        async with self._database.connection(user) as connection:
            stored = {row[0] async for row in sql.list_erasure_ids(connection, user_id=user)}
            if missing := list(stored - known.erasures.keys()):
                found = await rows(sql.find_erasures(connection, user_id=user, id=missing))
        undone = [e for id, e in known.erasures.items() if id not in stored & known.done]
        undone += [Erasure.model_validate(row[0]) for row in found] if missing else []
        if undone and time.monotonic() > self._failed_at.get(user, -math.inf) + RETRY_SECONDS:
            try:
                await self.carry_out(user, undone)
            except UnfinishedError as error:
                self._failed_at[user] = time.monotonic()
                log.warning("%s", error)

    async def carry_out(self, user: str, erasures: list[Erasure]) -> None:
        """Record the intent, erase the rows, and then the files. Repeating it does no harm."""
        ledger, erased = self.ledger(user), Erased(erasures)
        # Ingest reads the ledger under this lock, so no batch in flight can put anything back.
        async with self._database.transaction(user) as connection:
            await sql.lock_user(connection, user_id=user)
            try:
                await asyncio.to_thread(ledger.add, erasures)
            except OSError as error:
                raise UnfinishedError(
                    f"Nothing was erased, because {ledger.path} cannot be written: "
                    f"{error.strerror}."
                ) from None
            for erasure in erasures:
                body = erasure.model_dump(mode="json", exclude_defaults=True)
                if await sql.add_erasure(connection, user_id=user, id=erasure.id, body=body):
                    await _audit(connection, user, erasure)
            await erase_rows(connection, user, erased)
        await asyncio.to_thread(_erase_files, ledger, erased)


class UnfinishedError(AnnieError):
    """Forgetting met a file that it could not write."""


async def _audit(connection: Connection, user: str, erasure: Erasure) -> None:
    actor, session = audit.reader.get() or ("user", None)
    ids = [erasure.id, *erasure.sessions, *erasure.memories]
    ids += [f"{name}/{id}" for name, records in erasure.records.items() for id in records]
    action = "expire" if erasure.expired else "forget"
    await audit.record(connection, user, actor, action, "erased", ids=ids, session=session)


async def erase_rows(connection: Connection, user: str, erased: Erased) -> None:
    """The caller has locked the user."""
    sessions, titles = sorted(erased.sessions), sorted(erased.titles)
    memories = [
        row["id"]
        async for row in sql.held_memories(connection, user_id=user)
        if row["id"] in erased.memories or _is_drawn(row["sources"], erased)
    ]
    await sql.erase_memories(connection, user_id=user, id=memories)
    notes = await _redact_notes(connection, user, erased)
    await sql.erase_sessions(connection, user_id=user, session_id=sessions)
    await sql.erase_titles(connection, user_id=user, session_id=titles)
    await erase(connection, user, sorted(erased.records))
    await index_summary(connection, user, titles)
    await sql.renew_search_epoch(connection, user=user)
    await sql.erase_uses(connection, user_id=user, source=memories + notes, session_id=sessions)
    await sql.erase_cursors(connection, user_id=user, session_id=sorted(erased.named))
    rejects = [
        row["digest"]
        async for row in sql.held_rejects(connection, user_id=user)
        if erased.condemns(row["session_id"], row["raw"])
    ]
    await sql.erase_rejects(connection, user_id=user, digest=rejects)


def _is_drawn(sources: Iterable[str], erased: Erased) -> bool:
    gone = erased.sessions - erased.expired
    return any(source.partition("/")[0] in gone for source in sources)


async def _redact_notes(connection: Connection, user: str, erased: Erased) -> list[str]:
    """Take the forgotten lines out of every version, and return the versions that went whole."""
    gone = []
    # Versions share most of their lines.
    ever = cache(lambda line: erased.covers(line, datetime.min.replace(tzinfo=UTC)))
    for note in await rows(sql.held_notes(connection, user_id=user)):
        lines = (note["text"] or "").splitlines(keepends=True)
        kept = "".join(s for s in lines if not (ever(s) and erased.covers(s, note["at"])))
        changed = kept != (note["text"] or "")
        if erased.covers(note["path"], note["at"]) or (
            changed and (note["status"] == "pending" or not kept.strip())
        ):
            gone.append(note["id"])
        elif changed:
            await sql.redact_note(connection, user_id=user, id=note["id"], text=kept)
    await sql.erase_notes(connection, user_id=user, id=gone)
    return gone


def _erase_files(ledger: Ledger, erased: Erased) -> None:
    failures = []
    for path in journals(ledger.path.parent):
        try:
            overwrite(path, erased)
        except FileNotFoundError:
            continue
        except OSError as error:
            failures.append(f"{path} ({error.strerror})")
    try:
        if not failures:
            return ledger.finish(erased.erasures)
    except OSError as error:
        failures.append(f"{ledger.path} ({error.strerror})")
    raise UnfinishedError(
        f"Erased from the database, but these cannot be written: {', '.join(failures[:5])}. "
        "Make them writable, and run `annie ingest` to finish."
    )


def read_screened(
    path: str, user: str, cursor: tailer.Cursor, allowance: tailer.Allowance, erased: Erased
) -> tailer.Chunk | None:
    """`tailer.read`, without what was forgotten. A file that has any is erased again. Blocks."""
    chunk = tailer.read(path, user, cursor, allowance)
    if not erased or not chunk or not _screen(chunk, erased):
        return chunk
    try:
        overwrite(Path(path), erased, thorough=True)
    except OSError as error:
        reason = f"holds forgotten words, but cannot be written ({error.strerror}); then reindex"
        chunk.rejects.append(tailer.Reject(chunk.path, chunk.after_line + 1, reason))
        return chunk
    # From the start, or the cursor would vouch for the old bytes should they be restored again.
    if chunk := tailer.read(path, user, tailer.Cursor(), tailer.Allowance()):
        _screen(chunk, erased)
    return chunk


def _screen(chunk: tailer.Chunk, erased: Erased) -> bool:
    """Take out of a chunk what was forgotten, and return whether there was any."""
    entries = [replace(e, record=erased.screen(e.session_id, e.record)) for e in chunk.entries]
    rejects = [r for r in chunk.rejects if not erased.condemns(r.session_id, r.raw)]
    found = entries != chunk.entries or rejects != chunk.rejects
    found |= any(entry.session_id in erased.expired for entry in entries)
    chunk.entries = [entry for entry in entries if entry.session_id not in erased.sessions]
    chunk.rejects = rejects
    return found
