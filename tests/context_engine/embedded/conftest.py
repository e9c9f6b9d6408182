import asyncio
import os
import sys
from contextlib import suppress

import psutil
import pytest

from context_engine.embedded.ollama_server import Ollama
from context_engine.embedded.postgres import Postgres

HOLDER = """
import asyncio, os, sys
from context_engine.embedded import ollama, postgres
from context_engine.settings import EngineSettings

async def hold(settings):
    async with {context}(settings) as held:
        print(getattr(held, "host", held), flush=True)
        stop = asyncio.Event()
        asyncio.get_running_loop().add_reader(0, stop.set)
        await stop.wait()

settings = EngineSettings.load()
{before}
asyncio.run(hold(settings))
"""


class Holder:
    """Another process that holds a lease until its standard input closes."""

    def __init__(self, process):
        self.process = process

    async def address(self):
        line = (await self.process.stdout.readline()).decode().strip()
        assert line, "the holder failed"
        return line

    async def leave(self):
        self.process.stdin.close()
        assert await self.process.wait() == 0

    async def kill(self):
        self.process.kill()
        await self.process.wait()


@pytest.fixture
async def holder(configure):
    started = []

    async def start(context="postgres.database", before=""):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-c", HOLDER.format(context=context, before=before)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            start_new_session=True,
        )
        started.append(process)
        return Holder(process)

    yield start
    for process in started:
        if process.returncode is None:
            await Holder(process).kill()
    for server in (Postgres(configure()), Ollama(configure())):
        with suppress(psutil.NoSuchProcess):
            if process := server.process():
                process.terminate()


@pytest.fixture
def is_gone():
    def is_gone(process):
        with suppress(psutil.NoSuchProcess):
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        return True

    return is_gone


@pytest.fixture
def strict_umask():
    before = os.umask(0o077)
    yield
    os.umask(before)
