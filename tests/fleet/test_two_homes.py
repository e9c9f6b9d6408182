"""Two hosts, each with its own home and journals, on one PostgreSQL."""

import json
import threading

import pytest

from context_engine.engine import Engine
from context_engine.memory.backup import dump_daily
from context_engine.memory.records import Draft, Origin
from tests.fakes.serving import Reply
from tests.faults.promise import level, promise_is_kept
from tests.faults.rig import TIMER, worker
from tests.fixtures.engine import query, session_bytes
from tests.waiting import until

QUICK_JOBS = """
from datetime import timedelta
from context_engine import jobs
jobs.HEARTBEAT, jobs.POLL_SECONDS = timedelta(seconds=2), 0.1
"""


@pytest.fixture
async def hosts(configure, database_url, home):
    """An engine for each of two homes."""

    def settings(name):
        return configure(ANNIE_HOME=home / name, ANNIE_EMBEDDING_MODEL="off", ANNIE_TIMEZONE="UTC")

    async with Engine.open(settings("east")) as east, Engine.open(settings("west")) as west:
        yield east, west


def record(host, id, *texts):
    path = host.settings.transcripts / "default" / f"{id}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(session_bytes(id, *texts))
    return path


def holding(host, word):
    files = [path for path in host.settings.home.rglob("*") if path.is_file()]
    return [path for path in files if word in path.read_bytes().lower()]


async def test_a_user_who_moves_between_hosts_is_briefed_on_both(hosts, serve, claude):
    east, west = [await serve(ANNIE_HOME=host.settings.home) for host in hosts]

    async def talk(annie, host, text):
        async with annie.call() as call:
            await call.type(text)
        await annie.journal(call)
        await host.ingest()
        return claude.streamed[-1].system

    await talk(east, hosts[0], "My dog is called Biscuit.")
    assert "Biscuit" in await talk(west, hosts[1], "The roof leaks over the pantry.")
    system = await talk(east, hosts[0], "Hello again.")
    assert "Biscuit" in system and "pantry" in system
    await promise_is_kept(hosts[0], unfiled=2)
    await promise_is_kept(hosts[1], unfiled=4)


async def test_a_warm_index_notices_what_another_host_adds_and_forgets(hosts):
    async def recalled(text):
        return [hit.text for hit in await west.recall("default", text)]

    east, west = hosts
    record(west, "w", "The roof leaks over the pantry")
    await west.ingest()
    await west.warm("default")
    assert not await recalled("Is my nickname Zanzibar?")
    record(east, "e", "My nickname is Zanzibar")
    await east.ingest()
    assert await recalled("Is my nickname Zanzibar?") == ["My nickname is Zanzibar"]
    await east.memory.add("default", Draft("My sister is called Odile"), Origin("cli"))
    assert "Odile" in (await west.briefing("default")).text
    await east.forgetting.erase(await east.forgetting.plan("default", matching="Zanzibar"))
    assert not await recalled("Is my nickname Zanzibar?")


@pytest.mark.parametrize("other_host", ["running", "stopped"])
async def test_forgetting_reaches_the_other_hosts_journals_and_dumps(hosts, other_host):
    east, west = hosts
    for host, id in zip(hosts, "ew", strict=True):
        record(host, id, "My nickname is Zanzibar", "I keep bees")
        await host.ingest()
    await east.memory.add("default", Draft("My nickname is Zanzibar"), Origin("cli"))

    async def forget():
        assert len(holding(west, b"zanzibar")) == 2
        await east.forgetting.erase(await east.forgetting.plan("default", matching="zanzibar"))
        assert not holding(east, b"zanzibar")

    if other_host == "stopped":
        await dump_daily(west.settings, west.database)
        await forget()
    with worker(ANNIE_HOME=west.settings.home, **TIMER):
        if other_host == "running":
            await until(lambda: list(west.settings.home.glob("dumps/default/*.json")))
            await forget()
        await until(lambda: not holding(west, b"zanzibar"))
        await promise_is_kept(west, unfiled=1)
    assert holding(west, b"i keep bees")
    assert await query(east, "SELECT text FROM messages") == [("I keep bees",)] * 2


async def test_a_killed_workers_job_finishes_once_on_the_other_host(hosts, claude):
    def notes(title):
        fields = {"summary": "Ravi is fixing the boiler.", "promises": [], "questions": []}
        return json.dumps({"title": title, "mood": ""} | fields)

    def engine_of(host):
        return worker(QUICK_JOBS, ANNIE_HOME=host.settings.home, ANNIE_DISTILL="on")

    east, west = hosts
    never = threading.Event()
    claude.jobs.add(Reply(notes("Broken boiler"), hold=never))
    claude.jobs.default = notes("Boiler")
    record(east, "s", "The boiler broke and Ravi is fixing it.")
    with engine_of(east):
        await until(lambda: claude.requests)
        record(east, "t", "Hello")
        await level(east)  # ingest goes on while the model is silent
    never.set()
    with engine_of(west):
        await until(lambda: query(west, "SELECT FROM summaries WHERE NOT extractive"))
        await until(lambda: query(west, "SELECT FROM pgqueuer HAVING count(*) = 0"))
    assert (await west.show("default", "s")).title == "Boiler"
    first = claude.requests[0].body
    assert [request.body for request in claude.requests].count(first) == 2
    await promise_is_kept(east)
