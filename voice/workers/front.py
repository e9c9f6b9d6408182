"""The front: it holds the port and the guard, and gives all of a user's requests to one worker.

So whatever a process keeps for a user, such as waiting sessions, the count of calls and the search
index, is right as it stands. Only the budget, the metrics and notifications span workers.
"""

import asyncio
import logging
import socket
import tempfile
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from fastapi import FastAPI
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.types import Scope

from context_engine.agenda.listening import Listeners
from context_engine.engine import Engine
from context_engine.errors import AnnieError, SettingError
from context_engine.http.app import create_app
from context_engine.retry import Backoff
from voice import web
from voice.engine_process import STEADY_SECONDS, child, engine_process
from voice.settings import Settings
from voice.workers.channel import FRONT, Channel, answering
from voice.workers.metrics import added
from voice.workers.requests import Forward
from voice.workers.rings import stand_in

log = logging.getLogger(__name__)

#: A worker is asked for its metrics this often, and is killed if it takes that long to answer.
CHECK_SECONDS, FROZEN_SECONDS = 5, 25
SCRAPE_SECONDS, STOP_SECONDS = 1, 6


@asynccontextmanager
async def with_workers(
    settings: Settings,
    count: int,
    say: Callable[[str], None],
    user: str,
    wyoming: socket.socket | None,
) -> AsyncIterator[tuple[FastAPI, "Workers"]]:
    """The front's app, once every worker is ready."""
    async with AsyncExitStack() as stack:
        engine = await stack.enter_async_context(Engine.open(settings))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="annie-")))
        listeners = Listeners(engine.database, engine.agenda.clock)
        await stack.enter_async_context(aclosing(listeners))
        await stack.enter_async_context(answering(folder / FRONT, partial(stand_in, listeners)))
        workers = Workers(settings, folder, count, wyoming)
        stack.push_async_callback(workers.close)
        app = create_app(engine, user)
        lines, app.state.socket_options = await workers.start()
        await stack.enter_async_context(engine_process(settings))
        for line in [*lines, f"Workers: {count}"]:
            say(line)
        app.user_middleware.append(Middleware(Forward, workers.connect))
        app.state.metrics.registry.register(workers)
        app.state.metrics.refresh = workers.refresh
        web.mount(app)
        yield app, workers


@dataclass(eq=False)
class _Worker:
    path: Path
    wyoming: socket.socket | None
    ready: bool = False
    metrics: list[Metric] = field(default_factory=list)
    process: asyncio.subprocess.Process | None = None

    async def ask(self, type: str, **fields: object) -> Any:
        """The answer, or None if the worker is not there."""
        with suppress(OSError):
            channel = await Channel.open(self.path, {"type": type, **fields})
            with closing(channel):
                return await channel.receive()
        return None

    async def refresh(self) -> None:
        self.metrics = await self.ask("metrics") or self.metrics


class Workers(Collector):
    """Keeps the workers running, and knows whose each user is."""

    def __init__(
        self, settings: Settings, folder: Path, count: int, wyoming: socket.socket | None
    ) -> None:
        self._settings = settings
        self._all = [_Worker(folder / str(n), None if n else wyoming) for n in range(count)]
        self._of: dict[str, _Worker] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._counted: list[Metric] = []  # by workers that have died
        self._draining = False

    async def start(self) -> Any:
        """Return the first one's greeting. It starts alone, since it may have to download."""

        async def start(worker: _Worker) -> Any:
            greeting = asyncio.get_running_loop().create_future()
            self._tasks.append(asyncio.create_task(self._keep_running(worker, greeting)))
            return await greeting

        first = await start(self._all[0])
        await asyncio.gather(*map(start, self._all[1:]))
        return first

    async def connect(self, user: str, scope: Scope) -> Channel:
        """A channel to the user's worker. One who has none gets that with the fewest users."""
        for _ in range(len(self._all) + 1):
            if not ((worker := self._of.get(user)) and worker.ready):
                users = Counter(self._of.values())
                ready = (one for one in self._all if one.ready)
                if not (worker := min(ready, key=users.__getitem__, default=None)):
                    break
                self._of[user] = worker
            try:
                return await Channel.open(worker.path, scope)
            except ConnectionError:  # it has died this moment
                worker.ready = False
        raise HTTPException(503, "Annie is starting again. Try in a moment.")

    async def refresh(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(SCRAPE_SECONDS):
                await asyncio.gather(*(worker.refresh() for worker in self._all))

    def collect(self) -> Iterator[Metric]:
        ready = sum(worker.ready for worker in self._all)
        yield GaugeMetricFamily("annie_workers", "Workers that take calls now.", ready)
        yield from added(self._counted, *(worker.metrics for worker in self._all))

    async def drain(self, seconds: float) -> None:
        self._draining = True
        await asyncio.gather(*(worker.ask("drain", seconds=seconds) for worker in self._all))

    async def close(self) -> None:
        """Have each worker end its sessions and stop. It fails if one of them does."""
        tasks, self._tasks = self._tasks, []
        running = [one.process for one in self._all if one.ready and one.process]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        if tasks and any(process.returncode for process in running):
            raise AnnieError("A worker did not stop cleanly. The log says why.")

    async def _keep_running(self, worker: _Worker, greeting: asyncio.Future[Any]) -> None:
        backoff, clock = Backoff("A worker"), asyncio.get_running_loop().time
        passed = [worker.wyoming.fileno()] if worker.wyoming else []
        arguments = ["call-worker", str(worker.path), str(len(self._all)), *map(str, passed)]
        while not self._draining:
            began = clock()
            async with child(self._settings, arguments, STOP_SECONDS, passed) as worker.process:
                watching = asyncio.create_task(self._watch(worker, greeting))
                try:
                    status = await worker.process.wait()
                finally:
                    watching.cancel()
                    self._lose(worker)
            if not greeting.done():
                kind = SettingError if status == 2 else AnnieError
                return greeting.set_exception(kind("A worker could not start."))
            if clock() - began > STEADY_SECONDS:
                backoff = Backoff("A worker")
            async with backoff:
                raise AnnieError(f"it stopped with status {status}.")
        return None

    async def _watch(self, worker: _Worker, greeting: asyncio.Future[Any]) -> None:
        while not (said := await worker.ask("hello")):
            await asyncio.sleep(0.05)
        worker.ready = not self._draining
        if not greeting.done():
            greeting.set_result(said)
        with suppress(TimeoutError):
            while True:
                await asyncio.wait_for(worker.refresh(), FROZEN_SECONDS)
                await asyncio.sleep(CHECK_SECONDS)
        log.error("A worker has not answered for %d seconds, and is replaced.", FROZEN_SECONDS)
        if worker.process:
            worker.process.kill()

    def _lose(self, worker: _Worker) -> None:
        lasting = [metric for metric in worker.metrics if metric.type != "gauge"]
        self._counted = added(self._counted, lasting)
        self._of = {user: one for user, one in self._of.items() if one is not worker}
        worker.ready, worker.metrics = False, []
