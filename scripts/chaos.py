"""Kill a writer, an editor, the engine and PostgreSQL at seeded random, and look for harm.

    .venv/bin/python scripts/chaos.py [--kills 2000] [--seed 1] [--broken offset-first|rows-first]

The writer appends to journals; the editor adds to the agenda and forgets. Exits with 1 if a line
or an item was lost or doubled, an erasure was left half done, or rows and offset were out of step.
`--broken` runs an engine that commits the two apart, to show that this script can tell.
"""

import argparse
import asyncio
import logging
import multiprocessing
import os
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from context_engine.agenda.records import Plan
from context_engine.embedded.postgres import Postgres
from context_engine.engine import Engine
from context_engine.errors import AnnieError, MemoryUnavailableError
from context_engine.ingest import ingester, tailer
from context_engine.jobs import work
from context_engine.memory.records import Origin
from context_engine.settings import EngineSettings
from context_engine.store.database import Database
from context_engine.store.queries import EVERYONE, sql
from transcripts.records import Address, End, Message, Session, encode
from transcripts.writer import JournalWriter, journal_path, make_user_folder

VICTIMS = {"engine": 35, "writer": 25, "editor": 25, "database": 15}
#: This share of kills comes at once, while the last victim is still recovering.
HASTY = 0.2
STUCK_SECONDS = 180
USERS = ("mira", "tomas")

# A journal is a header and messages. An abandoned one's last may be read without its newline.
# One whose offset was dropped by forgetting, to have it read again, has none to compare.
PROGRESS = """
SELECT coalesce(sum(line), 0), count(*) FILTER (
    WHERE coalesce(messages + 1, 0) - line NOT IN (0, (state = 'finished')::int))
FROM journals LEFT JOIN sessions USING (user_id, session_id) WHERE session_id LIKE 's%'
"""
#: How far the editor got with each of its rounds.
BEGUN, ADDED, FORGOTTEN = 1, 2, 3
MAX_ROUNDS = 100_000

# A fork of a process that has done the imports starts in milliseconds.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["context_engine.jobs", "context_engine.recall.search"])


def write(folder, user, id, saved):
    """Append for ever, in short writes, so that a kill can tear a line. Count what is synced."""
    chance, real = random.Random(id), os.write

    def short_write(descriptor, data):
        time.sleep(0.005)
        return real(descriptor, data[: chance.randint(1, 400)])

    os.write = short_write
    writer = JournalWriter(folder, Session(id=id, user=user, started_at=datetime.now(UTC)))
    while True:
        numbers = range(saved.value + 1, saved.value + chance.randint(2, 4))
        now = datetime.now(UTC)
        writer.append(Message(id=f"m{n}", at=now, role="user", text=f"Café {n}") for n in numbers)
        saved.value = numbers[-1]
        time.sleep(chance.uniform(0, 0.04))


def secret(number):
    return f"zq{number}x"


def edit(settings, rounds):
    """Round after round: record a secret, add an item, and forget the secret by id or by words."""

    async def one(engine, number):
        user, id, now = USERS[number % 2], f"e{number}", datetime.now(UTC)
        texts = ["This stays.", f"My code is {secret(number)}."]
        said = [Message(id=f"m{n}", at=now, role="user", text=t) for n, t in enumerate(texts)]
        make_user_folder(path := journal_path(settings.transcripts, user, id))
        records = [Session(id=id, user=user, started_at=now), *said, End(at=now)]
        (whole := settings.home / "next").write_bytes(b"".join(map(encode, records)))
        whole.rename(path)
        await engine.agenda.add(user, Plan(f"Item {number}", "item", name=id), Origin("cli"))
        rounds[number] = ADDED
        what = {"messages": [Address(id, "m1")]} if number % 3 else {"matching": secret(number)}
        await engine.forgetting.erase(await engine.forgetting.plan(user, **what))
        rounds[number] = FORGOTTEN

    async def run():
        while True:
            with suppress(AnnieError):  # an outage: the round stays as it is
                async with Engine.open(settings) as engine:
                    while True:
                        rounds[number := bytes(rounds).index(0)] = BEGUN
                        await one(engine, number)
            await asyncio.sleep(0.05)

    logging.disable(logging.WARNING)
    asyncio.run(run())


async def edits_gone_wrong(engine, rounds):
    """What was confirmed must have happened once. The rest must be whole, or not have begun."""
    async with engine.database.connection(EVERYONE) as connection:
        items = Counter(r[0] for r in await connection.fetch("SELECT text FROM memories"))
        stored = {tuple(r) for r in await connection.fetch("SELECT session_id, id FROM messages")}
    erased, faults = {user: await engine.forgetting.erased(user) for user in USERS}, []
    for number, stage in enumerate(rounds):
        user, id = USERS[number % 2], f"e{number}"
        if not (stage >= ADDED) <= (count := items[f"Item {number}"]) <= 1:
            faults.append(f"{id}: its item is there {count} times")
        if not (path := journal_path(engine.settings.transcripts, user, id)).exists():
            continue
        gone = stage == FORGOTTEN or erased[user].is_forgotten((id, "m1"))
        if {secret(number) in path.read_text(), (id, "m1") in stored} != {not gone}:
            faults.append(f"{id}: its secret is {'not wholly erased' if gone else 'lost'}")
        if (id, "m0") not in stored:
            faults.append(f"{id}: the message beside its secret is lost")
    return faults


def run_engine(settings, broken):
    async def run():
        # A start fails if PostgreSQL is killed as it comes up. `annie` would start another, too.
        while True:
            with suppress(AnnieError):
                async with Engine.open(settings) as engine:
                    await work(engine)

    logging.disable(logging.WARNING)
    tailer.ABANDONED_SECONDS = 2  # so that a short run, too, gets to the killed writers' torn lines
    if broken:
        commit_apart(broken)
    asyncio.run(run())


