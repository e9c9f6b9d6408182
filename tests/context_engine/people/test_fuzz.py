"""Schemathesis against the real server, and a test for each thing that it has found."""

import asyncio
import os
import sys

#: FUZZ_EXAMPLES=200 FUZZ_SEED=7 makes a longer run, or another one.
EXAMPLES, SEED = os.environ.get("FUZZ_EXAMPLES", "8"), os.environ.get("FUZZ_SEED", "1")
CHECKS = "not_a_server_error,response_schema_conformance,content_type_conformance"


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
