"""Kill the server, the engine and PostgreSQL at seeded random while reminders fall due.

    .venv/bin/python scripts/chaos_ringing.py [--reminders 1000] [--seconds 300] [--kills 60]

One user is in a call, one reads /api/events, and one has an Apprise address on this machine. The
server is the API with a call's listener in it, and no voice. At the end each user opens one more
call, to hear what was missed. Exits with 1 if a reminder was lost, or rang early.
"""

import argparse
import asyncio
import json
import logging
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path

import httpx

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from context_engine.agenda.records import Plan
from context_engine.engine import Engine
from context_engine.errors import AnnieError, MemoryUnavailableError
from context_engine.http.app import create_app
from context_engine.http.listening import listen, serving
from context_engine.language.when import When
from context_engine.memory.records import Origin
from context_engine.people import preferences
from context_engine.settings import EngineSettings
from context_engine.store.queries import EVERYONE
from scripts.chaos import Chaos, processes
from tests.fakes.receiver import Receiver

VICTIMS = ("server", "engine", "database")
USERS = ("call", "stream", "address")
LEAD_SECONDS, SETTLE_SECONDS = 4, 90
#: A reminder that falls due this soon after a kill, or just before one, is counted apart.
RECOVERY_SECONDS = 8
UNDER_WAY = (
    "SELECT count(*) FROM memories WHERE ring_at IS NOT NULL OR delivery NOT IN ('rang', 'missed')"
)

processes.set_forkserver_preload(["context_engine.jobs", "context_engine.http.app", "apprise"])


def run_server(settings, listener, heard):
    async def run():
        while True:
            with suppress(AnnieError):
                async with (
                    Engine.open(settings) as engine,
                    serving(create_app(engine, "stream"), listener.dup()),
                    engine.agenda.listen(await engine.asker("call")) as rings,
                ):
                    async for ring in rings:
                        with heard.open("a") as file:
                            file.write(json.dumps([ring.text, time.time()]) + "\n")
                        await ring.ack()

    logging.disable(logging.WARNING)
    asyncio.run(run())


class Ringing(Chaos):
    def __init__(self, settings, seed, listener):
        super().__init__(settings, seed, None)
        self.listener, self.spoken = listener, settings.home / "spoken.jsonl"
        self.spoken.touch()
        self.due, self.heard, self.killed = {}, defaultdict(list), []

    def start(self, role):
        if role != "server":
            return super().start(role)
        arguments = (self.settings, self.listener, self.spoken)
        self.children[role] = processes.Process(target=run_server, args=arguments, daemon=True)
        return self.children[role].start()

    async def read_events(self):
        url = f"http://127.0.0.1:{self.listener.getsockname()[1]}/api/events"
        async with httpx.AsyncClient(trust_env=False, timeout=60) as client:
            while True:
                with suppress(httpx.TransportError):
                    async with client.stream("GET", url) as response:
                        async for line in response.aiter_lines():
                            if line.startswith("data:"):
                                self.heard[json.loads(line[5:])["text"]].append(time.time())
                await asyncio.sleep(0.1)

    async def set_reminders(self, engine, count, seconds):
        """Return when the first may fall due."""
        start = time.time() + LEAD_SECONDS + count / 100
        self.due = {f"r{n}": start + self.chance.uniform(0, seconds) for n in range(count)}
        plans = [
            Plan(text, when=When(datetime.fromtimestamp(at, UTC))) for text, at in self.due.items()
        ]
        for n, user in enumerate(USERS):
            await engine.agenda.add_all(user, plans[n :: len(USERS)], Origin("cli"))
        return start

    async def kill(self, count, start, seconds):
        victims = [VICTIMS[n % len(VICTIMS)] for n in range(count)]
        self.chance.shuffle(victims)
        times = sorted(start + self.chance.uniform(0, seconds) for _ in victims)
        for at, victim in zip(times, victims, strict=True):
            await asyncio.sleep(at - time.time())
            if victim == "database":
                await self.kill_database()
            else:
                self.stop(victim)
                self.start(victim)
            self.kills[victim] += 1
            self.killed.append(time.time())
        await asyncio.sleep(start + seconds - time.time())

    async def settle(self):
        with suppress(TimeoutError):
            async with asyncio.timeout(SETTLE_SECONDS):
                while True:
                    await self.tick()
                    with suppress(MemoryUnavailableError):
                        async with self.database.connection(EVERYONE) as connection:
                            if not await connection.fetchval(UNDER_WAY):
                                return

    async def next_calls(self, engine):
        missed = []
        for user in USERS:
            async with engine.agenda.listen(await engine.asker(user)) as rings:
                await rings.joined.wait()
                missed += [ring.text for ring in await rings.waiting()]
        return missed

    def report(self, missed):
        """Print the figures, and return whether any reminder was lost or early."""
        lateness = {text: min(times) - self.due[text] for text, times in self.heard.items()}
        lost = self.due.keys() - lateness.keys() - set(missed)
        early = sum(late < 0 for late in lateness.values())
        repeated = sum(len(self.heard.get(text, ())) + (text in missed) > 1 for text in self.due)
        print(f"Reminders: {len(self.due):,}. Kills: {self.kills.total():,} {dict(self.kills)}.")
        print(f"Lost: {len(lost)}. Early: {early}. Repeated: {repeated}.")
        print(f"Left for the next call: {len(set(missed) - lateness.keys())}.")
        calm = {
            text: late
            for text, late in lateness.items()
            if not any(-1 < self.due[text] - at < RECOVERY_SECONDS for at in self.killed)
        }
        for name, some in (("all", lateness), ("away from kills", calm)):
            if len(values := list(some.values())) > 1:
                cuts = statistics.quantiles(values, n=20, method="inclusive")
                print(
                    f"Seconds late, {name} ({len(values):,}): median {cuts[9]:.2f}, "
                    f"p95 {cuts[18]:.2f}, most {max(values):.2f}; "
                    f"{sum(late <= 1 for late in values) / len(values):.0%} within a second."
                )
        return bool(lost or early)


async def main(home, options):
    settings = EngineSettings(home=home, embedding_model="off", distill="off")
    async with AsyncExitStack() as stack:
        engine = await stack.enter_async_context(Engine.open(settings))
        receiver = stack.enter_context(Receiver())
        chaos = Ringing(settings, options.seed, stack.enter_context(listen("127.0.0.1", 0)))
        stack.push_async_callback(chaos.database.close)
        await preferences.change(engine.memory, "address", addresses=[receiver.address])
        try:
            chaos.start("engine")
            chaos.start("server")
            stack.callback(asyncio.create_task(chaos.read_events()).cancel)
            start = await chaos.set_reminders(engine, options.reminders, options.seconds)
            await chaos.kill(options.kills, start, options.seconds)
            await chaos.settle()
        finally:
            chaos.stop("server")
            chaos.stop("engine")
        async with Engine.open(settings) as fresh:
            missed = await chaos.next_calls(fresh)
    for text, at in map(json.loads, chaos.spoken.read_text().splitlines()):
        chaos.heard[text].append(at)
    for got in receiver.got:
        text = json.loads(got.body)["message"].partition(": ")[2]
        chaos.heard[text.split()[0].rstrip(".")].append(got.at)
    return chaos.report(missed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--reminders", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=300, help="over which they fall due")
    parser.add_argument("--kills", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1)
    folder = Path(tempfile.mkdtemp(prefix="annie-chaos-")).resolve()
    folder.chmod(0o711)
    try:
        sys.exit(asyncio.run(main(folder, parser.parse_args())))
    finally:
        shutil.rmtree(folder, ignore_errors=True)