def commit_apart(first):
    """Break this process's engine, so that it commits between the rows and the offset."""
    store, save_cursors = ingester.store, sql.save_cursors

    async def offset_first(connection, user, chunks):
        await store(connection, user, [replace(chunk, entries=[]) for chunk in chunks])
        await connection.execute("COMMIT AND CHAIN")
        return await store(connection, user, chunks)

    async def rows_first(connection, **columns):
        await connection.execute("COMMIT AND CHAIN")
        await save_cursors(connection, **columns)

    if first == "offset-first":
        ingester.store = offset_first
    else:
        sql.save_cursors = rows_first


class Chaos:
    """The victims, whose private PostgreSQL they have to start again themselves."""

    def __init__(self, settings, seed, broken):
        self.settings, self.broken, self.chance = settings, broken, random.Random(seed)
        self.server = Postgres(settings)
        self.database = Database(self.server.url())
        self.kills, self.children = Counter(), {}
        self.synced, self.rounds = {}, processes.RawArray("b", MAX_ROUNDS)

    def start(self, role):
        if role == "engine":
            target, arguments = run_engine, (self.settings, self.broken)
        elif role == "editor":
            target, arguments = edit, (self.settings, self.rounds)
        else:
            key = (self.chance.choice(USERS), f"s{len(self.synced)}")
            self.synced[key] = saved = processes.RawValue("q", 0)
            target, arguments = write, (self.settings.transcripts, *key, saved)
        self.children[role] = processes.Process(target=target, args=arguments, daemon=True)
        self.children[role].start()

    def stop(self, role):
        if child := self.children.pop(role, None):
            child.kill()
            child.join()
            child.close()

    async def kill_database(self):
        while not (server := self.server.process()):
            await self.tick()
        with suppress(psutil.NoSuchProcess):
            server.suspend()  # or it could start a child that is not on the list
            for process in (*server.children(), server):
                with suppress(psutil.NoSuchProcess):
                    process.kill()

    async def tick(self):
        await asyncio.sleep(0.02)
        for role, child in self.children.items():
            if not child.is_alive():
                raise RuntimeError(f"The {role} ended by itself, with status {child.exitcode}.")

    async def progress(self):
        """The lines that were read, and the sessions whose rows say otherwise. None if down."""
        with suppress(MemoryUnavailableError):
            async with self.database.connection(EVERYONE) as connection:
                return tuple(await connection.fetchrow(PROGRESS))
        return None

    async def until_moving(self):
        first = None
        while not (now := await self.progress()) or now == (first := first or now):
            await self.tick()

    async def kill_one(self):
        """Return whether rows and offsets are still in step."""
        (victim,) = self.chance.choices(list(VICTIMS), list(VICTIMS.values()))
        if self.chance.random() > HASTY:
            await self.until_moving()
        await asyncio.sleep(self.chance.uniform(0, 0.08))
        self.kills[victim] += 1
        if victim == "database":
            await self.kill_database()
            return True
        self.stop(victim)
        if victim == "engine" and (now := await self.progress()) and now[1]:
            return False
        self.start(victim)
        return True

    async def run(self, kills):
        """Return what went wrong. The first kill that shows a fault is the last."""
        try:
            for role in ("writer", "editor", "engine"):
                self.start(role)
            while self.kills.total() < kills:
                async with asyncio.timeout(STUCK_SECONDS):
                    if not await self.kill_one():
                        return [f"kill {self.kills.total()} left rows and offset out of step"]
                if self.kills.total() % 100 == 0:
                    print(f"{self.kills.total():,} kills", file=sys.stderr)
            return []
        finally:
            for role in list(self.children):
                self.stop(role)
            await self.database.close()


async def main(home, options):
    from tests.faults.promise import Tables, breaches, second_pass

    settings = EngineSettings(home=home, embedding_model="off", distill="off")
    chaos = Chaos(settings, options.seed, options.broken)
    async with Engine.open(settings):  # which keeps the server from being stopped between engines
        faults = await chaos.run(options.kills)
        async with Engine.open(settings) as engine:
            await engine.ingest()
            faults += await breaches(engine) + await second_pass(engine)
            rounds = bytes(chaos.rounds).rstrip(b"\0")
            faults += await edits_gone_wrong(engine, rounds)
            sessions = (await Tables.read(engine)).sessions
    faults += [
        f"{key[1]}: {saved.value - len(sessions[key])} lines were synced but are not stored"
        for key, saved in chaos.synced.items()
        if saved.value > len(sessions[key])
    ]
    files = [path.read_bytes() for path in settings.transcripts.glob("*/*.jsonl")]
    torn = sum(data[-1:] not in b"\n" for data in files)
    print(f"Seed {options.seed}. Kills: {chaos.kills.total():,} {dict(chaos.kills)}.")
    print(f"Journals: {len(files):,}, of which {torn:,} end in a torn line.")
    print(f"Messages: {sum(map(len, sessions.values())):,}.")
    print(
        f"Rounds of editing: {len(rounds):,}, of which {rounds.count(FORGOTTEN):,} were finished."
    )
    print(*faults[:20] or ["Nothing was lost or doubled."], sep="\n")
    return bool(faults)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--broken", choices=["offset-first", "rows-first"])
    arguments = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="annie-chaos-")).resolve()
    folder.chmod(0o711)
    try:
        sys.exit(asyncio.run(main(folder, arguments)))
    finally:
        shutil.rmtree(folder, ignore_errors=True)
