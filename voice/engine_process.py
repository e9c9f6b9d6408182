"""The engine's background work, in a process of its own beside the server."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from context_engine.errors import AnnieError
from context_engine.retry import Backoff
from voice.handover import revealed
from voice.settings import Settings

COMMAND = [sys.executable, "-P", "-m", "voice", "--settings-on-stdin", "engine", "--worker"]
STOP_SECONDS = 3
STEADY_SECONDS = 60  # after this long, a stop is a new failure and not the last one again


@asynccontextmanager
async def engine_process(settings: Settings) -> AsyncIterator[None]:
    """Keep it running, on these very settings whatever becomes of `.env`, until the block ends."""
    task = asyncio.create_task(_keep_running(settings))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def _keep_running(settings: Settings) -> None:
    backoff, clock = Backoff("The engine"), asyncio.get_running_loop().time
    while True:
        began = clock()
        status = await _run(settings)
        if clock() - began > STEADY_SECONDS:
            backoff = Backoff("The engine")
        async with backoff:
            raise AnnieError(f"it stopped with status {status}.")


async def _run(settings: Settings) -> int:
    # It ends when its input closes, so it cannot outlive this process, even after `kill -9`.
    process = await asyncio.create_subprocess_exec(
        *COMMAND, stdin=asyncio.subprocess.PIPE, stdout=2, start_new_session=True
    )
    assert process.stdin
    try:
        process.stdin.write(f"{json.dumps(revealed(settings, defaults=False))}\n".encode())
        return await process.wait()
    finally:
        process.stdin.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), STOP_SECONDS)
        if process.returncode is None:
            process.kill()
            await process.wait()
