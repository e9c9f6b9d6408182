"""Many calls at once, and one user's ingest beside another's bulk import."""

import asyncio
import os
import time
from argparse import Namespace
from contextlib import AsyncExitStack, ExitStack
from datetime import UTC, datetime
from typing import Any

from call_bench import figures
from call_bench.caller import Caller
from call_bench.cloud import DELAYS_MS
from call_bench.stage import Stage, note
from context_engine.engine import Engine
from transcripts.records import Message, Session
from transcripts.writer import JournalWriter
from voice import server
from voice.speech.models import INPUT_RATE

MESSAGES_A_USER = 100
SLOWER = 1.25  # a level holds while its p95 is within this many times a lone call's
LINES = 4
LISTEN_SECONDS = 2
TURN_SECONDS = 5  # about; the callers' starts are spread over it
LAG_LIMIT_SECONDS = 30


async def level(stage: Stage, arm: str, users: list[str], repeats: int = 1) -> dict[str, Any]:
    """One call for each user. All say the same lines, each starting at a different one."""
    # A pause inside a line would add the turn detector's doubts to the measure of load.
    lines = [clip for clip in stage.clips if not {",", "|"} & set(clip.line.text)][:LINES]
    token = server.find(stage.home).token
    await stage.settle()

    async def talk(number: int, caller: Caller) -> list[Any]:
        await caller.stream(bytes(2 * (TURN_SECONDS * INPUT_RATE * number // len(users))))
        mine = [lines[(number + n) % LINES] for n in range(LINES * repeats)]
        return await caller.converse(mine, stage.goodbye, LISTEN_SECONDS)

    async with AsyncExitStack() as stack:
        callers = [
            await stack.enter_async_context(
                Caller.call(stage.urls[arm], token, user=user, greet=False)
            )
            for user in users
        ]
        calls = await asyncio.gather(*map(talk, range(len(users)), callers), return_exceptions=True)
        resident = stage.resident_mb()[arm]
        await asyncio.gather(*(caller.socket.close() for caller in callers))
    for call in calls:
        if isinstance(call, BaseException) and not isinstance(call, ConnectionError):
            raise call
    turns = [turn for caller in callers for turn in caller.turns[: LINES * repeats]]
    result = figures.spread([turn.ms for turn in turns]) | {
        "turns": len(turns),
        "unanswered": sum(not turn.answered_at for turn in turns),
        "dropped_calls": sum(isinstance(call, ConnectionError) for call in calls),
        "turns_with_gaps": sum(bool(turn.gaps_ms) for turn in turns),
        "resident_mb": resident,
    }
    note(f"{arm}, {len(users)} at once: {result}")
    return result


async def capacity(stage: Stage, arm: str, users: list[str], options: Namespace) -> dict[str, Any]:
    """Double the calls until a level fails, then halve the difference, for `options.levels`."""
    lone = await level(stage, arm, users[:1], repeats=2)
    levels, holds, fails, count = {}, 1, None, options.calls
    while len(levels) < options.levels and count > holds:
        levels[count] = now = await level(stage, arm, users[:count])
        slow = now["p95_ms"] > SLOWER * lone["p95_ms"]
        if slow or now["unanswered"] or now["dropped_calls"]:
            fails = count
        else:
            holds = count
        count = (holds + fails) // 2 if fails else min(2 * holds, len(users))
    # Freed memory is seldom given back, so only the first level says what a call takes.
    grown = levels[options.calls]["resident_mb"] - lone["resident_mb"]
    return {
        "most_calls": holds,
        "fails_at": fails,
        "mb_a_call": round(grown / (options.calls - 1), 1),
        "levels": {"1": lone} | {str(count): levels[count] for count in sorted(levels)},
    }


async def ingest_lag(stage: Stage, engine: Engine, options: Namespace) -> dict[str, Any]:
    """From before a line is written until the server's engine has stored it."""
    session = Session(id="lag", user="writer", started_at=datetime.now(UTC))
    writer = JournalWriter(stage.settings.transcripts, session)

    async def lag_ms() -> float:
        began = time.monotonic()
        line = Message(id=f"m{began}", at=datetime.now(UTC), role="user", text="One more line.")
        writer.append([line])
        query = "SELECT 1 FROM messages WHERE user_id = $1 AND session_id = $2 AND id = $3"
        async with engine.database.connection(session.user) as connection:
            while not await connection.fetchval(query, session.user, session.id, line.id):
                if time.monotonic() - began > LAG_LIMIT_SECONDS:
                    break
                await asyncio.sleep(0.005)
        return (time.monotonic() - began) * 1000

    async def lags(seconds: float) -> dict[str, Any]:
        times, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            times.append(await lag_ms())
            await asyncio.sleep(0.1)
        return figures.spread(times) | {"max_ms": round(max(times)), "lines": len(times)}

    await stage.settle()
    await lag_ms()  # the first line makes the user and the session
    idle = await lags(options.lag_seconds / 5)
    with stage.background():
        async with stage.bulk_import(options.imported) as importing:
            busy = await lags(options.lag_seconds)
            busy["import_still_running"] = importing.poll() is None
    writer.close()
    return {"idle": idle, "during_import": busy}


async def _measure(stage: Stage, users: list[str], options: Namespace) -> dict[str, Any]:
    results = {}
    async with Engine.open(stage.settings) as engine:
        for arm in ("stock", "annie"):
            if arm in options.parts:
                results[arm] = await capacity(stage, arm, users, options)
        if "ingest" in options.parts:
            results["ingest_lag"] = await ingest_lag(stage, engine, options)
    return results


def measure(options: Namespace) -> dict[str, Any]:
    began, users = time.monotonic(), [f"user{n}" for n in range(options.users)]
    with ExitStack() as stack:
        stage = Stage(stack, "cloud", dict.fromkeys(users, MESSAGES_A_USER))
        stage.start_annie()
        if "stock" in options.parts:
            stage.start_stock(users[0])
        results = asyncio.run(_measure(stage, users, options))
    seconds = round(time.monotonic() - began)
    return {"cores": os.cpu_count(), "delays_ms": DELAYS_MS, **results, "seconds": seconds}
