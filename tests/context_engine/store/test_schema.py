"""The shape of the database, row-level security, and which databases a home will use."""

import asyncio
import json
import os
import re
import subprocess
import uuid
from contextlib import AsyncExitStack

import asyncpg
import pytest

from context_engine.embedded.postgres import POSTGRES
from context_engine.embedded.programs import install
from context_engine.errors import MemoryUnavailableError
from context_engine.store import schema
from context_engine.store.queries import EVERYONE, sql, sql_folder
from context_engine.store.schema import UnfitStoreError
from tests.fixtures.engine import query

SHARED = {"migrations", "store"}
TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'annie'"


async def test_every_table_and_key_starts_with_the_user_and_is_in_annies_schema(engine):
    keys = await query(
        engine,
        """SELECT relnamespace::regnamespace::text, relname, attname, kind FROM (
            SELECT conrelid, conkey[1], contype::text FROM pg_constraint WHERE contype IN ('p', 'f')
            UNION SELECT confrelid, confkey[1], 'target' FROM pg_constraint WHERE contype = 'f'
            UNION SELECT indrelid, indkey[0], 'unique' FROM pg_index WHERE indisunique
        ) AS keys (owner, first, kind)
        JOIN pg_class ON pg_class.oid = owner
        LEFT JOIN pg_attribute ON attrelid = owner AND attnum = first
        WHERE relnamespace::regnamespace::text NOT LIKE 'pg\\_%' AND relname <> ALL ($1)""",
        list(SHARED),
    )
    assert [key for key in keys if (key[0], key[2]) != ("annie", "user_id")] == []
    tables = {name for (name,) in await query(engine, TABLES)} - SHARED
    assert {name for _, name, _, kind in keys if kind == "p"} == tables


async def test_the_citus_script_distributes_every_table_after_those_it_refers_to(
    engine, open_engine
):
    script = (sql_folder() / "citus.sql").read_text()
    async with engine.database.connection(EVERYONE) as connection:
        # Citus is not here. This stand-in shows only that the script runs, and what it asks for.
        await connection.execute(
            """CREATE TEMP TABLE asked (n serial, name text);
            CREATE FUNCTION create_distributed_table(t regclass, c text, colocate_with text)
            RETURNS void LANGUAGE sql
            AS $$INSERT INTO asked (name) SELECT t WHERE c = 'user_id'$$"""
        )
        await connection.execute(script)
        order = [name for (name,) in await connection.fetch("SELECT name FROM asked ORDER BY n")]
    assert sorted(order) == sorted({name for (name,) in await query(engine, TABLES)} - SHARED)
    references = "SELECT conrelid::regclass::text, confrelid::regclass::text FROM pg_constraint"
    for table, target in await query(engine, f"{references} WHERE contype = 'f'"):
        assert order.index(target) < order.index(table)
    async with open_engine() as restarted:
        assert not await query(restarted, "SELECT FROM pg_class WHERE relrowsecurity")


@pytest.fixture(params=["superuser", "ordinary role"])
async def login(request, database_url):
    """A URL for the test's database. The ordinary role may create a schema, and nothing else."""
    if request.param == "superuser":
        return database_url
    role, admin = f"role_{uuid.uuid4().hex}", await asyncpg.connect(database_url)
    name = await admin.fetchval("SELECT current_database()")
    await admin.execute(f"CREATE ROLE {role} LOGIN; GRANT CREATE ON DATABASE {name} TO {role}")
    await admin.close()
    return database_url.replace("//annie@", f"//{role}@")


async def test_only_a_whole_restore_is_used(open_engine, login, journal):
    async def run(program, *arguments, **options):
        return await asyncio.to_thread(
            subprocess.run,
            [programs / program, "--dbname", login, *arguments],
            capture_output=True,
            env=os.environ | {"PGOPTIONS": "-c annie.user=*"},
            **options,
        )

    async def restore(*arguments):
        await run("psql", "-c", "DROP SCHEMA annie CASCADE", check=True)
        flags = ["--enable-row-security", "--single-transaction", "--no-owner", "--no-privileges"]
        await run("pg_restore", *flags, *arguments, input=backup.stdout, check=True)

    path = journal("s", "I keep bees")
    async with open_engine(ANNIE_DATABASE_URL=login) as engine:
        programs = await install(POSTGRES, engine.settings.cache)
        await engine.ingest()
    path.unlink()
    flags = ["--enable-row-security", "--schema=annie", "--format=custom"]
    backup = await run("pg_dump", *flags, check=True)
    await restore("--section=pre-data", "--section=data")
    with pytest.raises(schema.UnfitStoreError, match="no foreign keys"):
        async with open_engine(ANNIE_DATABASE_URL=login):
            pass
    await restore()
    async with open_engine(ANNIE_DATABASE_URL=login) as engine:
        assert await engine.search("default", "bees")


