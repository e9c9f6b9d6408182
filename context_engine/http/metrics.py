"""`/metrics`, for Prometheus. It covers all users, and so holds no name and no speech."""

import asyncio
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from fastapi import Response
from prometheus_client import CollectorRegistry, Gauge, ProcessCollector, generate_latest

from context_engine.errors import AnnieError
from context_engine.ingest import tailer
from context_engine.ingest.ingester import is_journal
from context_engine.store.queries import EVERYONE, Row, sql

if TYPE_CHECKING:
    from context_engine.engine import Engine


#: A scrape waits this long for the database, and then reports it as down.
DATABASE_SECONDS = 3.0
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class Metrics:
    """What this process has counted in `registry`, and the backlog as of each scrape.

    The backlog is read from the journals and the tables, so it shows a dead engine too.
    """

    def __init__(self, engine: "Engine") -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._engine = engine
        # Since when each journal has waited at an offset. Further writes move the file's own time.
        self._waiting: dict[tuple[str, int], float] = {}

    async def scrape(self) -> Response:
        """Latency, tokens, recall, ingest lag and queue depth, in Prometheus's text format."""
        now = CollectorRegistry()
        up = Gauge("annie_database_up", "Whether the database answered.", registry=now)
        with suppress(AnnieError, TimeoutError):
            await self._measure(now)
            up.set(1)
        text = generate_latest(self.registry) + generate_latest(now)
        return Response(text, media_type=CONTENT_TYPE)

    async def _measure(self, now: CollectorRegistry) -> None:
        engine = self._engine
        users = await asyncio.to_thread(engine.ingester.users)
        async with (
            asyncio.timeout(DATABASE_SECONDS),
            engine.database.connection(EVERYONE) as connection,
        ):
            counts = dict(await sql.count_waiting(connection))
            cursors = {row[0]: row async for row in sql.list_offsets(connection, user_id=users)}
        unread = await asyncio.to_thread(list, self._unread(users, cursors))
        self._waiting = {place: self._waiting.get(place, at) for place, at, _ in unread}

        def gauge(name: str, meaning: str, value: float) -> None:
            Gauge(f"annie_{name}", meaning, registry=now).set(value)

        lag = max(0, time.time() - min(self._waiting.values())) if unread else 0
        gauge("ingest_lag_seconds", "How long this host's oldest unread line has waited.", lag)
        gauge("ingest_lag_bytes", "Unread bytes on this host.", sum(size for *_, size in unread))
        gauge("rejected_lines", "Lines that were set aside.", counts.pop("rejects"))
        if engine.settings.embedding_model.lower() == "off":
            del counts["embed"]
        if engine.settings.distill == "off":
            del counts["distill"]
        depth = Gauge("annie_queue_depth", "Work that waits, on all hosts.", ["work"], registry=now)
        for work, count in counts.items():
            depth.labels(work).set(count)

    def _unread(
        self, users: Iterable[str], cursors: dict[str, Row]
    ) -> Iterator[tuple[tuple[str, int], float, int]]:
        """Each journal with bytes to read: its path and offset, when it changed, and how many."""
        for user in users:
            with suppress(OSError), os.scandir(self._engine.ingester.folder / user) as entries:
                for entry in entries:
                    if not (is_journal(entry.name) and entry.is_file()):
                        continue
                    stat, cursor = entry.stat(), cursors.get(tailer.key(entry.path))
                    offset = cursor["offset_bytes"] if cursor else 0
                    # Bytes that the engine has seen and left, such as half a line, are no lag.
                    left = cursor and cursor["state"] != "behind" and cursor["signature"]
                    if stat.st_size > offset and not (left and left == tailer.signature(stat)):
                        yield (entry.path, offset), stat.st_ctime, stat.st_size - offset
