"""Many calls at once, and one user's ingest beside another's bulk import."""

import asyncio
import os
import random
import shutil
import subprocess
import sys
import time
from argparse import Namespace
from contextlib import AsyncExitStack, ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import asyncpg
import numpy as np
import psutil
import uvloop

from call_bench import figures
from call_bench.caller import ANSWER_SECONDS, Caller
from call_bench.cloud import DELAYS_MS
from call_bench.stage import Stage, note
from context_engine.embedded.folders import make_folder
from context_engine.embedded.postgres import Postgres
from context_engine.engine import Engine
from tests.fixtures.annie import COMMAND
from tests.fixtures.pooler import pgbouncer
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
POOLED = 10
NOISE_DBFS = -60
_NOISE = np.random.default_rng(1).normal(0, 32768 * 10 ** (NOISE_DBFS / 20), 10 * INPUT_RATE)


class NoisyCaller(Caller):
    """A microphone in a quiet room, which is never silent.

    The noise fills only the silences, since the fake of Deepgram knows words by their samples.
    """

    async def stream(self, audio: bytes) -> None:
        samples = np.frombuffer(audio, np.int16)
        noise = np.resize(_NOISE[random.randrange(INPUT_RATE) :], len(samples))
        silent = (samples | np.roll(samples, 1) | np.roll(samples, -1)) == 0
        await super().stream(np.where(silent, noise, samples).astype(np.int16).tobytes())


def _servers(stage: Stage, arm: str) -> list[psutil.Process]:
    """The processes that carry an arm's calls, which the engine's is not among."""
    main = psutil.Process(stage.processes[arm].pid)
    return [main, *(child for child in main.children() if "call-worker" in child.cmdline())]


def _cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(process.cpu_times()[:2]) for process in processes)


