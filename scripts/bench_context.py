"""Measure a very long call.

By default this is a simulation: the real server talks to the loopback Claude, which counts a token
for four characters and applies context edits as they are documented. With --ollama, a real model
takes the turns in a small window, and each prompt is read again in a large one to show any cut.

    .venv/bin/python scripts/bench_context.py [--turns N] [--ollama]
"""

import argparse
import asyncio
import json
import os
import random
import re
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import psutil
from bench import annie_serve, clean_home

from context_engine.embedded.ollama import chat_model
from tests.fakes.anthropic import FakeClaude
from tests.fakes.relay import relay
from tests.fakes.serving import Reply
from voice.clients.rtvi.client import Client
from voice.settings import Settings

TOOL_EVERY = 4  # turns
TOOL_TOKENS = 3000
SUMMARY_SECONDS = 3  # the simulated time to write a summary; the real one is unmeasured
SECONDS_BETWEEN_TURNS = {"background": 0.02}  # so that the call outlasts its summaries
SNAPSHOT_PAIRS, SECONDS_TO_SETTLE = 40, 0.1
WORDS = re.findall(
    r"\w+",
    "garden ferry dentist sister recipe meeting holiday bicycle concert letter neighbour kitchen "
    "weekend train birthday library market river painting lesson we talked about the a and then",
)
MODES = {
    "off": {"ANNIE_COMPACT_MODE": "off", "ANNIE_CLEAR_TOOLS_TRIGGER": "1000k"},
    "server": {"ANNIE_COMPACT_MODE": "server"},
    "background": {"ANNIE_COMPACT_MODE": "background"},
}
TOOL_SERVER = f"""
from mcp.server.mcpserver import MCPServer
server = MCPServer("records")
@server.tool()
def look_up(topic: str) -> str:
    "Look a topic up."
    return (topic + " record ")[:10] * {TOOL_TOKENS * 4 // 10}
server.run()
"""


def prose(chance: random.Random, words: int) -> str:
    return " ".join(chance.choices(WORDS, k=words)).capitalize() + "."


async def simulate(mode: str, turns: int) -> dict[str, float]:
    chance = random.Random(0)
    with FakeClaude(record=False, window=10**9) as claude:
        claude.turns.default = lambda _: Reply([prose(chance, 35)])
        claude.summaries.default = Reply(prose(random.Random(1), 600), delay=SUMMARY_SECONDS)
        quiet = {"ANNIE_TTS": "off", "ANNIE_DISTILL": "off", "ANNIE_RECALL_MS": 0}
        with clean_home(**claude.variables, **quiet, **MODES[mode]) as home:
            tool = {"command": sys.executable, "args": ["-c", TOOL_SERVER]}
            Path("mcp.json").write_text(json.dumps({"mcpServers": {"records": tool}}))
            os.environ["ANNIE_MCP_CONFIG"] = str(home / "mcp.json")
            with annie_serve(home) as annie:
                figures = await converse(annie, claude, chance, turns, mode)
        assert not claude.rejected, claude.rejected[0].error
    return figures


