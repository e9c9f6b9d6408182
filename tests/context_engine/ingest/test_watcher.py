import asyncio
import fcntl
import random
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager

import pytest

from context_engine.ingest.watcher import READERS
from context_engine.recall import index
from context_engine.store.queries import sql
from tests.fixtures.engine import ANNIE, append, message, query, stored, working
from tests.waiting import until

NO_TIMER = {"ANNIE_RESCAN_SECONDS": 86_400, "ANNIE_DISTILL": "off"}
NO_EVENTS = {"ANNIE_RESCAN_SECONDS": 0.05, "ANNIE_WATCH": "off", "ANNIE_DISTILL": "off"}

# Runs `ingest`, and is killed once the named step of the second batch is done.
DIES_AFTER = """
import asyncio, os, signal, sys
from asyncpg.transaction import Transaction
from context_engine.store.queries import sql
from context_engine.engine import Engine
from voice.settings import Settings

owner = Transaction if sys.argv[1] == "commit" else sql
real, calls = getattr(owner, sys.argv[1]), []

async def step(*arguments, **keywords):
    await real(*arguments, **keywords)
    calls.append(1)
    if len(calls) == 2:
        os.kill(os.getpid(), signal.SIGKILL)

async def main():
    async with Engine.open(Settings.load()) as engine:
        engine.database.analyse = lambda: asyncio.sleep(0)  # its commit is no batch's
        setattr(owner, sys.argv[1], step)
        await engine.ingest()

asyncio.run(main())
"""


async def lands(engine, session, texts, user="default"):
    async def level():
        return await stored(engine, session, user) == texts

    return await until(level)


async def progress(engine):
    """Messages stored, and lines consumed after the header, as of one instant."""
    statement = "SELECT (SELECT count(*) FROM messages), (SELECT max(line) - 1 FROM journals)"
    ((messages, lines),) = await query(engine, statement)
    return messages, lines or 0


