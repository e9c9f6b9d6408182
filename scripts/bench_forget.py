"""Compare what forgetting and the inbox cost at two sizes. Run it on a quiet machine.

It forgets single messages in a small and a large history, by id and by words, through the command
and in a running engine; then a common word in the large one, with the ingest that follows; and
imports the same conversations as loose inbox files and as one folder.
"""

import argparse
import asyncio
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Awaitable
from datetime import UTC, datetime

from bench import clean_home
from call_bench.store import MESSAGES_A_SESSION, write_history

from context_engine.engine import Engine
from context_engine.transfer import inbox
from transcripts.records import Address, Message, Session
from transcripts.writer import JournalWriter

REPEATS = 5
RARE = [f"zanzibar{letter}" for letter in "abcdefghij"]


async def seconds(work: Awaitable[object]) -> float:
    began = time.monotonic()
    await work
    return round(time.monotonic() - began, 3)


async def one_message(engine: Engine, user: str) -> dict[str, float]:
    async def in_the_engine(n: int) -> None:
        message = Address(f"s{n * MESSAGES_A_SESSION}", "m0")
        await engine.forgetting.erase(await engine.forgetting.plan(user, messages=[message]))

    async def words_in_the_engine(n: int) -> None:
        assert await engine.forgetting.erase(await engine.forgetting.plan(user, matching=RARE[n]))

    async def forget(*what: str) -> None:
        command = [sys.executable, "-m", "voice", "forget", *what, "--user", user, "--yes"]
        await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)

    async def by_command(n: int) -> None:
        await forget("--message", f"s{n * MESSAGES_A_SESSION}/m4")

    async def words_by_command(n: int) -> None:
        await forget("--matching", RARE[REPEATS + n])

    session = Session(id="rare", user=user, started_at=datetime.now(UTC))
    writer = JournalWriter(engine.settings.transcripts, session)
    writer.append(
        [Message(id=word, at=session.started_at, role="user", text=word) for word in RARE]
    )
    writer.close()
    await engine.ingest(user)
    return {
        way.__name__: statistics.median([await seconds(way(n)) for n in range(REPEATS)])
        for way in (in_the_engine, by_command, words_in_the_engine, words_by_command)
    }


async def common_word(engine: Engine, user: str) -> dict[str, float]:
    plan = await engine.forgetting.plan(user, matching="minutes")
    return {
        "messages": plan.counts.messages,
        "erasing_and_reading_again": await seconds(engine.forgetting.erase(plan)),
        "next_ingest": await seconds(engine.ingest(user)),
    }


async def drop(engine: Engine, user: str, folder: str, files: int) -> float:
    (place := engine.settings.home / "inbox" / f"@{user}" / folder).mkdir(parents=True)
    for n in range(files):
        (place / f"{n}.json").write_text(json.dumps([{"role": "user", "content": f"Line {n}."}]))
    await asyncio.sleep(inbox.SETTLE_SECONDS)
    return await seconds(inbox.sweep(engine, user))


async def measure(messages: int, files: int) -> dict[str, object]:
    async with Engine.open() as engine:
        sizes = {"small": messages // 10, "large": messages}
        for user, size in sizes.items():
            write_history(engine.settings.transcripts, user, size)
        await engine.ingest()
        await engine.database.analyse()
        small, large = [await one_message(engine, user) for user in sizes]
        word = await common_word(engine, "large")
        loose, folder = [await drop(engine, *way, files) for way in (("a", ""), ("b", "all"))]
    return {
        "one_message": {"small": small, "large": large},
        "large_over_small": {way: round(large[way] / small[way], 2) for way in small},
        "common_word": word,
        "inbox": {"loose": loose, "folder": folder, "ratio": round(loose / folder, 2)},
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=100_000, help="and a tenth of that")
    parser.add_argument("--files", type=int, default=10_000)
    options = parser.parse_args()
    if options.messages < 1000 or options.files < 1:
        parser.error("use at least 1,000 messages and 1 file")
    with clean_home(ANNIE_EMBEDDING_MODEL="off", ANNIE_DISTILL="off"):
        print(json.dumps(asyncio.run(measure(options.messages, options.files)), indent=2))
