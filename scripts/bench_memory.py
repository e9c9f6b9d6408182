"""Measure the notes' commands, or extraction on the configured model, in a throwaway home.

Run: .venv/bin/python scripts/bench_memory.py notes [--rounds N]
     .venv/bin/python scripts/bench_memory.py extraction
"""

import argparse
import asyncio
import os
import statistics
import tempfile
import time
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from context_engine.distill.summariser import Summariser
from context_engine.engine import Engine
from context_engine.settings import EngineSettings
from transcripts.records import End, Message, Session, encode
from transcripts.writer import journal_path

USER, FILES = "default", 200

# Model-labelled talks. "+" is a user's message with a lasting fact, "-" one without, "A" is Annie.
TALKS = """\
+ I keep bees behind the house.
A You must love honey.
- The kettle is boiling.
+ My daughter is called Ines.

- What's the weather like today?
A Cloudy, with rain later.
+ I live in Ghent.
- I wish I lived somewhere sunny.

+ I'm allergic to penicillin.
- My neighbour says he is a pilot.
A Noted.
- I'm a bit sleepy right now.

- Set a timer for ten minutes.
A Done.
+ I have been vegetarian since university.
- That smells delicious.

+ I work at Halden Freight.
- If I quit I could travel for a year.
A That is a big step.
+ My commute takes fifty minutes.

- Tell me a joke.
A I once dated a lighthouse.
- That was terrible.
+ Our dog Biscuit is a beagle.

+ My favourite band is Radiohead.
- Play something quiet.
A Here is some piano.
+ I play the cello on Sundays.

- Pretend I am a pirate with a wooden leg.
A Arr, captain.
+ My brother Tomas teaches chemistry.
- The bus is late again.

+ I don't drink coffee.
A Tea, then?
- I'm looking for my glasses.
+ We drive an old Volvo.

- How do you spell necessary?
+ Portuguese is my first language.
A It has one c and two s's.
- I'm standing in the kitchen."""


async def extraction(engine: Engine) -> None:
    said, wanted = set(), set()
    for number, talk in enumerate(TALKS.split("\n\n")):
        id, at = f"s{number}", datetime.now(UTC) - timedelta(20 - number)
        journal = encode(Session(id=id, user=USER, started_at=at))
        for n, line in enumerate(talk.splitlines()):
            role: Any = "assistant" if line[0] == "A" else "user"
            journal += encode(Message(id=f"m{n}", at=at, role=role, text=line[2:]))
            said |= {line[2:]} if role == "user" else set()
            wanted |= {line[2:]} if line[0] == "+" else set()
        path = journal_path(engine.settings.transcripts, USER, id)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(journal + encode(End(at=at, reason="hangup")))

    async def report(stage: str) -> None:
        memories = await engine.memory.memories(USER, all=True)
        found = {memory.text for memory in memories}
        held = sum(memory.status == "pending" for memory in memories)
        right = len(found & wanted)
        print(f"{stage}: precision {right}/{len(found)}, recall {right}/{len(wanted)}, held {held}")
        print(f"  wrong: {sorted(found - wanted)}")

    print(f"{len(said)} messages from the user, {len(wanted)} with a lasting fact")
    await engine.ingest(USER)
    await engine.derive(USER)
    await report("Code alone")
    await Summariser(engine.settings, engine.database).catch_up(USER)
    await report("Code and model")
    for check in await engine.checks():
        if not check.ok:
            print(f"{check.name}: {check.detail}. {check.remedy}")
    for day in await engine.usage(USER):
        print(f"Tokens: {day.input_tokens} read, {day.output_tokens} written")


async def notes(engine: Engine, rounds: int) -> None:
    call, text = engine.memory.for_call(USER, "bench"), "Likes jasmine tea in the morning.\n" * 60
    for n in range(FILES):
        await call.notes({"command": "create", "path": f"/memories/{n}.md", "file_text": text})
    taken = defaultdict(list)
    for n in range(rounds):
        path, moved = f"/memories/new/{n}.md", f"/memories/old/{n}.md"
        commands: list[dict[str, Any]] = [
            {"command": "create", "path": path, "file_text": text},
            {"command": "insert", "path": path, "insert_line": 3, "insert_text": "Keeps bees."},
            {"command": "str_replace", "path": path, "old_str": "bees", "new_str": "hens"},
            {"command": "view", "path": path},
            {"command": "rename", "old_path": path, "new_path": moved},
            {"command": "delete", "path": moved},
        ]
        for command in commands:
            began = time.perf_counter()
            await call.notes(command)
            taken[command["command"]].append(1000 * (time.perf_counter() - began))
    print(f"Among {FILES} files of {len(text):,} characters, in ms:")
    for name, times in taken.items():
        cuts = statistics.quantiles(times, n=20, method="inclusive")
        print(f"  {name:12} p50 {cuts[9]:6.1f}  p95 {cuts[18]:6.1f}")


async def measure(options: argparse.Namespace) -> None:
    async with Engine.open(EngineSettings.load()) as engine:
        await (notes(engine, options.rounds) if options.part == "notes" else extraction(engine))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["notes", "extraction"])
    parser.add_argument("--rounds", type=int, default=200)
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("use at least 2 rounds")
    with tempfile.TemporaryDirectory(prefix="annie-bench-") as home:
        Path(home).chmod(0o711)  # as root, PostgreSQL runs as another user
        os.chdir(home)  # where there is no .env
        os.environ.update(ANNIE_HOME=home, ANNIE_EMBEDDING_MODEL="off", ANNIE_MEMORY="on")
        os.environ.pop("ANNIE_DATABASE_URL", None)
        asyncio.run(measure(options))


if __name__ == "__main__":
    main()
