"""The MCP server, as the official client sees it."""

import asyncio
import json
import os
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client
from mcp.client.stdio import StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from context_engine.http.app import create_app
from context_engine.http.listening import listen, serving
from context_engine.memory.records import Draft, Origin
from context_engine.transfer.importing import import_paths
from tests.fixtures.engine import ANNIE
from tests.fixtures.forgetting import whereabouts
from tests.waiting import until

READING = {
    *("search_sessions", "get_briefing", "get_agenda", "get_lists"),
    *("read_graph", "search_nodes", "open_nodes"),
}
WRITING = {
    *("add_reminder", "add_to_list", "move_item", "mark_item"),
    *("create_entities", "create_relations", "add_observations"),
    *("delete_entities", "delete_relations", "delete_observations"),
}
ODILE = {"name": "Odile", "entityType": "person", "observations": ["Keeps bees", "Speaks Dutch"]}
ACME = {"name": "Acme", "entityType": "company", "observations": []}
WORKS = {"from": "Odile", "to": "Acme", "relationType": "works_at"}
EMPTY = {"entities": [], "relations": []}


@asynccontextmanager
async def served(engine):
    """Yields `connect(token, query, **options)`, which opens a client on `/mcp`."""

    @asynccontextmanager
    async def connect(token=None, query="", **options):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        async with httpx2.AsyncClient(headers=headers, trust_env=False) as http:
            transport = streamable_http_client(f"{url}/mcp{query}", http_client=http)
            async with Client(transport, **options) as client:
                yield client

    with listen("127.0.0.1", 0) as listener:
        async with serving(create_app(engine), listener) as url:
            yield connect


