"""All of the engine's queued and periodic work."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

from pgqueuer import AsyncpgDriver, Queries, QueueManager

from context_engine.agenda.notify import AT_ONCE
from context_engine.agenda.ringing import Ringer
from context_engine.distill.summariser import Summariser
from context_engine.engine import Engine
from context_engine.ingest.watcher import Watcher
from context_engine.memory.backup import dump_daily
from context_engine.retry import describe, every
from context_engine.store.database import Database
from context_engine.store.dumps import seal_notes
from context_engine.store.schema import changing_schema
from context_engine.transfer import inbox

log = logging.getLogger(__name__)

IDLE_SECONDS = 0.5
POLL_SECONDS = 1.0
RING_POLL_SECONDS = 0.25
WARM_SECONDS = 5
DUMP_CHECK_SECONDS = 600
UPKEEP_SECONDS = 3600
#: The job of an engine that was killed passes to another after this long.
HEARTBEAT, URGENT_HEARTBEAT = timedelta(seconds=20), timedelta(seconds=3)
#: After a queued job fails, this engine takes no other of its kind for this long.
FAILED_SECONDS, URGENT_FAILED_SECONDS = 15, 1


@dataclass(frozen=True)
class Job:
    """A kind of work that any one engine does, on whichever host.

    What is to do stays in the tables, and the queue holds only keys. So a job may be lost or
    repeated: `due` names it again for as long as it is undone.
    """

    name: str
    #: The keys to queue, each with how long it should wait. Asked every `seconds`.
    due: Callable[[], Awaitable[Mapping[str, timedelta]]]
    seconds: float
    run: Callable[[str], Awaitable[object]]
    #: How many one engine runs at once.
    at_once: int = 1
    #: Whether someone waits for it, so that it is soon tried again after a failure or a kill.
    urgent: bool = False


async def work(engine: Engine) -> None:
    """Run until cancelled. Each part waits out its own failures, so none stops another."""
    settings, database = engine.settings, engine.database
    watcher = Watcher(engine.ingester, rescan_seconds=settings.rescan_seconds, watch=settings.watch)
    ringer = Ringer(engine.agenda)
    summariser = Summariser(settings, database)

    async def summaries_due() -> dict[str, timedelta]:
        return dict.fromkeys(await summariser.users_due(), timedelta())

    async def upkeep_due() -> dict[str, timedelta]:
        return {"everyone": timedelta()}

    async def upkeep(_: str) -> None:
        await engine.memory.audit.expire(settings.audit_days)
        await engine.influence.prune()
        await engine.agenda.prune()

    jobs = [
        Job("ring", ringer.rings_due, RING_POLL_SECONDS, ringer.ring, at_once=4, urgent=True),
        Job("send", ringer.sends_due, RING_POLL_SECONDS, ringer.send, AT_ONCE, urgent=True),
        Job("upkeep", upkeep_due, UPKEEP_SECONDS, upkeep),
    ]
    if settings.distill != "off":
        jobs.append(Job("distill", summaries_due, POLL_SECONDS, summariser.catch_up))
    # Each host does these for itself, since they need its files or its processor.
    periodic: list[tuple[float, str, Callable[[], Awaitable[object]]]] = [
        (IDLE_SECONDS, "Embedding", engine.embed),
        (IDLE_SECONDS, "Summarising", engine.extract),
        (WARM_SECONDS, "Loading Apprise", ringer.warm),
        (DUMP_CHECK_SECONDS, "The daily dump", partial(dump_daily, settings, database)),
        (UPKEEP_SECONDS, "Encrypting old dumps", partial(asyncio.to_thread, seal_notes, settings)),
        (UPKEEP_SECONDS, "Expiring sessions", engine.forgetting.expire),
        (IDLE_SECONDS, "The job queue", partial(run_queue, database, jobs)),
    ]
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(watcher.run())
        tasks.create_task(inbox.watch(engine))
        for seconds, name, step in periodic:
            tasks.create_task(every(seconds, name, step))


async def run_queue(database: Database, jobs: list[Job]) -> None:
    """Queue what is due and take any engine's jobs, until cancelled or the database fails."""

    async def feed(job: Job) -> None:
        while True:
            for key, wait in (await job.due()).items():
                unique = f"{job.name}/{key}"
                await queries.enqueue(
                    job.name, key.encode(), 0, wait, dedupe_key=unique, on_conflict="skip"
                )
            await asyncio.sleep(job.seconds)

    async def take(job: Job) -> None:
        # A manager for each kind, so that a slow kind never holds up another.
        manager, room = QueueManager(queries), asyncio.Semaphore(job.at_once)
        heartbeat = URGENT_HEARTBEAT if job.urgent else HEARTBEAT
        running: set[asyncio.Task[Any]] = set()

        @manager.entrypoint(job.name)
        async def handle(queued: Any) -> None:
            if task := asyncio.current_task():
                running.add(task)
                task.add_done_callback(running.discard)
            async with room:
                try:
                    await job.run(queued.payload.decode())
                except Exception as error:  # PgQueuer would store its message, which may be speech
                    log.warning(
                        "A %s job failed, and will be retried: %s", job.name, describe(error)
                    )
                    await asyncio.sleep(URGENT_FAILED_SECONDS if job.urgent else FAILED_SECONDS)

        taking = asyncio.create_task(
            manager.run(
                heartbeat / 4, 1, max_concurrent_tasks=job.at_once + 1, heartbeat_timeout=heartbeat
            )
        )
        try:
            await asyncio.shield(taking)
        finally:
            manager.shutdown.set()
            await _cancel({*running, taking})  # or the manager would wait for its jobs

    async with database.dedicated() as connection:
        queries = Queries(AsyncpgDriver(connection))
        async with changing_schema(connection):
            if not await queries.schema_is_installed():
                await queries.install(create_schema=False)
        await queries.upgrade()
        tasks = {asyncio.create_task(part(job)) for job in jobs for part in (feed, take)}
        try:
            for ended in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                ended.result()
        finally:
            await _cancel(tasks)


async def _cancel(tasks: set[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