async def test_a_query_that_forgets_its_filter_reaches_nobody_else(open_engine, login, journal):
    journal("s", "My dog is Rex", user="tomas")
    journal("s", "My dog is Bo", user="tomas2")
    async with open_engine(ANNIE_DATABASE_URL=login) as engine:
        await engine.ingest()
        await engine.derive()
        await query(
            engine,
            """INSERT INTO memories (user_id, id, kind, text, subject, status, origin, valid_from,
            said_at, gist, terms) VALUES ('tomas2', 'f', 'fact', '', '', 'active', '', now(), now(),
            '', '{}')""",
        )
        relations = await query(
            engine,
            "SELECT table_name FROM information_schema.columns "
            "WHERE table_schema = 'annie' AND column_name = 'user_id'",
        )
        everything = " UNION ".join(f"SELECT user_id FROM {name}" for (name,) in relations)
        for user, seen in (("tomas", {"tomas"}), ("", set()), (EVERYONE, {"tomas", "tomas2"})):
            async with engine.database.connection(user) as connection:
                assert {name for (name,) in await connection.fetch(everything)} == seen

        async with engine.database.connection("tomas") as connection:
            assert await connection.execute("UPDATE messages SET text = 'Gone'") == "UPDATE 1"
            assert await connection.execute("DELETE FROM memories") == "DELETE 0"
            with pytest.raises(asyncpg.InsufficientPrivilegeError):
                await sql.lock_user(connection, user_id="mira")
        unguarded = await query(
            engine,
            "SELECT relname FROM pg_class WHERE relnamespace = 'annie'::regnamespace "
            "AND relkind = 'r' AND NOT (relrowsecurity AND relforcerowsecurity)",
        )
        assert {name for (name,) in unguarded} == SHARED


async def test_row_level_security_changes_no_plan_and_no_estimate(engine):
    await query(engine, "INSERT INTO users SELECT generate_series(1, 200)")
    await query(
        engine, "INSERT INTO forgotten SELECT user_id, n, 'm' FROM users, generate_series(1, 40) n"
    )
    await query(engine, "ANALYZE forgotten")
    plans = []
    for user in ("7", EVERYONE):  # the login is a superuser, to whom no policy applies
        async with engine.database.connection(user) as connection:
            explain = "EXPLAIN (FORMAT JSON) SELECT * FROM forgotten WHERE user_id = '7'"
            plan = json.loads(await connection.fetchval(explain))[0]["Plan"]
            plans.append((plan["Node Type"], plan["Plan Rows"]))
    assert plans[0] == plans[1] and plans[0][0] != "Seq Scan"


async def test_an_emptied_database_stops_annie_until_it_is_accepted(open_engine, journal, annie):
    journal("s", "I keep bees")
    async with open_engine() as engine:
        await engine.ingest()
        await query(engine, "DROP SCHEMA annie CASCADE")
        for _ in range(2):
            with pytest.raises(MemoryUnavailableError):
                await engine.ingest()
        assert (await engine.briefing("default")).status == "unavailable"
        with pytest.raises(UnfitStoreError, match=r"is empty.*annie store accept"):
            async with open_engine():
                pass
        accepted = annie("store", "accept")
        assert accepted.returncode == 0, accepted.stderr
        assert "bees" in (await engine.briefing("default")).text


async def test_another_store_is_refused_by_its_id(engine, open_engine):
    ((other,),) = await query(engine, "UPDATE store SET id = gen_random_uuid() RETURNING id")
    with pytest.raises(UnfitStoreError, match=f"is the store {other}"):
        async with AsyncExitStack() as stack:  # a running engine looks with each new connection
            for _ in range(10):
                await stack.enter_async_context(engine.database.connection())
    with pytest.raises(UnfitStoreError, match=f"is the store {other}"):
        async with open_engine():
            pass


async def test_a_newer_schema_is_refused_by_name(engine, open_engine):
    await query(engine, "INSERT INTO migrations VALUES ('9999_telepathy')")
    with pytest.raises(UnfitStoreError, match=r"newer Annie.*9999_telepathy"):
        async with open_engine():
            pass


async def test_an_upgrade_waits_for_older_servers_dumps_first_and_guards_new_tables(
    open_engine, home, monkeypatch
):
    upgrade = home / "9000_pets.sql"
    upgrade.write_text("CREATE TABLE pets AS SELECT user_id FROM notes; DELETE FROM notes")
    async with open_engine() as older:
        await query(older, "INSERT INTO users VALUES ('mira')")
        await query(
            older,
            """INSERT INTO notes
            (user_id, id, scope, path, status, version, text, chars, origin, at)
            VALUES ('mira', 'n1', '', '/memories/a', 'current', 1, 'Bees', 4, 'user', now())""",
        )
        monkeypatch.setitem(schema.MIGRATIONS, upgrade.stem, upgrade)
        with pytest.raises(UnfitStoreError, match=r"9000_pets.*older Annie"):
            async with open_engine():
                pass
    async with open_engine() as engine, engine.database.connection("tomas") as connection:
        assert await query(engine, "SELECT * FROM pets") == [("mira",)]
        assert not await connection.fetch("SELECT * FROM pets")
    (dump,) = home.glob("dumps/mira/*before-9000_pets.json")
    assert re.search(r'"text": "Bees"', dump.read_text())
