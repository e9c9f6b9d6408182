"""An import from start to end: files into journals, and journals into the database."""

import asyncio
import codecs
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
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
    async with importing(engine, user, me, encoding, progress) as run:
        converter = await run(paths)
    return converter.report


@asynccontextmanager
async def importing(
    engine: Engine,
    user: str | Asker,
    me: str | None = None,
    encoding: str | None = None,
    progress: Callable[[int], None] = lambda _: None,
) -> AsyncIterator[Callable[[Mapping[Path, str]], Awaitable[Converter]]]:
    """Several imports that share the scans of the journals. Their reports are whole at the end."""
    cancelled, pace = threading.Event(), Pace(engine.settings.home)

    def step(size: int) -> None:
        if cancelled.is_set() or any(map(cancelled.wait, pace.rests())):
            raise asyncio.CancelledError
        progress(size)

    async def run(paths: Mapping[Path, str]) -> Converter:
        converters.append(converter := Converter(store, asker.zone, me, codec, step))
        for path, name in paths.items():
            await asyncio.to_thread(converter.convert, path, name)
        return converter

    codec, converters = encoding and _codec(encoding), list[Converter]()
    await engine.ingest(name_of(user))  # which learns what other hosts have erased
    asker = await engine.memory.asker(user)
    store = Store(engine.settings.transcripts, asker.user)
    try:
        yield run
    finally:
        cancelled.set()
    await engine.ingest(asker.user)
    for converter in converters:  # memories point to their messages, so they go in last
        await _load_curated(engine, asker.user, converter)


async def _load_curated(engine: Engine, user: str, converter: Converter) -> None:
    report = converter.report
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


def _codec(name: str) -> str:
    try:
        "a".encode(name)  # refuses codecs that are not for text
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        raise SettingError("The encoding should be a name like utf-8, cp1251 or gbk.") from None
