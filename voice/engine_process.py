"""The engine's background work, in a process of its own beside the server."""

import asyncio
import json
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

from context_engine.errors import AnnieError
from context_engine.retry import Backoff
from voice.handover import revealed
from voice.settings import Settings

COMMAND = [sys.executable, "-P", "-m", "voice", "--settings-on-stdin"]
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
        async with child(settings, ["engine", "--worker"], STOP_SECONDS) as process:
            status = await process.wait()
        if clock() - began > STEADY_SECONDS:
            backoff = Backoff("The engine")
        async with backoff:
            raise AnnieError(f"it stopped with status {status}.")


@asynccontextmanager
async def child(
    settings: Settings, arguments: Sequence[str], stop_seconds: float, passed: Sequence[int] = ()
) -> AsyncIterator[asyncio.subprocess.Process]:
    """Another `annie` on the same settings, with the `passed` descriptors, until the block ends."""
    # It ends when its input closes, so it cannot outlive this process, even after `kill -9`.
    process = await asyncio.create_subprocess_exec(
        *COMMAND,
        *arguments,
        stdin=asyncio.subprocess.PIPE,
        stdout=2,
        start_new_session=True,
        pass_fds=passed,
    )
    assert process.stdin
    try:
        process.stdin.write(f"{json.dumps(revealed(settings, defaults=False))}\n".encode())
        yield process
    finally:
        process.stdin.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), stop_seconds)
        if process.returncode is None:
            process.kill()
            await process.wait()