async def level(stage: Stage, arm: str, users: list[str], repeats: int = 1) -> dict[str, Any]:
    """One call for each user. All say the same lines, each starting at a different one."""
    # A pause inside a line would add the turn detector's doubts to the measure of load.
    lines = [clip for clip in stage.clips if not {",", "|"} & set(clip.line.text)][:LINES]
    token = server.find(stage.home / "release" if arm == "release" else stage.home).token
    servers, count, lasted = _servers(stage, arm), 1 + LINES * repeats, []
    await stage.settle()

    async def talk(number: int, caller: Caller) -> None:
        await caller.stream(bytes(2 * (TURN_SECONDS * INPUT_RATE * number // len(users))))
        try:
            mine = [lines[(number + n) % LINES] for n in range(count)]
            await caller.converse(mine, stage.goodbye, LISTEN_SECONDS)
        finally:
            lasted.append(time.monotonic() - began)

    async with AsyncExitStack() as stack:
        callers = [
            await stack.enter_async_context(
                NoisyCaller.call(stage.urls[arm], token, user=user, greet=False)
            )
            for user in users
        ]
        began, cpu = time.monotonic(), _cpu_seconds(servers)
        calls = await asyncio.gather(*map(talk, range(len(users)), callers), return_exceptions=True)
        cpu = _cpu_seconds(servers) - cpu
        resident = sum(process.memory_info().rss for process in servers)
        await asyncio.gather(*(caller.socket.close() for caller in callers))
    for call in calls:
        if isinstance(call, BaseException) and not isinstance(call, ConnectionError):
            raise call
    turns = [turn for caller in callers for turn in caller.turns[:count]]
    steady = [turn.ms for caller in callers for turn in caller.turns[1:count]]
    result = figures.spread(steady or [ANSWER_SECONDS * 1000]) | {
        "slowest_first_turn_ms": max(caller.turns[0].ms for caller in callers),
        "turns": len(turns),
        "unanswered": sum(not turn.answered_at for turn in turns),
        "dropped_calls": sum(isinstance(call, ConnectionError) for call in calls),
        "turns_with_gaps": sum(bool(turn.gaps_ms) for turn in turns),
        "cores_a_call": round(cpu / sum(lasted), 4),
        "resident_mb": round(resident / 1e6),
    }
    note(f"{arm}, {len(users)} at once: {result}")
    return result


async def capacity(stage: Stage, arm: str, users: list[str], options: Namespace) -> dict[str, Any]:
    """Double the calls until a level fails, then halve the difference, for `options.levels`."""
    first = options.stock_calls if arm == "stock" else options.calls
    lone = await level(stage, arm, users[:1], repeats=2)
    levels, holds, fails, count = {}, 1, None, first
    while len(levels) < options.levels and count > holds:
        levels[count] = now = await level(stage, arm, users[:count])
        slow = now["p95_ms"] > SLOWER * lone["p95_ms"]
        if slow or now["unanswered"] or now["dropped_calls"]:
            fails = count
        else:
            holds = count
        count = (holds + fails) // 2 if fails else min(2 * holds, len(users))
    # Freed memory is seldom given back, so only the first level says what a call takes.
    grown = levels[first]["resident_mb"] - lone["resident_mb"]
    return {
        "most_calls": holds,
        "fails_at": fails,
        "mb_a_call": round(grown / (first - 1), 1),
        "levels": {"1": lone} | {str(count): levels[count] for count in sorted(levels)},
    }


async def cpu_a_call(stage: Stage, users: list[str]) -> dict[str, Any]:
    """Both under the same load, which has to be one that both carry."""
    levels = {arm: await level(stage, arm, users) for arm in ("release", "annie")}
    cores = {arm: None if one["unanswered"] else one["cores_a_call"] for arm, one in levels.items()}
    return cores | {"ratio": figures.ratio(cores["annie"], cores["release"])}


async def direct_connections(stage: Stage, users: list[str], workers: int) -> dict[str, Any]:
    """The most that a host holds past PgBouncer during calls, and through it."""
    url, most = Postgres(stage.settings).url(), {"direct": 0, "pooled": 0}
    count = """SELECT count(*) FILTER (WHERE application_name LIKE 'annie %') AS direct,
        count(*) FILTER (WHERE application_name = 'annie') AS pooled FROM pg_stat_activity"""
    stage.processes.pop("annie").stop()
    with pgbouncer(url, POOLED) as pooled:
        variables = {"ANNIE_DATABASE_URL": pooled, "ANNIE_DATABASE_DIRECT_URL": url}
        stage.start_annie("pooled", "--workers", str(workers), **variables)
        watcher = await asyncpg.connect(url)
        calls = asyncio.create_task(level(stage, "pooled", users))
        while not (await asyncio.wait([calls], timeout=0.25))[0]:
            most = {kind: max(n, most[kind]) for kind, n in (await watcher.fetchrow(count)).items()}
        await watcher.close()
        stage.processes.pop("pooled").stop()
    return most | {"calls": calls.result()}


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
    few, runs = users[: options.cpu_calls], []
    for _ in range(options.runs):
        runs.append(run := {})
        for arm in ("stock", "annie"):
            if arm in options.parts:
                run[arm] = await capacity(stage, arm, users, options)
        if options.release:
            run["cores_a_call"] = await cpu_a_call(stage, few)
    results = {f"run_{number}": run for number, run in enumerate(runs, 1)}
    results["each_run"] = across = {}
    for arm in {"stock", "annie"}.intersection(options.parts):
        across[f"{arm}_most_calls"] = [run[arm]["most_calls"] for run in runs]
        across[f"{arm}_lone_p95_ms"] = [run[arm]["levels"]["1"]["p95_ms"] for run in runs]
    if options.release:
        across["cpu_over_release"] = [run["cores_a_call"]["ratio"] for run in runs]
    if "ingest" in options.parts:
        async with Engine.open(stage.settings) as engine:
            results["ingest_lag"] = await ingest_lag(stage, engine, options)
    if "connections" in options.parts:
        async with Postgres(stage.settings).lease():
            results["connections"] = await direct_connections(stage, few, options.workers)
    return results


def _start_release(stage: Stage, checkout: Path) -> None:
    """Another checkout's code, with this environment's libraries and the same history."""
    shutil.copytree(
        stage.settings.transcripts, make_folder(home := stage.home / "release") / "transcripts"
    )
    variables = {"ANNIE_HOME": str(home), "PYTHONPATH": str(checkout), "ANNIE_DISTILL": "off"}
    subprocess.run([*COMMAND, "ingest"], env=os.environ | variables, check=True, stdout=sys.stderr)
    stage.start_annie("release", **variables)


def measure(options: Namespace) -> dict[str, Any]:
    began, users = time.monotonic(), [f"user{n}" for n in range(options.users)]
    with ExitStack() as stack:
        stage = Stage(stack, "cloud", dict.fromkeys(users, MESSAGES_A_USER))
        # The fakes would otherwise be asked to summarise the whole history between the levels.
        stage.start_annie("annie", "--workers", str(options.workers), ANNIE_DISTILL="off")
        if options.release:
            _start_release(stage, options.release)
        if "stock" in options.parts:
            stage.start_stock(users[0])
        results = uvloop.run(_measure(stage, users, options))
    setup = {"cores": os.cpu_count(), "workers": options.workers, "noise_dbfs": NOISE_DBFS}
    return {**setup, "delays_ms": DELAYS_MS, **results, "seconds": round(time.monotonic() - began)}
