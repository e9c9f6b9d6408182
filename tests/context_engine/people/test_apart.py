"""Every route and MCP tool, tried with another user's ids, with a read-only token and with none.

The requests are built from the schemas, so a new route or tool is walked without being listed.
"""

import io
import itertools
import zipfile

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from context_engine.mcp.tools import TOOLS
from tests.fixtures.engine import query

SECRET = "Rexford"  # in everything that tomas has, and in no request
PUBLIC = {"/healthz", "/api/sign-in", "/api/sign-out"}
READING_POSTS = {"/api/ask", "/api/influence/resolve", "/mcp"}
NOTE = "/memories/dog.md"
RELATION = {"from": "user", "to": "dog", "relationType": "owns"}
ARGUMENTS = {
    "query": "dog",
    "model": "annie",
    "input": "dog",
    "messages": [{"role": "user", "content": "What is my dog called?"}],
    "name": "dog",
    "text": "Changed",
    "at": "tomorrow at 9 am",
    "state": "done",
    "started_at": "2026-03-04T09:00:00Z",
    "names": ["user", "dog"],
    "entityNames": ["user", "dog"],
    "entities": [{"name": "vet", "entityType": "person", "observations": ["Is kind"]}],
    "relations": [RELATION],
    "observations": [{"entityName": "dog", "contents": ["Barks"]}],
    "deletions": [{"entityName": "dog", "observations": ["Has a collar"]}],
}


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


async def call_tool(client, token, name, /, **arguments):
    message = {"name": name, "arguments": arguments}
    response = await client.post(
        "/mcp?user=tomas",
        json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": message},
        headers=bearer(token) | {"Accept": "application/json, text/event-stream"},
    )
    return response.raise_for_status().json()["result"]


@pytest.fixture
async def tomas(engine, client, journal):
    """His token and the ids of what he has."""
    path = journal("walk", f"My dog is called {SECRET}", ("assistant", "Nice"), user="tomas")
    with path.open("a") as file:
        file.write(
            '{"type":"trace","id":"r1","at":"2026-03-04T09:00:03Z","reply":"m2",'
            '"uses":[{"kind":"message","id":"walk/m1","how":"recall"}]}\n'
        )
    journal("own", "I have a cat", user="tomas2")
    await engine.ingest()
    token = await engine.people.add("tomas")
    note = {"path": NOTE, "text": f"The dog is {SECRET}"}
    (await client.put("/api/notes", json=note, headers=bearer(token))).raise_for_status()
    entities = [
        {"name": "dog", "entityType": "pet", "observations": ["Has a collar", f"Is {SECRET}"]},
        {"name": "user", "entityType": "person", "observations": []},
    ]
    await call_tool(client, token, "create_entities", entities=entities)
    await call_tool(client, token, "create_relations", relations=[RELATION])
    walk = {"text": f"Walk {SECRET}", "at": "tomorrow at 8 am"}
    for route, body in (("agenda", walk), ("lists", {"name": "dog", "text": f"{SECRET}'s lead"})):
        (await client.post(f"/api/{route}", json=body, headers=bearer(token))).raise_for_status()
    ids = await query(
        engine,
        f"SELECT id FROM memories WHERE text LIKE '%{SECRET}%' UNION SELECT id FROM notes",
    )
    assert len(ids) == 4
    return token, ["walk", "walk/m1", "walk/m2", *(id for (id,) in ids)]


def requests(client, ids):
    """For each operation, a request with each id in every place that takes one."""
    document = client.app.openapi()
    for (path, operations), id in itertools.product(document["paths"].items(), ids):
        values = {"id": id, "q": "dog", "question": "dog", "path": NOTE} | ARGUMENTS
        for method, operation in operations.items() if path not in PUBLIC | {"/mcp"} else ():
            names = {one["name"] for one in operation.get("parameters", ()) if one["required"]}
            asked = {"user": "tomas"} | {name: values[name] for name in names}
            content = operation.get("requestBody", {}).get("content", {})
            shape = content.get("application/json", {}).get("schema", {}).get("$ref")
            if path == "/api/forget":
                targets = {"session": id, "memory": id, "messages": [id], "matching": "dog"}
                bodies = [{name: target, "confirm": True} for name, target in targets.items()]
            elif path == "/api/influence/resolve":
                kinds = ("message", "memory", "note")
                bodies = [[{"kind": kind, "id": id, "how": "recall"} for kind in kinds]]
            elif shape:
                model = document["components"]["schemas"][shape.rpartition("/")[2]]
                bodies = [{name: values[name] for name in model.get("required", ["at"])}]
            else:
                bodies = [None]
            for body in bodies:
                yield (
                    path,
                    method,
                    client.build_request(
                        method, path.format(id=id, model=id), params=asked, json=body
                    ),
                )


