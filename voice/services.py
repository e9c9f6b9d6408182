"""Starting and stopping everything that calls share."""

import gc
import logging
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

from context_engine import embedded
from context_engine.embedded.downloads import in_thread
from context_engine.embedded.folders import disk_errors, make_folder
from context_engine.embedded.progress import announce
from context_engine.engine import Engine
from context_engine.errors import MemoryUnavailableError
from context_engine.recall import encoder
from voice.conversation.shared import Shared
from voice.engine_process import engine_process
from voice.llm import open_backend
from voice.settings import Settings
from voice.speech import models
from voice.tools import outside_tools

if TYPE_CHECKING:
    from voice.speech.services import Speech

log = logging.getLogger(__name__)


@asynccontextmanager
async def open_services(
    settings: Settings,
    say: Callable[[str], None],
    *,
    hearing: bool = True,
    with_engine: bool = True,
) -> AsyncIterator[tuple[Shared, "Speech"]]:
    """Install what is missing, start it all, and `say` what runs where."""
    make_folder(settings.home)
    downloads = [
        *embedded.pending(settings, chat=False),
        *settings.model.downloads(),
        *models.pending(settings, hearing=hearing),
        *encoder.pending(settings),
    ]
    announce(downloads)
    async with AsyncExitStack() as stack:
        engine = await stack.enter_async_context(Engine.open(settings))
        tools = await stack.enter_async_context(outside_tools(settings))
        speech = await in_thread(lambda: _load_speech(settings, hearing))
        from voice.skills import skills  # which imports Pipecat

        await in_thread(lambda: skills.load(settings.language))
        if settings.memory != "off":
            await engine.warm()
        backend = await stack.enter_async_context(open_backend(settings))
        with disk_errors(settings.home):
            settings.note_vendors(settings.vendors)
        if with_engine:
            await stack.enter_async_context(engine_process(settings))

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
            *settings.notes(),
        ]:
            say(line)
        from voice.recorder import finish_journals

        stack.push_async_callback(finish_journals)
        yield Shared(settings, engine, backend, tools), speech


def settle() -> None:
    """Tune a server's process for many calls, once all is loaded."""
    gc.freeze()  # or each full collection would stop every call for a quarter of a second
    sys.setswitchinterval(0.0005)  # the wait of a thread that comes back from NumPy or a file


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