@contextmanager
def worker():
    with subprocess.Popen([*ANNIE, "engine", "--worker"], stdin=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


async def test_file_events_alone_bring_in_lines_new_users_and_renamed_files(open_engine, journal):
    path = journal("s", "One", end=False)
    async with open_engine(**NO_TIMER) as engine, working(engine):
        await lands(engine, "s", ["One"])
        append(path, message("m2", "Two"))
        await lands(engine, "s", ["One", "Two"])
        journal("t", "Three", user="tomas")
        await lands(engine, "t", ["Three"], "tomas")
        draft = path.with_suffix(".part")
        draft.write_bytes(path.read_bytes() + message("m3", "Four"))
        draft.replace(path)
        await lands(engine, "s", ["One", "Two", "Four"])


async def test_the_watch_returns_after_the_folder_is_deleted(open_engine, journal):
    folder = journal("s", "One").parents[1]
    async with open_engine(**NO_TIMER | {"ANNIE_RESCAN_SECONDS": 0.1}) as engine, working(engine):
        await lands(engine, "s", ["One"])
        shutil.rmtree(folder)
        journal("t", "Two")
        await lands(engine, "t", ["Two"])


async def test_lines_written_during_an_outage_land_after_it(open_engine, journal, outage, caplog):
    path = journal("s", "One", end=False)
    async with open_engine(**NO_TIMER) as engine, working(engine):
        await lands(engine, "s", ["One"])
        async with outage():
            append(path, message("m2", "Two"))
            await until(lambda: "Ingest failed" in caplog.text)
        await lands(engine, "s", ["One", "Two"])
        assert not await query(engine, "SELECT FROM rejects")


async def test_a_backlog_holds_up_neither_another_user_nor_a_live_call(open_engine, journal):
    live = journal("live", end=False, user="busy")
    for number in range(8):
        journal(f"s{number}", *["Filler"] * 1000, user="busy")
    async with open_engine(**NO_TIMER) as engine:
        real, order = engine.ingester.batch, []

        async def batch(user, paths):
            if not order:
                journal("s", "Hello", user="quiet")
                append(live, message("m1", "Hello"))
                await asyncio.sleep(1)  # for the events to arrive
            result = await real(user, paths)
            order.append(await query(engine, "SELECT FROM messages WHERE text = 'Hello'"))
            return result

        engine.ingester.batch = batch
        async with working(engine):
            await until(lambda: order and len(order[-1]) == 2)
    assert [len(found) for found in order].index(2) < 6


async def test_a_user_whose_lock_an_import_holds_keeps_nobody_else_waiting(open_engine, journal):
    blocked = (
        "SELECT FROM pg_stat_activity WHERE datname = current_database() "
        "AND wait_event_type = 'Lock' AND query LIKE '%INSERT INTO users%'"
    )
    live = journal("live", "One", end=False, user="quiet")
    async with open_engine(**NO_TIMER) as engine, working(engine):
        await lands(engine, "live", ["One"], "quiet")
        async with engine.database.transaction("busy") as importing:
            await sql.lock_user(importing, user_id="busy")
            for number in range(2 * READERS):
                journal(f"s{number}", "Imported", user="busy")
            await until(lambda: query(engine, blocked))
            append(live, message("m2", "Two"))
            await lands(engine, "live", ["One", "Two"], "quiet")
            assert await query(engine, blocked)
        await lands(engine, "s0", ["Imported"], "busy")


async def test_indexing_a_batch_lets_other_work_run(engine, journal, monkeypatch):
    loop, real, events = asyncio.get_running_loop(), index.describe, []

    def describe(*arguments, **options):
        events.append("loop" if threading.current_thread() is threading.main_thread() else "thread")
        loop.call_soon_threadsafe(events.append, "other work")
        return real(*arguments, **options)

    monkeypatch.setattr(index, "describe", describe)
    journal("s", "Short", "Short", "Long " * 1000)
    await engine.ingest()
    assert events == ["loop", "other work", "loop", "other work", "thread", "other work"]


async def test_a_killed_watcher_without_events_catches_up_with_a_renamed_open_file(
    open_engine, journal, annie
):
    path, torn = journal("s", "One", end=False), message("m2", "Café")
    middle = torn.index("é".encode()) + 1
    async with open_engine(**NO_EVENTS) as engine:
        with path.open("ab", buffering=0) as writer:
            fcntl.flock(writer, fcntl.LOCK_SH)
            writer.write(torn[:middle])
            with worker():
                await lands(engine, "s", ["One"])
            path.rename(path.with_name("renamed.jsonl"))
            with worker() as process:
                writer.write(torn[middle:])
                await lands(engine, "s", ["One", "Café"])
                writer.write(message("m3", "Three"))
                await lands(engine, "s", ["One", "Café", "Three"])
                process.stdin.close()
                assert await asyncio.to_thread(process.wait, 60) == 0
        assert not await query(engine, "SELECT FROM rejects")


@pytest.mark.parametrize("step", ["lock_user", "save_messages", "save_cursors", "commit"])
async def test_rows_and_offset_move_together_wherever_the_engine_dies(engine, journal, annie, step):
    texts = [f"Line {number}" for number in range(2100)]
    journal("s", *texts, end=False)
    assert subprocess.run([sys.executable, "-c", DIES_AFTER, step]).returncode == -9
    done = 1999 if step == "commit" else 999
    assert await progress(engine) == (done, done)
    assert (await engine.ingest()).messages == len(texts) - done
    assert await stored(engine, "s") == texts


async def test_two_engines_killed_at_random_lose_and_double_nothing(open_engine, journal, annie):
    chance, path, texts = random.Random(7), journal("s", end=False), []

    async def write():
        while True:
            for _ in range(10):
                texts.append(f"Line {len(texts)}")
                append(path, message(f"m{len(texts)}", texts[-1]))
            await asyncio.sleep(0.05)

    async def moved(since):
        messages, lines = await progress(engine)
        assert messages == lines
        return messages > since

    async with open_engine(**NO_TIMER) as engine:
        writing = asyncio.create_task(write())
        for _ in range(2):
            before, _ = await progress(engine)
            with worker(), worker():
                await until(lambda: moved(before))  # noqa: B023
                await asyncio.sleep(chance.uniform(0, 0.3))
        writing.cancel()
        await engine.ingest()
        assert await stored(engine, "s") == texts
        assert await progress(engine) == (len(texts), len(texts))
        assert await query(engine, "SELECT messages FROM sessions") == [(len(texts),)]