async def call(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.structured_content


async def failure(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error
    return " ".join(block.text for block in result.content)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_graph_tools_have_the_reference_servers_shapes(engine, mode):
    async with served(engine) as connect, connect(mode=mode) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools.keys() == READING | WRITING
        relation = tools["create_relations"].input_schema["properties"]["relations"]["items"]
        assert relation["required"] == ["from", "to", "relationType"]

        created = await client.call_tool("create_entities", {"entities": [ODILE, ACME, ODILE]})
        assert created.structured_content == {"entities": [ODILE, ACME]}
        assert json.loads(created.content[0].text) == [ODILE, ACME]
        assert await call(client, "create_entities", entities=[ODILE]) == {"entities": []}
        assert await call(client, "create_relations", relations=[WORKS] * 2) == {
            "relations": [WORKS]
        }
        assert await call(client, "read_graph") == {"entities": [ODILE, ACME], "relations": [WORKS]}
        assert await call(client, "search_nodes", query="DUTCH") == {
            "entities": [ODILE],
            "relations": [WORKS],
        }
        assert await call(client, "open_nodes", names=["Acme", "Nobody"]) == {
            "entities": [ACME],
            "relations": [WORKS],
        }
        more = [{"entityName": "Odile", "contents": ["Keeps bees", "Keeps hens"]}]
        assert await call(client, "add_observations", observations=more) == {
            "results": [{"entityName": "Odile", "addedObservations": ["Keeps hens"]}]
        }

        less = [{"entityName": "Odile", "observations": ["Keeps hens", "Keeps goats"]}]
        assert await call(client, "delete_observations", deletions=less) == {
            "success": True,
            "message": "Deleted 1 of 2 observations.",
        }
        await call(client, "delete_relations", relations=[WORKS])
        assert await call(client, "read_graph") == {"entities": [ODILE, ACME], "relations": []}
        await call(client, "create_relations", relations=[WORKS])
        await call(client, "delete_entities", entityNames=["Acme"])
        assert await call(client, "read_graph") == {"entities": [ODILE], "relations": []}


async def test_annie_and_the_client_share_one_memory(engine, journal):
    journal("s", "The ferry leaves at nine.")
    await engine.memory.add("default", Draft("I live in Porto."), Origin("cli"))
    async with served(engine) as connect, connect() as client:
        (user,) = (await call(client, "read_graph"))["entities"]
        assert (user["name"], user["observations"]) == ("user", ["I live in Porto."])
        (hit,) = (await call(client, "search_sessions", query="ferry"))["hits"]
        assert (hit["session"], hit["text"]) == ("s", "The ferry leaves at nine.")
        assert not (await call(client, "search_sessions", query="ferry", since="2026-04-01"))[
            "hits"
        ]

        await call(client, "create_entities", entities=[ODILE, ACME])
        await call(client, "create_relations", relations=[WORKS])
        briefing = (await call(client, "get_briefing"))["text"]
        assert "works_at Acme (about Odile)" in briefing
        assert "Porto" in briefing
    entries = await engine.memory.audit.entries("default")
    logged = {entry.action for entry in entries if entry.actor == "mcp"}
    assert logged >= {"read graph", "search", "briefing", "write fact"}


async def test_bad_arguments_change_nothing_and_name_the_cause(engine):
    async with served(engine) as connect, connect() as client:
        await call(client, "create_entities", entities=[ODILE])
        additions = [{"entityName": name, "contents": ["Rows"]} for name in ("Odile", "Ravi")]
        assert "Ravi not found" in await failure(client, "add_observations", observations=additions)
        assert "Acme not found" in await failure(client, "create_relations", relations=[WORKS])
        for bad in ({"name": " "}, {"name": "x" * 201}, {"observations": "one"}):
            problem = await failure(client, "create_entities", entities=[ACME, ACME | bad])
            assert f"entities.1.{next(iter(bad))}" in problem
        assert "since" in await failure(client, "search_sessions", query="x", since="never")
        assert "no tool" in await failure(client, "drop_graph")
        assert await call(client, "read_graph") == {"entities": [ODILE], "relations": []}


async def test_writes_pass_the_gate(engine, open_engine):
    secret = ACME | {"observations": ["The password is hunter2!x9", "Makes anvils"]}
    async with served(engine) as connect, connect() as client:
        assert "password" in await failure(client, "create_entities", entities=[secret])
        before = await call(client, "read_graph")
        assert before["entities"] == [ACME | {"observations": ["Makes anvils"]}]
    assert await whereabouts(engine, "hunter2") == set()

    async with (
        open_engine(ANNIE_MEMORY="review") as careful,
        served(careful) as connect,
        connect() as client,
    ):
        held = await client.call_tool("create_entities", {"entities": [ODILE]})
        assert (held.is_error, held.structured_content) == (False, {"entities": []})
        assert "waits for approval" in held.content[-1].text
        assert "review" in await failure(client, "delete_entities", entityNames=["Acme"])
        assert await call(client, "read_graph") == before
        for item in await careful.memory.pending("default"):
            await careful.memory.approve("default", item.id, Origin("cli"))
        assert (await call(client, "open_nodes", names=["Odile"]))["entities"] == [ODILE]


async def test_the_token_decides_the_user_and_whether_it_may_write(engine):
    async with served(engine) as connect:
        mira, ravi = await engine.people.add("mira"), await engine.people.add("ravi")
        reader = await engine.people.add("mira", read_only=True)
        async with connect(mira, "?scope=work") as client:
            await call(client, "create_entities", entities=[ACME])
        async with connect(mira) as client:
            await call(client, "create_entities", entities=[ODILE])
        async with connect(ravi) as client:
            assert await call(client, "read_graph", user="mira") == EMPTY
            await call(client, "delete_entities", entityNames=["Odile"])
        async with connect(reader) as client:
            assert {tool.name for tool in (await client.list_tools()).tools} == READING
            for tool in WRITING:
                assert "read-only" in await failure(client, tool, entityNames=["Odile"])
            assert (await call(client, "read_graph"))["entities"] == [ODILE]
        async with connect(reader, "?scope=work") as client:
            assert (await call(client, "read_graph"))["entities"] == [ACME, ODILE]


async def test_a_memory_file_imports_once_and_is_served_on_standard_streams(
    engine, annie, tmp_path
):
    nicknamed = ODILE | {"observations": [*ODILE["observations"], "Called Pickle", "Has a terrier"]}
    records = [{"type": "relation", **WORKS}, {"type": "entity", "observations": []}]
    records += [{"type": "entity", **entity} for entity in (nicknamed, ACME)]
    path = tmp_path / "memory.jsonl"
    path.write_text("\n".join(map(json.dumps, records)))
    report = await import_paths(engine, "mira", {path: path.name})
    assert (report.memories, report.rejected) == (7, 1)
    assert "record 2: name" in str(report.skipped[0])

    (terrier,) = [m.id for m in await engine.memory.memories("mira") if "terrier" in m.text]
    for target in ({"matching": "pickle"}, {"memory": terrier}):
        await engine.forgetting.erase(await engine.forgetting.plan("mira", **target))
    assert (await import_paths(engine, "mira", {path: path.name})).memories == 0
    assert await whereabouts(engine, "pickl", "terrier") == set()

    arguments = [*ANNIE[1:], "mcp", "--user", "mira"]
    command = StdioServerParameters(command=ANNIE[0], args=arguments, env=dict(os.environ))
    async with Client(command) as client:
        assert await call(client, "read_graph") == {"entities": [ODILE, ACME], "relations": [WORKS]}
        await call(client, "delete_entities", entityNames=["Odile", "Acme"])
    assert await engine.memory.memories("mira") == []


async def test_a_signal_ends_the_command_while_its_client_is_silent(engine, annie):
    pipes = dict.fromkeys(("stdin", "stdout"), asyncio.subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(*ANNIE, "mcp", **pipes)
    process.stdin.write(b'not JSON\n{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
    assert json.loads(await process.stdout.readline())["id"] == 1
    process.terminate()
    assert await until(lambda: process.returncode) == 130
    process.stdin.close()
