"""Schemathesis against the real server, and the bad JSON that it does not generate."""

import asyncio
import json
import os
import sys

import pytest

#: FUZZ_EXAMPLES=200 FUZZ_SEED=7 makes a longer run, or another one.
EXAMPLES, SEED = os.environ.get("FUZZ_EXAMPLES", "5"), os.environ.get("FUZZ_SEED", "1")
CHECKS = "not_a_server_error,response_schema_conformance,content_type_conformance"
FINE = {"path": "/memories/a.md", "kind": "message", "how": "recall"}
FINE["messages"] = [{"role": "user", "content": "bees"}]


async def test_no_generated_request_is_a_server_error_or_breaks_the_schema(engine, client, journal):
    journal("s", "I keep bees", user="mira")
    token = await engine.people.add("mira")
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{client.base_url}/openapi.json"),
        *("--header", f"Authorization: Bearer {token}", "--checks", CHECKS, "--no-color"),
        *("--phases", "fuzzing", "--max-examples", EXAMPLES, "--seed", SEED, "--no-shrink"),
        *("--generation-database", "none", "--suppress-health-check", "all"),
        *("--request-timeout", "120", "--max-redirects", "0"),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
        env=os.environ | {"NO_PROXY": "*"},
    )
    report = (await process.communicate())[0].decode()
    assert process.returncode == 0 and " passed" in report, report


@pytest.mark.parametrize(
    "value", ['"\\u0000"', '"a\\ud800"', "NaN", "[" * 3000 + "]" * 3000], ids=len
)
async def test_json_that_nothing_can_store_is_no_server_error(client, journal, value):
    journal("s", "I keep bees")
    added = await client.post("/api/memories", json={"text": "The queen is called Beatrix"})
    id = (await client.get("/api/memories")).json()[0]["id"]
    document, failures = client.app.openapi(), []
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            content = operation.get("requestBody", {}).get("content", {})
            shape = content.get("application/json", {}).get("schema", {})
            if not (name := shape.get("items", shape).get("$ref", "").rpartition("/")[2]):
                continue
            model = document["components"]["schemas"][name]
            fine = {field: FINE.get(field, "bees") for field in model.get("required", ())}
            for field, kind in model["properties"].items():
                body = fine | {field: ["?"] if kind.get("type") == "array" else "?"}
                text = json.dumps([body] if "items" in shape else body).replace('"?"', value)
                headers = {"Content-Type": "application/json"}
                url = path.format(id=id)
                response = await client.request(method, url, content=text, headers=headers)
                failures += [(method, path, field)] * response.is_server_error
    assert added.is_success and failures == []
