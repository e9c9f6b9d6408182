"""Measure ingest, the watcher, `annie search` and the briefing, in a throwaway home.

Run it on a quiet machine: .venv/bin/python scripts/bench_engine.py [--messages N] [--json]
"""

import argparse
import asyncio
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from pathlib import Path

import psutil

from context_engine.engine import Engine
from context_engine.settings import EngineSettings
from transcripts.records import End, Message, Session, encode
from transcripts.writer import JournalWriter, journal_path

ANNIE = [sys.executable, "-m", "voice"]
MESSAGES_A_SESSION = 20
NOW = datetime.now(UTC)

Figures = dict[str, float]


def made_up_words(seed: int) -> Iterator[str]:
    chance = random.Random(seed)
    while True:
        yield "".join(chance.choice("bdfgklmnprstv") + chance.choice("aeiou") for _ in range(4))


VOCABULARY = [word for word, _ in zip(made_up_words(0), range(20_000), strict=False)]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(VOCABULARY) + 1)))


def sentence(chance: random.Random) -> str:
    one, two = (" ".join(chance.choices(VOCABULARY, cum_weights=ZIPF, k=5)) for _ in range(2))
    return f"I think the {one} was {two} {chance.choice(['again', 'there', 'too', 'yesterday'])}."


def write_session(folder: Path, user: str, number: int) -> None:
    chance, start = random.Random(number), NOW - timedelta(hours=8 * number)
    path = journal_path(folder, user, f"s{number}")
    path.parent.mkdir(parents=True, exist_ok=True)
    messages = [
        Message(id=f"m{n}", at=start, role="assistant" if n % 2 else "user", text=sentence(chance))
        for n in range(MESSAGES_A_SESSION)
    ]
    records = [Session(id=path.stem, user=user, started_at=start), *messages, End(at=start)]
    path.write_bytes(b"".join(map(encode, records)))


def write_history(folder: Path, user: str, sessions: int) -> None:
    for number in range(sessions, 0, -1):
        write_session(folder, user, number)


def spread(seconds: list[float]) -> Figures:
    return {
        "p50_ms": 1000 * statistics.median(seconds),
        "p95_ms": 1000 * statistics.quantiles(seconds, n=20, method="inclusive")[-1],
    }


async def ingest(engine: Engine, messages: int) -> Figures:
    """A backlog and one a tenth its size, until keyword-searchable, with peak resident memory."""
    figures = {}
    for user, count in (("tenth", messages // 10), ("backlog", messages)):
        write_history(engine.settings.transcripts, user, count // MESSAGES_A_SESSION)
        peak, began = 0, time.perf_counter()
        task = asyncio.create_task(engine.ingest(user))
        while not (await asyncio.wait([task], timeout=0.05))[0]:
            peak = max(peak, psutil.Process().memory_info().rss)
        figures[f"{user}_messages"] = task.result().messages
        figures[f"{user}_per_second"] = task.result().messages / (time.perf_counter() - began)
        figures[f"{user}_peak_mb"] = max(peak, psutil.Process().memory_info().rss) / 1e6
    return figures | {"memory_ratio": figures["backlog_peak_mb"] / figures["tenth_peak_mb"]}


async def briefing(engine: Engine, sessions: int, rounds: int) -> Figures:
    """Two users in turn. Before each briefing a call has ended, and its journal is still unread."""
    sizes = {"few": 50, "many": sessions}
    times: dict[str, list[float]] = {user: [] for user in sizes}
    for user, size in sizes.items():
        write_history(engine.settings.transcripts, user, size)
        await engine.ingest(user)
        await engine.briefing(user)
    for round in range(rounds):
        for user in sizes:
            write_session(engine.settings.transcripts, user, -round)
            began = time.perf_counter()
            assert (await engine.briefing(user)).status == "ok"
            times[user].append(time.perf_counter() - began)
    few, many = (spread(times[user])["p50_ms"] for user in sizes)
    return {"50_sessions_ms": few, f"{sessions}_sessions_ms": many, "ratio": many / few}


async def line_to_searchable(engine: Engine, environment: dict[str, str], rounds: int) -> Figures:
    """From before a line is written until recall finds it. Another process does the ingesting."""
    writer = JournalWriter(
        engine.settings.transcripts, Session(id="s", user="live", started_at=NOW)
    )
    times, command = [], [*ANNIE, "engine", "--worker"]
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE) as worker:
        for number, word in zip(range(rounds + 1), made_up_words(1), strict=False):
            began = time.perf_counter()
            writer.append([Message(id=f"m{number}", at=NOW, role="user", text=f"It is {word}.")])
            async with asyncio.timeout(120):
                # Unlike `Engine.search`, the searcher reads no journal itself.
                while not any(
                    hit.id == f"m{number}"
                    for hit in await engine.searcher.search(
                        "live", word, zone=engine.settings.zone()
                    )
                ):
                    await asyncio.sleep(0.002)
            times.append(time.perf_counter() - began)
            await asyncio.sleep(0.1)
        resident = psutil.Process(worker.pid).memory_info().rss / 1e6
    writer.close()
    return spread(times[1:]) | {"worker_mb": resident}  # the first waited for the worker to start


def search_process(environment: dict[str, str], rounds: int) -> Figures:
    times = []
    for word in VOCABULARY[100 : 100 + rounds]:
        began = time.perf_counter()
        command = [*ANNIE, "search", word, "--json"]
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - began)
    return spread(times)


async def measure(home: Path, options: argparse.Namespace) -> dict[str, Figures]:
    ours = ("ANNIE_", "ANTHROPIC_", "DEEPGRAM_", "OLLAMA_", "LLM_BACKEND")
    environment = {
        k: v for k, v in os.environ.items() if k == "ANNIE_CACHE" or not k.startswith(ours)
    }
    environment |= {"ANNIE_HOME": str(home), "ANNIE_DISTILL": "off"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or each command would compile Annie afresh
    settings, results = EngineSettings.load(environment), {}
    runs = max(2, options.rounds // 4)

    write_history(settings.transcripts, "default", options.searched // MESSAGES_A_SESSION)
    async with Engine.open(settings) as engine:
        await engine.ingest()
        await engine.derive()
        results["line to searchable"] = await line_to_searchable(
            engine, environment, options.rounds
        )
        results["annie search, PostgreSQL running"] = search_process(environment, runs)
    results["annie search, starting and stopping PostgreSQL"] = search_process(environment, runs)
    async with Engine.open(settings) as engine:
        results["ingest"] = await ingest(engine, options.messages)
        results["briefing"] = await briefing(engine, options.sessions, options.rounds)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=100_000, help="in the ingest backlog")
    parser.add_argument("--sessions", type=int, default=5000, help="behind the larger briefing")
    parser.add_argument("--searched", type=int, default=2000, help="messages for `annie search`")
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    if options.rounds < 2 or min(options.messages, options.searched) < 200 or options.sessions < 1:
        parser.error("use at least 2 rounds, 200 messages and 1 session")
    with tempfile.TemporaryDirectory(prefix="annie-bench-") as home:
        Path(home).chmod(0o711)  # as root, PostgreSQL runs as another user
        os.chdir(home)  # where there is no .env
        results = asyncio.run(measure(Path(home), options))
    if options.json:
        print(json.dumps(results, indent=2))
        return
    for title, figures in results.items():
        print(title)
        for name, value in figures.items():
            print(f"  {name:22} {value:12,.2f}")


if __name__ == "__main__":
    main()
