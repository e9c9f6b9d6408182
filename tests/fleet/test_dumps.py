"""Dumps of curated memory, and the ways to back up and restore a home."""

import asyncio
import json
import shutil
import stat
import subprocess

import pytest

from context_engine.embedded.postgres import POSTGRES
from context_engine.embedded.programs import install
from context_engine.engine import Engine
from context_engine.errors import AnnieError
from context_engine.memory.backup import dump_daily
from context_engine.memory.records import Draft, Origin
from context_engine.store import dumps, schema
from context_engine.transfer.importing import import_paths
from tests.fixtures.engine import query, working
from tests.waiting import until

OWNER = Origin("cli")
KEY = "correct-horse-battery-staple-and-then-some"
NOTE = "Likes jasmine tea\nThe safe opens with zanzibar\n"


async def curate(engine, user="default"):
    for text in ("My sister is called Odile", "My nickname is Zanzibar"):
        await engine.memory.add(user, Draft(text), OWNER)
    create = {"command": "create", "path": "/memories/a.md", "file_text": NOTE}
    await engine.memory.notes.run(user, create, OWNER)


def files(home, user="default"):
    return sorted(dumps.folder(home, user).glob("*.json"))


async def lose_the_database(engine):
    await query(engine, "DROP SCHEMA annie CASCADE")
    schema.forget_store(engine.settings.home)


async def restore(engine, path):
    assert (await import_paths(engine, "default", {path: path.name})).ok
    return await engine.memory.dump("default", decrypted=True)


@pytest.mark.parametrize("key", ["", KEY], ids=["plain", "encrypted"])
async def test_the_daily_dump_restores_what_a_lost_database_held(open_engine, home, key):
    async with open_engine(ANNIE_ENCRYPTION_KEY=key, ANNIE_DISTILL="off") as engine:
        await curate(engine)
        await engine.memory.add("tomas", Draft("I keep bees"), OWNER)
        before = await engine.memory.dump("default", decrypted=True)
        async with working(engine):
            await until(lambda: files(home) and files(home, "tomas"))
        await lose_the_database(engine)
    (path,) = files(home)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert ("jasmine" in path.read_text(), "bees" in path.read_text()) == (not key, False)
    async with open_engine() as engine:
        assert await restore(engine, path) == await restore(engine, path) == before


async def test_old_dumps_go_only_when_a_new_one_is_made(open_engine, home):
    dumps.folder(home, "default").mkdir(parents=True)
    old = [f"2020-01-0{day}.json" for day in range(1, 5)]
    for name in (*old, "2019-01-01-before-0002_search.json"):
        (dumps.folder(home, "default") / name).write_text("{}")
    async with open_engine(ANNIE_DUMPS_KEPT=2) as engine:
        await dump_daily(engine.settings, engine.database)
        assert len(files(home)) == 5
        await curate(engine)
        await dump_daily(engine.settings, engine.database)
    upgrade, last, today = files(home)
    assert ("before" in upgrade.name, last.name) == (True, old[-1])
    assert len(json.loads(today.read_text())["memories"]) == 2


@pytest.mark.parametrize("key", ["", KEY], ids=["plain", "encrypted"])
async def test_forgetting_reaches_the_dumps_and_spares_the_rest(open_engine, home, key):
    async with open_engine(ANNIE_ENCRYPTION_KEY=key) as engine:
        await curate(engine)
        await dump_daily(engine.settings, engine.database)
        await engine.forgetting.erase(await engine.forgetting.plan("default", matching="zanzibar"))
        (path,) = files(home)
        data = json.loads(path.read_text())
        assert [memory["text"] for memory in data["memories"]] == ["My sister is called Odile"]
        assert [engine.memory.seal.open(n["text"]) for n in data["notes"]] == [
            "Likes jasmine tea\n"
        ]
        await lose_the_database(engine)
    # The ledger is carried out again on the new database, which must not cost the only copy.
    async with open_engine() as engine:
        await engine.ingest()
        restored = json.dumps(await restore(engine, path))
    assert "Odile" in restored and "jasmine" in restored and "zanzibar" not in restored.lower()


async def test_a_key_that_is_set_later_reaches_the_earlier_dumps(open_engine, home):
    async with open_engine(ANNIE_DISTILL="off") as engine:
        await curate(engine)
        await dump_daily(engine.settings, engine.database)
    (path,) = files(home)
    async with open_engine(ANNIE_ENCRYPTION_KEY=KEY) as engine, working(engine):
        await until(lambda: "jasmine" not in path.read_text())
        assert engine.memory.seal.open(json.loads(path.read_text())["notes"][0]["text"]) == NOTE


async def test_no_migration_runs_without_a_dump_of_the_older_schema(open_engine, home, monkeypatch):
    async with open_engine() as engine:
        await curate(engine)
        before = await engine.memory.dump("default")
    (home / "ruin.sql").write_text("DELETE FROM memories; DELETE FROM notes;")
    monkeypatch.setitem(schema.MIGRATIONS, "9999_ruin", home / "ruin.sql")

    (home / "dumps").touch()
    with pytest.raises(AnnieError, match="Cannot save a copy of memory"):
        async with open_engine():
            pass
    (home / "dumps").unlink()
    async with open_engine() as engine:
        assert not await engine.memory.memories("default")
        (path,) = files(home)
        assert path.name.endswith("-before-9999_ruin.json")
        assert await restore(engine, path) == before


async def test_pg_dump_and_pg_restore_bring_back_everything(open_engine, journal, database_url):
    async def run(program, *arguments, **options):
        command = [programs / program, "--dbname", database_url, *arguments]
        done = await asyncio.to_thread(subprocess.run, command, capture_output=True, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    journal("s", "I keep bees")
    async with open_engine() as engine:
        programs = await install(POSTGRES, engine.settings.cache)
        await curate(engine)
        await engine.ingest()
        before = await engine.memory.dump("default")
        backup = await run("pg_dump", "--schema=annie", "--format=custom")
        journal("t", "Said after the backup", "And this")
        await engine.forgetting.erase(await engine.forgetting.plan("default", matching="bees"))
        await query(engine, "DROP SCHEMA annie CASCADE")
    await run("pg_restore", "--no-owner", "--no-privileges", input=backup)
    async with open_engine() as engine:
        assert (await engine.ingest()).messages == 2
        assert await engine.memory.dump("default") == before
        assert not await engine.search("default", "bees")


async def test_a_copy_of_a_stopped_home_opens_whole(configure, journal, home):
    journal("s", "I keep bees")
    original = home / "original"
    original.mkdir(0o711)
    (home / "transcripts").rename(original / "transcripts")
    async with Engine.open(configure(ANNIE_HOME=original, ANNIE_EMBEDDING_MODEL="off")) as engine:
        await curate(engine)
        await engine.ingest()
        before = await engine.memory.dump("default")
    shutil.copytree(original, home / "copy")
    shutil.rmtree(original)
    async with Engine.open(configure(ANNIE_HOME=home / "copy")) as engine:
        assert (await engine.ingest()).messages == 0
        assert await engine.memory.dump("default") == before
        assert await engine.search("default", "bees")