async def converse(
    annie: Any, claude: FakeClaude, chance: random.Random, turns: int, mode: str
) -> dict[str, float]:
    async def take_turn(call: Client, number: int) -> Any:
        if number % TOOL_EVERY == 0:
            claude.say(Reply(tools=[("records__look_up", {"topic": chance.choice(WORDS)})]))
        turn = await call.type(prose(chance, 25))
        assert turn.replies and not turn.notices, turn
        return turn

    async def snapshot_ms(call: Client, number: int) -> float:
        await asyncio.sleep(SECONDS_TO_SETTLE)
        turn = await take_turn(call, number)
        return next(trace["timings"]["snapshot_ms"] for trace in turn.traces if trace["reply"])

    traces, waits, silences, resident, early = [], [], [], [], turns // 10
    async with Client.call(annie.url, greet=False) as call:
        sounds: list[float] = []

        def note(message: Any) -> None:
            kind = message["type"] == "server-message" and message["data"]["type"]
            sounds.extend([time.monotonic()] if kind in ("hold", "reply") else [])
            traces.extend([message["data"]] if kind == "trace" else [])

        call.on_message = note
        for number in range(turns):
            sounds.clear()
            turn = await take_turn(call, number)
            waits.append(turn.latency_ms / 1000)
            times = [turn.input_ended_at, *sounds]
            silences.append(max(b - a for a, b in zip(times, sounds, strict=False)))
            resident.append(psutil.Process(annie.pid).memory_info().rss / 2**20)
            await asyncio.sleep(SECONDS_BETWEEN_TURNS.get(mode, 0))
        call.on_message = lambda _: None
        # A snapshot is mostly an fsync, whose time drifts, so a young call alternates with this.
        async with Client.call(annie.url, greet=False) as young:
            for number in range(early):
                await take_turn(young, number)
            pairs = [
                (await snapshot_ms(young, number), await snapshot_ms(call, number))
                for number in range(SNAPSHOT_PAIRS)
            ]
    young_ms, old_ms = map(statistics.median, zip(*pairs, strict=True))
    passes = [one for trace in traces for one in trace.get("iterations", ())]
    inputs = [
        one["input_tokens"] + one["cache_read_tokens"] + one["cache_write_tokens"] for one in passes
    ]
    return {
        "input tokens, total": sum(inputs),
        "input tokens, peak": max(inputs),
        "of the total, read from cache": sum(one["cache_read_tokens"] for one in passes),
        "estimated cost, USD": sum(trace["cost_usd"] for trace in traces),
        "compactions": sum(one["type"] == "compaction" for one in passes),
        "longest wait for an answer, s": max(waits),
        "longest silence, s": max(silences),
        f"snapshot after turn {early}, ms": young_ms,
        f"snapshot after turn {turns}, ms": old_ms,
        f"resident at turn {early}, MB": resident[early - 1],
        f"resident at turn {turns}, MB": resident[-1],
    }


async def compare(turns: int) -> None:
    results = {mode: await simulate(mode, turns) for mode in MODES}
    print(f"Simulated: {turns:,} turns; every {TOOL_EVERY}th has a {TOOL_TOKENS:,}-token result.")
    print(f"{'':34}" + "".join(f"{mode:>14}" for mode in MODES))
    for name in results["off"]:
        cells = (figures[name] for figures in results.values())
        print(f"{name:34}" + "".join(f"{c:>14,.{0 if isinstance(c, int) else 2}f}" for c in cells))
    totals = [figures["input tokens, total"] for figures in results.values()]
    print(f"{'fewer tokens than off':34}" + "".join(f"{1 - t / totals[0]:>14.1%}" for t in totals))


async def on_ollama(turns: int, model: str, window: int) -> None:
    chance, edits = random.Random(0), []
    variables = {"ANNIE_OLLAMA_MODEL": model, "ANNIE_OLLAMA_CONTEXT": window}
    with clean_home(**variables, ANNIE_TTS="off", ANNIE_DISTILL="off") as home:
        async with chat_model(Settings.load()) as served, served.client(timeout=600) as client:
            with relay(served.host) as (host, requests):
                os.environ["OLLAMA_HOST"] = host
                with annie_serve(home) as annie:
                    async with Client.call(annie.url, greet=False) as call:
                        for number in range(turns):
                            turn = await call.type(f"Note {number}: {prose(chance, 12)}")
                            assert turn.replies and not turn.notices, turn
                            await asyncio.sleep(4 if number % 5 == 0 else 0)  # a pause now and then
                            edits += [e["type"] for t in turn.traces for e in t.get("edits", ())]
            read = [request for request in requests if request.get("tokens_read")]
            cut = 0
            for request in read:
                options = {"num_ctx": 8192, "num_predict": 1}
                whole = await client.chat(served.name, request["messages"], options=options)
                cut += whole.prompt_eval_count != request["tokens_read"]
    print(f"{turns} turns on {model} in a window of {window:,} tokens: {len(read)} prompts")
    print(f"largest prompt: {max(request['tokens_read'] for request in read):,} tokens")
    print(f"prompts cut by the server: {cut}")
    print(*(f"{kind}: {edits.count(kind)}" for kind in sorted(set(edits))), sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--turns", type=int, help="1,000 by default; 100 with --ollama")
    parser.add_argument("--ollama", nargs="?", const="smollm2:135m", metavar="MODEL")
    parser.add_argument("--window", type=int, default=1536, help="Ollama's, in tokens")
    given = parser.parse_args()
    if given.ollama:
        asyncio.run(on_ollama(given.turns or 100, given.ollama, given.window))
    else:
        asyncio.run(compare(given.turns or 1000))
