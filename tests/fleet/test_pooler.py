"""Annie through a real PgBouncer in transaction mode."""

import asyncio
import secrets
from contextlib import suppress

import asyncpg
import pytest

from context_engine.store import database as module
from context_engine.store.database import Database
from context_engine.store.queries import EVERYONE, NOBODY
from tests.fixtures.engine import query, working
from tests.waiting import until


@pytest.mark.parametrize("superuser", [True, False])
async def test_row_security_holds_while_all_share_one_session(
    pooler, database_url, open_engine, journal, superuser
):
    direct, admin = database_url, await asyncpg.connect(database_url)
    if not superuser:
        role, name = f"r{secrets.token_hex(6)}", await admin.fetchval("SELECT current_database()")
        await admin.execute(f"CREATE ROLE {role} LOGIN; ALTER DATABASE {name} OWNER TO {role}")
        direct = direct.replace("//annie@", f"//{role}@")
    await admin.close()
    users = ["mira", "tomas"]
    for user in users:
        journal("s", f"I am {user}.", user=user)

    async def look(user):
        for _ in range(15):
            with suppress(asyncpg.DivisionByZeroError):
                async with engine.database.connection(user) as connection:
                    await asyncio.sleep(0)
                    seen = await connection.fetch("SELECT user_id FROM messages ORDER BY 1")
                    assert [row[0] for row in seen] == [u for u in users if user in (u, EVERYONE)]
                    await connection.execute(f"SELECT 1 / {secrets.randbelow(3)}")

    with pooler(1, direct) as url:
        async with open_engine() as engine:
            await engine.ingest()
            await asyncio.gather(*map(look, [*users, EVERYONE, NOBODY] * 2))
            with pytest.raises(asyncpg.InsufficientPrivilegeError):
                async with engine.database.transaction("mira") as connection:
                    await connection.execute("INSERT INTO users VALUES ('olga')")
        stranger = await asyncpg.connect(url, statement_cache_size=0)
        left = await stranger.fetchrow(
            "SELECT current_setting('annie.user'), current_user = session_user, "
            "(SELECT count(*) FROM pg_prepared_statements)"
        )
        await stranger.close()
    assert tuple(left) == ("", True, 0)


async def test_engines_that_start_together_migrate_through_it(pooler):
    async def start(url):
        await (database := Database(url)).open()
        async with database.connection(EVERYONE) as connection:
            count = await connection.fetchval("SELECT count(*) FROM migrations")
        await database.close()
        return count

    with pooler(3) as url:
        assert len(set(await asyncio.gather(*(start(url) for _ in range(4))))) == 1


async def test_calls_jobs_ringing_and_forgetting_work_with_two_direct_connections(
    pooler, serve, claude, open_engine
):
    with pooler(5):
        annie = await serve(ANNIE_TIMEZONE="UTC")
        async with open_engine() as engine, working(engine):
            async with annie.call() as call:
                await call.type("Remember that my dog is called Biscuit.")
                await call.type("Set a timer for one second.")
                seen = []
                call.on_message = seen.append
                await until(lambda: any("'due'" in str(message) for message in seen))
                named = (
                    "SELECT count(*) FROM pg_stat_activity WHERE application_name ~ '^annie \\d'"
                )
                assert await query(engine, f"{named} AND datname = current_database()") == [(2,)]
            await annie.journal(call)
            assert "Biscuit" in (await engine.briefing("default")).text
            await engine.forgetting.erase(
                await engine.forgetting.plan("default", matching="Biscuit")
            )
            assert "Biscuit" not in (await engine.briefing("default")).text
            assert "through a pooler" in (await engine.checks())[0].detail


async def test_a_pooler_with_no_way_past_it_is_named(pooler, open_engine, monkeypatch):
    monkeypatch.setattr(module, "NOTIFY_SECONDS", 0.2)
    with pooler(2):
        monkeypatch.delenv("ANNIE_DATABASE_DIRECT_URL")
        async with open_engine() as engine:
            (check,) = await engine.checks()
            assert not check.ok and "Set ANNIE_DATABASE_DIRECT_URL" in check.remedy
