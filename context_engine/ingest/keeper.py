"""Carrying out the ledger, on rows and files, and keeping out of ingest what it covers."""

import asyncio
import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from context_engine.asker import Asker
from context_engine.errors import AnnieError, MemoryUnavailableError
from context_engine.ingest import erasing as curated
from context_engine.ingest import tailer
from context_engine.ingest.store import erase
from context_engine.recall.index import index_summary
from context_engine.settings import EngineSettings
from context_engine.store import audit, dumps
from context_engine.store.database import Database
from context_engine.store.queries import Connection, sql
from context_engine.store.sealing import Seal
from transcripts.erasing import journals, overwrite
from transcripts.ledger import Erased, Erasure, Ledger

log = logging.getLogger(__name__)

#: A file that could not be overwritten is tried again after this long.
RETRY_SECONDS = 60


class Keeper:
    """Keeps each user's ledger and its twin in the database level, and both carried out."""

    def __init__(self, database: Database, settings: EngineSettings) -> None:
        self._database, self._home, self._folder = database, settings.home, settings.transcripts
        self.seal = Seal(settings)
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
            settled = stored & known.done
            undone = [erasure for id, erasure in known.erasures.items() if id not in settled]
            if missing := list(stored - known.erasures.keys()):
                found = sql.find_erasures(connection, user_id=user, id=missing)
                undone += [Erasure.model_validate(row[0]) async for row in found]
        if undone and time.monotonic() > self._failed_at.get(user, -math.inf) + RETRY_SECONDS:
            try:
                await self.carry_out(user, undone, sweep=True)
            except UnfinishedError as error:
                self._failed_at[user] = time.monotonic()
                log.warning("%s", error)

    async def carry_out(
        self,
        user: str,
        erasures: list[Erasure],
        *,
        sweep: bool = False,
        by: Asker | None = None,
        anywhere: bool = True,
    ) -> None:
        """Record the intent, erase the rows, and then the files. Repeating it does no harm.

        `sweep` is for an erasure whose planner may not have seen this host's files. Unless what
        goes may be `anywhere`, only the files of the sessions that are named are gone through.
        """
        ledger, recorded = self.ledger(user), False
        try:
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
                recorded = True
                for erasure in erasures:
                    body = erasure.model_dump(mode="json", exclude_defaults=True)
                    if await sql.add_erasure(connection, user_id=user, id=erasure.id, body=body):
                        await _audit(connection, user, erasure, by)
                await _erase_rows(connection, user, Erased(erasures), self.seal)
        except MemoryUnavailableError as error:
            if not recorded:
                raise
            raise PostponedError(
                f"The erasure is recorded, and will go ahead when the database is back. {error}"
            ) from error
        await asyncio.to_thread(self._erase_files, user, erasures, sweep, anywhere)

    async def enforce(self, user: str) -> None:
        """Apply the whole ledger to notes and memories, after they were restored from a copy."""
        if erased := await self.read(user):
            async with self._database.transaction(user) as connection:
                await sql.lock_user(connection, user_id=user)
                await curated.erase_stored(connection, user, erased, self.seal)

    def _erase_files(self, user: str, erasures: list[Erasure], sweep: bool, anywhere: bool) -> None:
        ledger, failures = self.ledger(user), []
        # Files that an erasure has been through are screened as they are read.
        done = ledger.read().done
        erased = Erased((erasure for erasure in erasures if erasure.id not in done), sweep=sweep)
        if not erased:
            return

        @contextmanager
        def noting(path: Path) -> Iterator[None]:
            try:
                yield
            except FileNotFoundError:
                pass
            except OSError as error:
                failures.append(f"{path} ({error.strerror})")

        for path in journals(ledger.path.parent, None if anywhere else erased.named):
            with noting(path):
                overwrite(path, erased)
        with noting(dumps.folder(self._home, user)):
            edit = partial(curated.erase_dumped, erased=erased, seal=self.seal)
            for path in dumps.rewrite(self._home, user, edit):
                failures.append(f"{path} (it is no dump, is damaged, or is under another key)")
        if not failures:
            with noting(ledger.path):
                ledger.finish(erased.erasures)
        if failures:
            raise UnfinishedError(
                f"Erased from the database, but not from {', '.join(failures[:5])}. "
                "Mend or delete these, and run `annie ingest` to finish."
            )


class UnfinishedError(AnnieError):
    """Forgetting met a file that it could not change."""


class PostponedError(MemoryUnavailableError):
    """The database failed once the ledger had the erasure, which therefore still takes place."""


async def _audit(connection: Connection, user: str, erasure: Erasure, by: Asker | None) -> None:
    actor, session = (by.actor, by.session) if by else ("engine", None)
    if not actor:  # an erasure is logged even for an incognito call, but not the call
        actor, session = "user", None
    ids = [erasure.id, *erasure.sessions, *erasure.memories]
    ids += [f"{name}/{id}" for name, records in erasure.records.items() for id in records]
    action = "expire" if erasure.expired else "forget"
    await audit.record(connection, user, actor, action, "erased", ids=ids, session=session)


async def _erase_rows(connection: Connection, user: str, erased: Erased, seal: Seal) -> None:
    sessions, titles = sorted(erased.sessions), sorted(erased.titles)
    known = await curated.erase_stored(connection, user, erased, seal)
    await sql.erase_sessions(connection, user_id=user, session_id=sessions)
    await sql.erase_titles(connection, user_id=user, session_id=titles)
    await erase(connection, user, sorted(erased.records))
    await index_summary(connection, user, titles)
    await sql.renew_search_epoch(connection, user=user)
    await sql.erase_uses(connection, user_id=user, source=known, session_id=sessions)
    await sql.erase_cursors(connection, user_id=user, session_id=sorted(erased.named))
    rejects = [
        row["digest"]
        async for row in sql.held_rejects(connection, user_id=user)
        if erased.condemns(row["session_id"], row["raw"])
    ]
    await sql.erase_rejects(connection, user_id=user, digest=rejects)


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
