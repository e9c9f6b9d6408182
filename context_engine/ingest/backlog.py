"""The work that engines have yet to do. It is read from the journals and the tables."""

import asyncio
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from context_engine.ingest import tailer
from context_engine.ingest.ingester import Ingester, is_journal
from context_engine.settings import EngineSettings
from context_engine.store.database import Database
from context_engine.store.queries import EVERYONE, Row, sql


class Unread(NamedTuple):
    """The end of a journal."""

    path: str
    offset: int
    size: int
    changed: float


@dataclass(frozen=True)
class Backlog:
    #: On this host.
    unread: list[Unread]
    #: On all hosts: sessions to `extract` from and to `distill`, and messages to `embed`.
    work: dict[str, int]
    rejects: int

    @classmethod
    async def read(
        cls,
        settings: EngineSettings,
        ingester: Ingester,
        database: Database,
        seconds: float | None = None,
    ) -> Self:
        """The database gets `seconds` to answer."""
        users = await asyncio.to_thread(ingester.users)
        async with asyncio.timeout(seconds), database.connection(EVERYONE) as connection:
            work = dict(await sql.count_waiting(connection))
            cursors = {row[0]: row async for row in sql.list_offsets(connection, user_id=users)}
        rejects = work.pop("rejects")
        if settings.embedding_model.lower() == "off":
            del work["embed"]
        if settings.distill == "off":
            del work["distill"]
        unread = _unread((ingester.folder / user for user in users), cursors)
        return cls(await asyncio.to_thread(list, unread), work, rejects)


def _unread(folders: Iterable[Path], cursors: dict[str, Row]) -> Iterator[Unread]:
    for folder in folders:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if not (is_journal(entry.name) and entry.is_file()):
                    continue
                stat, cursor = entry.stat(), cursors.get(tailer.key(entry.path))
                offset = cursor["offset_bytes"] if cursor else 0
                # Bytes that the engine has seen and left, such as half a line, are no lag.
                left = cursor and cursor["state"] != "behind" and cursor["signature"]
                if stat.st_size > offset and not (left and left == tailer.signature(stat)):
                    yield Unread(entry.path, offset, stat.st_size - offset, stat.st_ctime)
