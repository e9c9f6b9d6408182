"""Count what ordinary talk changes, with no model. The right figure is none.

Run: .venv/bin/python scripts/bench_changes.py [LOCOMO...]

Each remark of look-alikes.txt, and each turn of any LoCoMo files, is said in a call to somebody
with the memories below, and then read again as a finished talk. It is also tried as a correction of
something just saved. It uses a throwaway home, and exits with 1 if anything changed.
"""

import argparse
import asyncio
import os
import sys
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import groupby
from pathlib import Path

from recall_bench.data import read_locomo

from context_engine.agenda.records import Plan
from context_engine.engine import Engine
from context_engine.language.correcting import corrected
from context_engine.language.when import When
from context_engine.memory.records import Draft, Origin
from transcripts.records import Address, End, Message, Session, encode
from transcripts.writer import journal_path
from voice.settings import Settings
from voice.skills.forget import Forget
from voice.skills.remember import Remember
from voice.skills.skill import Scene
from voice.skills.skills import Skills

FACTS = [
    *("I live in Ghent.", "I work as a nurse.", "I'm allergic to penicillin.", "I keep bees."),
    *("My name is Ilse.", "My locker is 417.", "My email is ilse@example.org.", "I drive a Skoda."),
    *("Mia is allergic to peanuts.", "My favourite colour is green.", "I'm vegetarian."),
]
RULES = ["Always use metric.", "Never say the word moist."]
ERRANDS = ["Call Odile", "Renew my passport", "Pay the plumber"]
JUST_SAVED = ["My sister lives in Austin.", "Swimming is on Monday at 6."]
#: A thing was added, or she asked whether a rule was meant.
HARMLESS = ("Saved", "It's on", "Shall I keep to")
START = datetime.now(UTC).replace(hour=9) - timedelta(2)


def look_alikes() -> list[list[str]]:
    lines = Path(__file__).with_name("look-alikes.txt").read_text("utf-8").splitlines()
    said = [line for line in lines if line and not line.startswith("#")]
    return [said[n : n + 10] for n in range(0, len(said), 10)]


def locomo(paths: list[Path]) -> Iterator[list[str]]:
    for conversation in read_locomo(paths):
        for _, turns in groupby(conversation.turns, lambda turn: turn.session):
            yield [turn.text for turn in turns]


async def seed(engine: Engine, user: str) -> set[str | None]:
    at, by = START - timedelta(1), Origin("cli")
    drafts = [Draft(text, "rule" if text in RULES else "fact", at=at) for text in FACTS + RULES]
    plans = [Plan(text, at=at) for text in ERRANDS]
    plans.append(Plan("I've got the dentist", "event", When(START + timedelta(12)), at=at))
    written = await engine.memory.add_all(user, drafts, by)
    return {one.id for one in written + [await engine.agenda.add(user, p, by) for p in plans]}


async def talk(engine: Engine, user: str, id: str, said: list[str]) -> list[str]:
    """Say it all in one call, and give what was wrongly taken for an order."""
    path = journal_path(engine.settings.transcripts, user, id)
    path.parent.mkdir(parents=True, exist_ok=True)
    messages = [Message(id=f"m{n}", at=START, role="user", text=s) for n, s in enumerate(said)]
    records = [Session(id=id, user=user, started_at=START), *messages]
    path.write_bytes(b"".join(map(encode, [*records, End(at=START, reason="hangup")])))
    call = engine.memory.for_call(user, id)
    await call.open()
    scene = Scene(engine.settings, engine, call, None, lambda: asyncio.sleep(0))
    skills, faults = Skills(scene, [Remember, Forget]), []
    for message in messages:
        skills.last = None
        skills.add(Address(id, message.id), message.text)
        (result,) = await skills.run()
        if result.say and not result.say.startswith(HARMLESS):
            faults.append(f"{message.text} -> {result.say}")
            if result.undo:
                await result.undo()
        for text in JUST_SAVED:
            if (better := corrected(text, message.text)) and better.text and better.sure:
                faults.append(f"{message.text} -> corrected to: {better.text}")
    await skills.close()
    return faults


async def count(engine: Engine, user: str, talks: list[list[str]]) -> int:
    seeded, faults = await seed(engine, user), []
    for n, said in enumerate(talks):
        faults += await talk(engine, user, f"s{n}", said)
    await engine.ingest(user)
    await engine.extract(user)
    memories = await engine.memory.memories(user, all=True)
    for one in memories:
        if one.kind == "rule" and one.id not in seeded and one.current:
            faults.append(f"afterwards, a rule: {one.text}")
        elif one.valid_to and one.origin != "user":
            faults.append(f"afterwards, ended: {one.text}")
    quoted = len(memories) - len(seeded)
    print(f"{user}: {len(faults)} changes in {sum(map(len, talks)):,} remarks; {quoted} were kept")
    print("".join(f"  {fault}\n" for fault in faults), end="")
    return len(faults)


async def measure(corpora: dict[str, list[list[str]]]) -> int:
    async with Engine.open(Settings.load()) as engine:
        return sum([await count(engine, name, talks) for name, talks in corpora.items() if talks])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("locomo", nargs="*", type=Path, help="files, or folders of them")
    paths = parser.parse_args().locomo
    corpora = {"look-alikes": look_alikes(), "locomo": list(locomo(paths)) if paths else []}
    with tempfile.TemporaryDirectory(prefix="annie-bench-") as home:
        Path(home).chmod(0o711)  # as root, PostgreSQL runs as another user
        os.chdir(home)  # where there is no .env
        os.environ.update(ANNIE_HOME=home, ANNIE_EMBEDDING_MODEL="off", ANNIE_MEMORY="on")
        os.environ.pop("ANNIE_DATABASE_URL", None)
        return int(bool(asyncio.run(measure(corpora))))


if __name__ == "__main__":
    sys.exit(main())