async def walk(client, token, ids):
    """Each distinct request's route, status and readable answer."""
    answers, sent = [], set()
    for path, method, request in requests(client, ids):
        if (key := (method, request.url, request.content)) not in sent:
            sent.add(key)
            request.headers.update(bearer(token) if token else {})
            response = await client.send(request)
            text = response.content
            if response.headers.get("content-type") == "application/zip":
                with zipfile.ZipFile(io.BytesIO(text)) as archive:
                    text = b"".join(map(archive.read, archive.namelist()))
            answers.append((method, path, response.status_code, text.decode()))
    return answers


async def use_tools(client, token, ids):
    results = {}
    for (name, tool), id in itertools.product(TOOLS.items(), ids):
        required = tool.arguments.model_json_schema().get("required", ())
        arguments = {field: (ARGUMENTS | {"id": id})[field] for field in required}
        if (key := (name, arguments.get("id"))) not in results:
            results[key] = await call_tool(client, token, name, **arguments)
    return results


async def all_of_tomas(engine):
    found = []
    for table in ("sessions", "messages", "records", "memories", "notes", "uses", "erasures"):
        found += await query(engine, f"SELECT t::text FROM {table} t WHERE user_id = 'tomas'")
    return {*found, *((p, p.read_bytes()) for p in engine.settings.transcripts.glob("tomas/*"))}


async def test_another_user_reads_nothing_and_changes_nothing(engine, client, tomas):
    before, token = await all_of_tomas(engine), await engine.people.add("tomas2")
    answers = await walk(client, token, tomas[1])
    assert [a for a in answers if SECRET in a[3] or a[2] >= 500] == []
    assert {status for _, path, status, _ in answers if "{id}" in path} == {404}
    assert SECRET not in str(await use_tools(client, token, tomas[1]))
    everything = {"everything": True, "confirm": True}
    (await client.post("/api/forget", json=everything, headers=bearer(token))).raise_for_status()
    assert await all_of_tomas(engine) == before


async def test_a_read_only_token_reads_it_all_and_changes_nothing(engine, client, tomas):
    await engine.extract("tomas")  # which a digest would otherwise do, whoever asks for it
    before, token = await all_of_tomas(engine), await engine.people.add("tomas", read_only=True)
    answers = await walk(client, token, tomas[1])
    for method, path, status, _ in answers:
        assert (status == 403) == (method != "get" and path not in READING_POSTS), (method, path)
    # The same requests that show another user nothing do find the secret for its owner.
    assert len({path for _, path, _, text in answers if SECRET in text}) >= 14
    results = await use_tools(client, token, tomas[1])
    assert all(
        one["isError"] == (TOOLS[name].effect != "reads") for (name, _), one in results.items()
    )
    assert sum(SECRET in str(result) for result in results.values()) >= 6
    assert await all_of_tomas(engine) == before


async def test_another_user_cannot_join_a_chat_or_hear_a_call_of_his(engine, client, tomas):
    async def chat(token, *texts):
        roles = itertools.cycle(["user", "assistant"])
        body = {"user": "tomas", "messages": [{"role": next(roles), "content": t} for t in texts]}
        headers = bearer(token) | {"X-Chat-Id": "walk"}
        response = await client.post("/v1/chat/completions", json=body, headers=headers)
        return response.json()["choices"][0]["message"]["content"]

    async def call(token):
        url = str(client.base_url.copy_with(scheme="ws", raw_path=b"/v1/realtime?user=tomas"))
        keyed = ["realtime", f"openai-insecure-api-key.{token}"]
        async with connect(url, subprotocols=keyed, proxy=None) as socket:
            await socket.send('{"type": "response.create"}')
            return await anext(event async for event in socket if "response.done" in event)

    other, reader = await engine.people.add("tomas2"), await engine.people.add("t", read_only=True)
    assert SECRET in await chat(tomas[0], "How is my dog?") and SECRET in await call(tomas[0])
    assert SECRET not in await chat(other, "How is my dog?", "Well.", "What is my dog called?")
    assert SECRET not in await call(other)
    for token, status in ((reader, 403), ("nobody", 401)):
        with pytest.raises(InvalidStatus) as refused:
            await call(token)
        assert refused.value.response.status_code == status
        assert b'"error"' in refused.value.response.body


async def test_no_token_means_nobody(client, tomas):
    assert {status for _, _, status, _ in await walk(client, None, ["walk"])} == {401}
    for path in ("/mcp", "/docs", "/openapi.json", "/static", "/api/sign-in/", "/nowhere"):
        assert (await client.post(path)).status_code == 401
