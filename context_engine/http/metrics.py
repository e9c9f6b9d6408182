"""`/metrics`, for Prometheus. It covers all users, and so holds no name and no speech."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from fastapi import Response
from prometheus_client import CollectorRegistry, Gauge, ProcessCollector, generate_latest

from context_engine.errors import AnnieError
from context_engine.ingest.backlog import Backlog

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
        #: Awaited before each scrape, for what is counted in other processes.
        self.refresh: Callable[[], Awaitable[None]] | None = None
        # Since when each journal has waited at an offset. Further writes move the file's own time.
        self._waiting: dict[tuple[str, int], float] = {}

    async def scrape(self) -> Response:
        """Latency, tokens, recall, ingest lag and queue depth, in Prometheus's text format."""
        if self.refresh:
            await self.refresh()
        now = CollectorRegistry()
        up = Gauge("annie_database_up", "Whether the database answered.", registry=now)
        with suppress(AnnieError, TimeoutError):
            await self._measure(now)
            up.set(1)
        text = generate_latest(self.registry) + generate_latest(now)
        return Response(text, media_type=CONTENT_TYPE)

    async def _measure(self, now: CollectorRegistry) -> None:
        engine = self._engine
        backlog = await Backlog.read(
            engine.settings, engine.ingester, engine.database, DATABASE_SECONDS
        )
        unread = backlog.unread
        self._waiting = {one[:2]: self._waiting.get(one[:2], one.changed) for one in unread}

        def gauge(name: str, meaning: str, value: float) -> None:
            Gauge(f"annie_{name}", meaning, registry=now).set(value)

        lag = max(0, time.time() - min(self._waiting.values())) if unread else 0
        gauge("ingest_lag_seconds", "How long this host's oldest unread line has waited.", lag)
        gauge("ingest_lag_bytes", "Unread bytes on this host.", sum(one.size for one in unread))
        gauge("rejected_lines", "Lines that were set aside.", backlog.rejects)
        depth = Gauge("annie_queue_depth", "Work that waits, on all hosts.", ["work"], registry=now)
        for work, count in backlog.work.items():
            depth.labels(work).set(count)
