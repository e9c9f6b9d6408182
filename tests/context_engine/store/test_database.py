import asyncio
import socket
from contextlib import suppress

import asyncpg
import psutil
import pytest

from context_engine import engine as engine_module
from context_engine.engine import Engine
from context_engine.errors import MemoryUnavailableError
from context_engine.store import database as module
from context_engine.store import schema
from context_engine.store.database import Database
from context_engine.store.queries import EVERYONE, sql
from tests.fixtures.engine import query
from tests.waiting import until


async def test_engines_that_start_together_apply_each_migration_once(database_url):
    async def start():
        database = Database(database_url)
        async with database.connection(EVERYONE) as connection:
            names = await connection.fetch("SELECT name FROM migrations")
        await database.close()
        return sorted(name for (name,) in names)

    files = sorted(schema.MIGRATIONS)
    assert await asyncio.gather(*(start() for _ in range(4))) == [files] * 4


async def test_every_named_query_fits_the_schema(engine):
    async with engine.database.connection() as connection:
        for name in sql.available_queries:
            assert await connection.prepare(getattr(sql, name).sql), name


async def test_an_engine_opens_during_an_outage_and_recovers(open_engine, outage, journal):
    journal("s", "I keep bees")
    down = outage()
    await down.__aenter__()
    async with open_engine() as engine:
        with pytest.raises(MemoryUnavailableError, match="ANNIE_DATABASE_URL"):
            await engine.search("default", "bees")
        assert (await engine.briefing("default")).status == "unavailable"
        assert not (await engine.checks())[0].ok
        await down.__aexit__(None, None, None)
        assert "bees" in (await engine.briefing("default")).text


async def test_a_fault_in_a_query_is_no_outage_and_rolls_back(engine):
    with pytest.raises(asyncpg.DivisionByZeroError):
        async with engine.database.transaction(EVERYONE) as connection:
            await sql.lock_user(connection, user_id="a")
            await connection.execute("SELECT 1 / 0")
    assert not await query(engine, "SELECT FROM users")


async def test_the_briefing_keeps_its_deadline_while_the_database_is_stuck(engine, monkeypatch):
    monkeypatch.setattr(engine_module, "BRIEFING_SECONDS", 0.2)
    async with engine.database.transaction(EVERYONE) as connection:
        await connection.execute("LOCK sessions")
        assert (await engine.briefing("default")).status == "unavailable"
    monkeypatch.undo()
    assert (await engine.briefing("default")).status == "empty"


async def test_a_server_that_never_answers_is_an_outage_without_the_password(monkeypatch):
    monkeypatch.setitem(module._OPTIONS, "timeout", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        database = Database(f"postgresql://me:hunter2@127.0.0.1:{silent.getsockname()[1]}/annie")
        with pytest.raises(MemoryUnavailableError, match="does not answer") as caught:
            async with database.connection():
                pass
        await database.close()
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("analysed", [False, True])
async def test_ingest_is_not_quadratic_whatever_the_planner_knew(engine, journal, analysed):
    async def rows_read():
        await query(engine, "SELECT pg_stat_force_next_flush()")
        statement = """SELECT (SELECT sum(seq_tup_read) FROM pg_stat_user_tables)
            + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes)"""
        return (await query(engine, statement))[0][0]

    if analysed:
        for number in range(20):
            journal(f"s{number}", "One", "Two", user="earlier")
        await engine.ingest()
        await query(engine, "ANALYZE")
    journal("first", *["Word"] * 300)
    await engine.ingest()
    journal("long", *["Word"] * 2500)
    for number in range(500):
        journal(f"s{number}", "Word")
    before = await rows_read()
    assert (await engine.ingest()).messages == 3000
    read = await rows_read() - before
    by_index = await query(
        engine,
        "SELECT indexrelname, idx_tup_read FROM pg_stat_user_indexes",
    )
    assert 3000 < read < 3000 * 200, str(by_index)


async def test_a_frozen_engine_loses_its_lock_and_its_batch(engine, journal):
    journal("s", "One")
    with pytest.raises(MemoryUnavailableError):
        async with engine.database.transaction(EVERYONE) as frozen:
            assert await frozen.fetchval("SHOW idle_in_transaction_session_timeout") == "30s"
            await sql.lock_user(frozen, user_id="default")
            await sql.lock_user(frozen, user_id="half-done")
            await frozen.execute("SET LOCAL idle_in_transaction_session_timeout = 200")
            result = await engine.ingest()
    assert result.messages == 1
    assert await query(engine, "SELECT user_id FROM users") == [("default",)]


async def test_the_private_server_comes_back_after_a_crash(configure, journal, home):
    async def recovered():
        with suppress(MemoryUnavailableError):
            return await engine.ingest()

    journal("s", "One")
    async with Engine.open(configure(ANNIE_EMBEDDING_MODEL="off")) as engine:
        await engine.ingest()
        server = psutil.Process(int(next(home.rglob("postmaster.pid")).read_text().split()[0]))
        for process in (server, *server.children()):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        journal("t", "Two")
        assert (await until(recovered)).messages == 1
        assert {session.id for session in await engine.sessions("default")} == {"s", "t"}
