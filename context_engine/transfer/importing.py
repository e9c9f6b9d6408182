"""An import from start to end: files into journals, and journals into the database."""

import asyncio
import codecs
import threading
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from context_engine.activity import Pace
from context_engine.asker import Asker, name_of
from context_engine.engine import Engine
from context_engine.errors import AnnieError, MemoryUnavailableError, SettingError
from context_engine.transfer.convert import Converter
from context_engine.transfer.graph import load_graph
from context_engine.transfer.report import Report
from transcripts.importers.store import Store


async def import_paths(
    engine: Engine,
    user: str | Asker,
    paths: Mapping[Path, str],
    *,
    me: str | None = None,
    encoding: str | None = None,
    progress: Callable[[int], None] = lambda _: None,
) -> Report:
    """Import files, folders and zips, each with the name that the report should give it.

    It can be cancelled or repeated at any point. Embedding is left to the worker or `derive`.
    """
    cancelled, pace = threading.Event(), Pace(engine.settings.home)

    def step(size: int) -> None:
        if cancelled.is_set() or any(map(cancelled.wait, pace.rests())):
            raise asyncio.CancelledError
        progress(size)

    await engine.ingest(
        name_of(user)
    )  # which brings the ledger level with what other hosts have erased
    asker = await engine.memory.asker(user)
    store = Store(engine.settings.transcripts, user := asker.user)
    converter = Converter(store, asker.zone, me, encoding and _codec(encoding), step)
    try:
        for path, name in paths.items():
            await asyncio.to_thread(converter.convert, path, name)
    finally:
        cancelled.set()

    report = converter.report
    await engine.ingest(user)
    # Memories point to the messages that they came from, so they go in last.
    for name, found in converter.curated:
        try:
            if found.format == "mcp-memory":
                skip = partial(report.skip, name)
                report.memories += await load_graph(engine, user, found.data, skip)
            else:
                report.memories += sum((await engine.memory.restore(user, found.data)).values())
                await engine.forgetting.enforce(user)  # the copy may be older than an erasure
        except MemoryUnavailableError:
            raise
        except AnnieError as error:
            report.ok = False
            report.skip(name, str(error).removesuffix("."))
    return report


def _codec(name: str) -> str:
    try:
        "a".encode(name)  # refuses codecs that are not for text
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        raise SettingError("The encoding should be a name like utf-8, cp1251 or gbk.") from None
