"""The engine's background work: the watcher, embedding and summaries."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from context_engine.activity import call_is_live
from context_engine.distill.jobs import Jobs, extract_batch
from context_engine.engine import EMBEDDINGS_A_STEP, Engine
from context_engine.ingest.watcher import Watcher
from context_engine.memory.backup import dump_daily
from context_engine.retry import Backoff
from context_engine.store.dumps import seal_notes
from context_engine.transfer import inbox

IDLE_SECONDS = 0.5
DUMP_CHECK_SECONDS = 600
UPKEEP_SECONDS = 3600


async def work(engine: Engine) -> None:
    """Run until cancelled. Each part waits out its own failures, so none stops another."""
    settings, database = engine.settings, engine.database
    watcher = Watcher(engine.ingester, rescan_seconds=settings.rescan_seconds, watch=settings.watch)

    async def embed() -> int:
        return await engine.searcher.embed(limit=EMBEDDINGS_A_STEP)

    async def repeat(name: str, step: Callable[[], Awaitable[int | None]]) -> None:
        backoff = Backoff(name)
        while True:
            async with backoff:
                if call_is_live(settings.home) or not await step():
                    await asyncio.sleep(IDLE_SECONDS)

    async def every(seconds: float, name: str, step: Callable[[], Awaitable[object]]) -> None:
        backoff = Backoff(name)
        while True:
            async with backoff:
                await step()
                await asyncio.sleep(seconds)

    async with asyncio.TaskGroup() as tasks:
        dump = partial(dump_daily, settings, database)
        tasks.create_task(every(DUMP_CHECK_SECONDS, "The daily dump", dump))
        seal = partial(asyncio.to_thread, seal_notes, settings)
        tasks.create_task(every(UPKEEP_SECONDS, "Encrypting old dumps", seal))
        expire_audit = partial(engine.memory.audit.expire, settings.audit_days)
        tasks.create_task(every(UPKEEP_SECONDS, "Expiring the audit log", expire_audit))
        tasks.create_task(every(UPKEEP_SECONDS, "Expiring sessions", engine.forgetting.expire))
        tasks.create_task(every(UPKEEP_SECONDS, "Pruning uses", engine.influence.prune))
        tasks.create_task(watcher.run())
        tasks.create_task(inbox.watch(engine))
        tasks.create_task(repeat("Embedding", embed))
        tasks.create_task(repeat("Summarising", partial(extract_batch, settings, database, None)))
        if settings.distill != "off":
            tasks.create_task(repeat("The job queue", Jobs(settings, database).run))
