"""Finding the journals that changed, and reading them a batch to a transaction."""

import asyncio
import heapq
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from stat import S_ISREG

from context_engine.activity import call_is_live
from context_engine.ingest import tailer
from context_engine.ingest.keeper import Keeper, read_screened
from context_engine.ingest.store import Ingested, store
from context_engine.ingest.tailer import UnreadableFolderError
from context_engine.settings import EngineSettings
from context_engine.store.database import Database
from context_engine.store.queries import rows, sql
from transcripts.ledger import Erased
from transcripts.records import USER_NAME

BATCH_FILES = 200
#: A batch holds its user's lock, so beside a call, which may want to write, it is this small.
LINES_BESIDE_A_CALL = 100
#: A glance checks this many of the latest journals, even if they have ended.
RECENT_FILES = 16
#: Statistics are refreshed when a user has gained this many messages, and at each doubling.
ANALYSE_FROM = 200


def is_journal(name: str) -> bool:
    # Editors, sync tools and macOS keep their own files under names that start with a dot.
    return name.lower().endswith(".jsonl") and not name.startswith(".")


def _names(folder: Path) -> set[str]:
    try:
        return set(os.listdir(folder))  # noqa: PTH208 (a Path for each name costs ten times more)
    except (FileNotFoundError, NotADirectoryError):
        return set()
    except OSError as error:
        raise UnreadableFolderError(f"Cannot read {folder}: {error.strerror}.") from None


@dataclass(frozen=True)
class _Look:
    """What the last look at a user's folder found."""

    signature: str | None
    names: set[str]
    #: The paths that are likely to change: unread, unfinished or recent.
    active: set[str]


class Ingester:
    """Brings the database level with the journals. Any number may run at once, anywhere."""

    def __init__(self, database: Database, settings: EngineSettings) -> None:
        self.folder = settings.transcripts
        self.keeper = Keeper(database, settings)
        self._database, self._language = database, settings.language
        self._looks: dict[str, _Look] = {}
        self._added = Counter[str]()

    def users(self) -> list[str]:
        """The users who have a folder."""
        return sorted(filter(USER_NAME.fullmatch, _names(self.folder)))

    def strays(self) -> list[str]:
        """A warning for each folder or journal that is never read because of where it is."""
        return [
            f"{self.folder / name} is not read: journals go in a folder named for their user, "
            "in a-z, 0-9, _ and -."
            for name in sorted(_names(self.folder))
            if not USER_NAME.fullmatch(name) and not name.startswith(".")
            if is_journal(name) or (self.folder / name).is_dir()
        ]

    async def catch_up(self, user: str, *, glance: bool = False) -> Ingested:
        """Read all that is new in a user's journals, the latest first."""
        total, paths = Ingested(), await self.stale(user, glance=glance)
        while paths:
            ingested, paths = await self.batch(user, paths)
            total += ingested
        return total

    async def stale(self, user: str, *, glance: bool = False) -> list[str]:
        """The user's journals that may hold something new, the latest first.

        A glance takes the same time however long the history: after this process's first look,
        it passes over old journals that had ended. Edits to those, and erasures made on other
        hosts, are left to the watcher.
        """
        before = self._looks.get(user) if glance else None
        look = await asyncio.to_thread(self._look, self.folder / user, before)
        if not before:
            await self.keeper.settle(user)
        async with self._database.connection(user) as connection:
            if before:
                keys = [tailer.key(path) for path in look.active]
                found = await rows(sql.find_cursors(connection, user_id=user, path=keys))
            else:
                found = await rows(sql.list_cursors(connection, user_id=user))
        cursors = {row["path"]: (row["signature"], row["state"]) for row in found}
        stale, active = await asyncio.to_thread(_compare, look.active, cursors)
        self._looks[user] = _Look(look.signature, look.names, active)
        return stale

    async def batch(self, user: str, paths: Sequence[str]) -> tuple[Ingested, list[str]]:
        """Ingest one batch from the first of these files. Return the files still to be read."""
        first = paths[:BATCH_FILES]
        # The cursors are read under the user's lock and commit with the rows. So a crash repeats
        # a batch instead of losing it, and a second engine starts where the first one stopped.
        async with self._database.transaction(user) as connection:
            await sql.lock_user(connection, user_id=user)
            found = sql.find_cursors(connection, user_id=user, path=list(map(tailer.key, first)))
            cursors = {row[0]: tailer.Cursor(*row[1:]) async for row in found}
            erased = await self.keeper.read(user)
            chunks, done = await asyncio.to_thread(self._read, user, first, cursors, erased)
            if chunks:
                await sql.settle_language(connection, user=user, language=self._language)
            ingested = await store(connection, user, chunks) if chunks else Ingested()
        # Plans made for a few rows would read all of a user's for each row of an import. The server
        # notices too late, or never if it runs only as long as a command.
        before = self._added[user]
        self._added[user] += ingested.messages
        if (self._added[user] // ANALYSE_FROM).bit_length() > (before // ANALYSE_FROM).bit_length():
            await self._database.analyse()
        return ingested, list(paths[done:])

    def _read(
        self, user: str, paths: Sequence[str], cursors: dict[str, tailer.Cursor], erased: Erased
    ) -> tuple[list[tailer.Chunk], int]:
        """One batch of chunks, and the number of files that were read to their end."""
        chunks, allowance = [], tailer.Allowance()
        if call_is_live(self.folder.parent):
            allowance.lines = min(allowance.lines, LINES_BESIDE_A_CALL)
        for done, path in enumerate(paths):
            cursor = cursors.get(tailer.key(path), tailer.Cursor())
            if chunk := read_screened(path, user, cursor, allowance, erased):
                chunks.append(chunk)
                if chunk.cursor.state == "behind":
                    return chunks, done
        return chunks, len(paths)

    @staticmethod
    def _look(folder: Path, before: _Look | None) -> _Look:
        before = before or _Look(None, set(), set())
        signature = None
        with suppress(OSError):
            signature = tailer.signature(folder.stat())
        if signature and signature == before.signature:
            return before
        names = _names(folder)
        new = {f"{folder}/{name}" for name in names - before.names if is_journal(name)}
        return _Look(signature, names, before.active | new)


def _compare(
    paths: Iterable[str], cursors: dict[str, tuple[str | None, str]]
) -> tuple[list[str], set[str]]:
    """The paths that are stale, the latest first, and those to check at the next glance."""
    changed, stale, active = {}, [], set()
    for path in paths:
        try:
            stat = os.stat(path)  # noqa: PTH116
        except OSError:  # gone, or a link that leads nowhere
            continue
        if not S_ISREG(stat.st_mode):
            continue
        changed[path] = stat.st_mtime_ns
        signature, state = cursors.get(tailer.key(path), (None, "behind"))
        if tailer.is_stale(path, stat, signature, state):
            stale.append(path)
        elif state != "finished":
            active.add(path)
    active.update(stale, heapq.nlargest(RECENT_FILES, changed, key=changed.__getitem__))
    return sorted(stale, key=changed.__getitem__, reverse=True), active
