"""Confirm the Claude and Deepgram paths with your own keys, in about a minute.

    .venv/bin/python scripts/check_live.py

It takes the keys, addresses and model from your settings, and runs real calls in a throwaway home.
The two compaction checks send Claude about 200,000 input tokens in all.
"""

import asyncio
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, chdir
from pathlib import Path
from typing import Any

import numpy as np
import soxr
from pydantic import SecretStr

from context_engine.cli.terminal import echo
from context_engine.errors import AnnieError
from context_engine.http.listening import listen
from voice import server
from voice.clients.rtvi.client import Client, Exchange
from voice.settings import Settings
from voice.speech.models import INPUT_RATE, OUTPUT_RATE

KEPT = ("ANTHROPIC_", "DEEPGRAM_", "ANNIE_CLAUDE_MODEL", "ANNIE_DEEPGRAM_URL", "ANNIE_CACHE")
KEPT += ("OLLAMA_HOST", "ANNIE_OLLAMA_MODEL", "ANNIE_LOCAL_ONLY", "ANNIE_THINKING")
LONG = " ".join(f"Shelf {n} holds {n * 7} jars of jam." for n in range(6500))  # past 50,000 tokens
PLAIN_CHARS = 200  # with thinking off, a model may reason aloud instead
PHRASE = "The ferry leaves on Monday morning."


@asynccontextmanager
async def call(**variables: str) -> AsyncIterator[Client]:
    with tempfile.TemporaryDirectory(prefix="annie-") as home, chdir(home):
        Path(home).chmod(0o711)
        os.environ.update(
            {"ANNIE_HOME": home, "ANNIE_DISTILL": "off", "ANNIE_EMBEDDING_MODEL": "off"}
            | {"ANNIE_TTS": "off", "ANNIE_GREETING": "off", "ANNIE_COMPACT_TRIGGER": "50k"}
            | {"ANNIE_COMPACT_MODE": "server", "ANNIE_CLEAR_TOOLS_TRIGGER": "50k"}
            | variables
        )
        settings = Settings.load()
        with listen("127.0.0.1", 0) as listener:
            hearing = settings.speaking != "off"
            async with (
                server.running(settings, listener, lambda _: None, hearing=hearing) as reach,
                Client.call(reach.url) as client,
            ):
                yield client


def sound(turn: Exchange) -> Exchange:
    errors = turn.errors + [error for trace in turn.traces for error in trace.get("errors", ())]
    if errors or not turn.replies:
        raise AnnieError("; ".join(errors) or "there was no reply")
    return turn


def edits(turn: Exchange) -> list[Any]:
    return [edit["type"] for trace in sound(turn).traces for edit in trace.get("edits", ())]


async def plain_replies() -> str:
    async with call() as annie:
        hello = sound(await annie.type("Hello."))
        puzzle = sound(
            await annie.type("If I leave at 9:40 and it takes 85 minutes, when am I in?")
        )
    if any(trace.get("tools") for trace in hello.traces):
        raise AnnieError("a greeting waited for a tool call")
    if len(puzzle.reply) > PLAIN_CHARS:
        raise AnnieError(f"the reply seems to hold the model's reasoning: {puzzle.reply}")
    return f"no tool for a greeting. Asked for 11:05: {puzzle.reply}"


async def tools_and_clearing() -> str:
    async with call(ANNIE_CLEAR_TOOLS_TRIGGER="1", ANNIE_CLEAR_TOOLS_KEEP="1") as annie:
        first = sound(await annie.type("Hello."))
        seen = []
        for topic in ("ferries", "bees", "jam"):
            seen += edits(await annie.type(f"Use your search_memory tool to look for {topic}."))
    if "clear_tool_uses_20250919" not in seen:
        raise AnnieError("no tool result was cleared")
    return f"first text after {first.latency_ms} ms; an old tool result was cleared"


async def compaction(mode: str) -> str:
    async with call(ANNIE_COMPACT_MODE=mode) as annie:
        sound(await annie.type("My locker is number 417."))
        turn = await annie.type(f"{LONG} Just say OK.")
        for _ in range(60 if mode == "background" else 0):
            if any(not trace["reply"] for trace in turn.traces):  # the summary's own trace
                break
            await asyncio.sleep(1)
        seen = edits(turn) + edits(after := await annie.type("What is my locker's number?"))
        sound(await annie.type("Thank you."))
    if seen.count("compaction") != 1:
        raise AnnieError(f"{seen.count('compaction')} compactions, where one was due")
    return f"waited {turn.latency_ms} ms; the block was taken back. Asked for 417: {after.reply}"


async def deepgram() -> str:
    async with call(ANNIE_STT="deepgram", ANNIE_TTS="deepgram", ANNIE_GREETING=PHRASE) as annie:
        spoken = np.frombuffer(sound(annie.exchange).audio, np.int16)
    # In the same call, she would take her own voice for an echo.
    async with call(ANNIE_STT="deepgram", ANNIE_TTS="deepgram") as annie:
        turn = await annie.speak(soxr.resample(spoken, OUTPUT_RATE, INPUT_RATE).tobytes())
    if "monday" not in (heard := " ".join(turn.heard)).lower():
        raise AnnieError("; ".join(turn.errors) or f"said {PHRASE!r}, and heard {heard!r}")
    return f"spoke, and heard back {heard!r}; first audio after {sound(turn).latency_ms} ms"


async def main() -> int:
    settings = Settings.load()
    for variable, field in settings.variables().items():
        os.environ.pop(variable, None)
        if variable.startswith(KEPT) and (value := getattr(settings, field)):
            secret = isinstance(value, SecretStr)
            os.environ[variable] = value.get_secret_value() if secret else str(value)
    checks: dict[str, Callable[[], Awaitable[str]]] = {}
    if settings.anthropic_api_key:
        os.environ["LLM_BACKEND"] = "claude"
        checks["Claude: plain replies"] = plain_replies
        checks["Claude: tools and clearing"] = tools_and_clearing
        checks["Claude: server compaction"] = lambda: compaction("server")
        checks["Claude: background compaction"] = lambda: compaction("background")
    if settings.deepgram_api_key:
        checks["Deepgram: voice and hearing"] = deepgram
    if not checks:
        raise AnnieError("Set ANTHROPIC_API_KEY, DEEPGRAM_API_KEY or both.")
    failures = 0
    for name, check in checks.items():
        try:
            echo(f"ok   {name}: {await check()}")
        except AnnieError as error:
            failures += 1
            echo(f"FAIL {name}: {error}", "red")
    return min(failures, 1)


if __name__ == "__main__":
    try:
        sys.exit(asyncio.run(main()))
    except AnnieError as error:
        sys.exit(str(error))
