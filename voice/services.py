"""Starting and stopping everything that calls share."""

import asyncio
import logging
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from context_engine import embedded
from context_engine.embedded.downloads import in_thread
from context_engine.embedded.folders import disk_errors, make_folder
from context_engine.embedded.progress import announce
from context_engine.engine import Engine
from context_engine.errors import MemoryUnavailableError
from context_engine.recall import encoder
from voice.conversation.budget import Budget
from voice.conversation.metrics import CallMetrics
from voice.llm.chat import Backend
from voice.settings import Settings
from voice.speech import models
from voice.tools import Tool, outside_tools

if TYPE_CHECKING:
    from voice.speech.services import Speech

log = logging.getLogger(__name__)

RESTART_SECONDS = 1
STOP_SECONDS = 10


@dataclass(frozen=True)
class Services:
    settings: Settings
    engine: Engine
    backend: Backend
    speech: "Speech"
    tools: list[Tool]
    budget: Budget
    metrics: CallMetrics = field(default_factory=CallMetrics)


@asynccontextmanager
async def open_services(
    settings: Settings, say: Callable[[str], None], *, hearing: bool = True
) -> AsyncIterator[Services]:
    """Install what is missing, start it all, and `say` what runs where."""
    make_folder(settings.home)
    downloads = [
        *embedded.pending(settings, chat=settings.backend == "ollama"),
        *models.pending(settings, hearing=hearing),
        *encoder.pending(settings),
    ]
    announce(downloads)
    async with AsyncExitStack() as stack:
        engine = await stack.enter_async_context(Engine.open(settings))
        tools = await stack.enter_async_context(outside_tools(settings))
        speech = await in_thread(lambda: _load_speech(settings, hearing))
        if settings.memory != "off":
            await engine.warm()
        backend = await _open_backend(settings, stack)
        with disk_errors(settings.home):
            settings.note_vendors(settings.vendors)
        await stack.enter_async_context(_engine_process())

        store = "at ANNIE_DATABASE_URL" if settings.database_url else "private"
        try:
            async with engine.database.connection():
                pass
        except MemoryUnavailableError as error:
            log.warning("%s Calls are recorded, and go on without memory.", error)
        for line in [
            *backend.describe(),
            *speech.describe(),
            *([f"Tools: {len(tools)} from ANNIE_MCP_CONFIG"] if tools else []),
            f"Memory: {settings.memory}; PostgreSQL {store}; journals in {settings.transcripts}",
            *settings.idle_keys(),
        ]:
            say(line)
        yield Services(settings, engine, backend, speech, tools, Budget(settings, engine))


def _load_speech(settings: Settings, hearing: bool) -> "Speech":
    from loguru import logger

    # Pipecat's debug lines hold what people say, so only its warnings get through.
    logger.remove()
    logger.add(
        lambda line: logging.getLogger("pipecat").log(line.record["level"].no, line.strip()),
        level="WARNING",
        format="{message}",
        diagnose=False,
    )
    from voice.speech.services import Speech

    return Speech.load(settings, hearing=hearing)


async def _open_backend(settings: Settings, stack: AsyncExitStack) -> Backend:
    if settings.backend == "claude":
        from voice.llm.claude import Claude

        return await stack.enter_async_context(Claude.open(settings))
    from voice.llm.ollama import Ollama

    return await stack.enter_async_context(Ollama.open(settings))


@asynccontextmanager
async def _engine_process() -> AsyncIterator[None]:
    task = asyncio.create_task(_keep_engine_running())
    try:
        yield
    finally:
        task.cancel()
        await asyncio.wait([task])


async def _keep_engine_running() -> None:
    command = [sys.executable, "-P", "-m", "voice", "engine", "--worker"]
    while True:
        # It ends when its input closes, so it cannot outlive this process, even after `kill -9`.
        process = await asyncio.create_subprocess_exec(
            *command, stdin=asyncio.subprocess.PIPE, stdout=2, start_new_session=True
        )
        try:
            status = await process.wait()
        finally:
            assert process.stdin
            process.stdin.close()
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), STOP_SECONDS)
            if process.returncode is None:
                process.kill()
                await process.wait()
        log.warning("The engine stopped with status %s; starting it again.", status)
        await asyncio.sleep(RESTART_SECONDS)
