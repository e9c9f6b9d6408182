"""PostgreSQL, the link to it and other engines, failing in the middle of the work."""

import asyncio
import signal
from contextlib import ExitStack

import asyncpg
import pytest

from tests.faults.promise import level, promise_is_kept
from tests.faults.rig import NO_TIMER, TIMER, link_to, stopped, worker
from tests.fixtures.engine import append, message, query
from tests.waiting import until

# A sequence counts the refusals, because a rollback does not take it back.
DISK_FULL = """DO $do$ BEGIN
    CREATE SEQUENCE refusals;
    CREATE FUNCTION disk_full() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
        PERFORM nextval('annie.refusals');
        RAISE disk_full;
    END $$;
    CREATE TRIGGER disk_full BEFORE INSERT ON journals EXECUTE FUNCTION disk_full();
END $do$"""


async def test_a_commit_whose_answer_is_lost_is_not_repeated(engine, journal, database_url):
    path = journal("s", "One", end=False)
    async with link_to(database_url) as link:
        with worker(ANNIE_DATABASE_URL=link.url, **NO_TIMER):
            await level(engine)
            for number in range(2, 5):
                link.cuts = 1
                append(path, message(f"m{number}", "Yes"))
                await until(lambda: not link.cuts)
                await level(engine)
            await promise_is_kept(engine)


async def test_a_database_without_room_makes_no_line_a_reject(engine, journal):
    await query(engine, DISK_FULL)
    journal("s", "One", "Two")
    with worker(**NO_TIMER):
        await until(lambda: query(engine, "SELECT FROM refusals WHERE last_value > 1"))
        assert not await query(engine, "SELECT FROM messages")
        await query(engine, "DROP TRIGGER disk_full ON journals")
        await promise_is_kept(engine)


async def test_a_call_goes_on_and_is_recorded_while_the_database_hangs(
    engine, serve, claude, database_url
):
    async with link_to(database_url) as link:
        annie = await serve(ANNIE_DATABASE_URL=link.url)
        async with annie.call() as call:
            link.flowing.clear()
            turns = [await call.type(text) for text in ("Who fixes the boiler?", "And the roof?")]
        said = await annie.journal(call, "message")
    assert [turn.reply for turn in turns] == ["I heard you."] * 2
    assert [turn.traces[-1]["recall"]["status"] for turn in turns] == ["late"] * 2
    assert (await engine.ingest()).messages == len(said) == 4
    await promise_is_kept(engine)


async def test_an_engine_frozen_in_a_batch_holds_nobody_up_and_resumes_harmlessly(engine, journal):
    freezes = """
from context_engine.store import database
database.IDLE_TRANSACTION_SECONDS = 1
signal_after("save_messages", signal.SIGSTOP)
"""
    path = journal("s", "One", "Two", end=False)
    with worker(freezes, **NO_TIMER) as frozen:
        await stopped(frozen)
        append(path, message("m3", "Three"))
        assert (await engine.ingest()).messages == 3
        frozen.send_signal(signal.SIGCONT)
        append(path, message("m4", "Read by the one that was frozen"))
        await promise_is_kept(engine)


async def test_engines_that_start_on_an_empty_database_at_once_both_work(
    open_engine, journal, database_url
):
    async def has_tables():
        connection = await asyncpg.connect(database_url)
        found = await connection.fetchval("SELECT to_regclass('annie.journals')")
        await connection.close()
        return found

    journal("s", *(f"Line {number}" for number in range(1500)))
    together = "import context_engine.jobs; os.kill(os.getpid(), signal.SIGSTOP)"
    with ExitStack() as stack:
        both = [stack.enter_context(worker(together, **TIMER)) for _ in range(2)]
        await asyncio.gather(*map(stopped, both))
        for process in both:
            process.send_signal(signal.SIGCONT)
        await until(has_tables)
        async with open_engine() as engine:
            await promise_is_kept(engine)
        assert [process.poll() for process in both] == [None, None]


@pytest.mark.parametrize("step", ["save_extract", "save_vectors"])
async def test_derived_work_commits_with_its_marker_or_not_at_all(open_engine, journal, step):
    model = {"ANNIE_EMBEDDING_MODEL": "Xenova/all-MiniLM-L6-v2"} if step == "save_vectors" else {}
    done, marker = {
        "save_extract": ("summaries", "SELECT FROM sessions WHERE summarised > 0"),
        "save_vectors": ("search_vectors", "SELECT FROM search_users WHERE embedded_seq > 0"),
    }[step]
    journal("s", "The boiler broke and Ravi is fixing it.", end=not model)
    async with open_engine(**model) as engine:
        with worker(f"signal_after({step!r}, signal.SIGKILL)", **NO_TIMER) as process:
            assert await until(process.poll) == -signal.SIGKILL
        assert await query(engine, f"SELECT FROM {done} UNION ALL {marker}") == []
        await engine.derive()
        assert await query(engine, f"SELECT FROM {done} UNION ALL {marker}") == [(), ()]
        await promise_is_kept(engine)
