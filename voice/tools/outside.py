"""The tools of the configured MCP servers. A server that fails costs only its own."""

import asyncio
import hashlib
import logging
import re
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

from context_engine.check import Check
from voice.settings import Settings
from voice.tools.config import read_servers
from voice.tools.toolbox import Tool

if TYPE_CHECKING:
    from voice.tools.server import Server

log = logging.getLogger(__name__)

MAX_NAME = 64
WAIT_SECONDS = 15  # a slower server joins later


@asynccontextmanager
async def outside_tools(settings: Settings) -> AsyncIterator[list[Tool]]:
    """Start every server in ANNIE_MCP_CONFIG, and stop them all on the way out.

    A server that is not up is named in a warning. Its tools are put in the list once it is.
    """
    async with _started(settings) as (tools, problems):
        for problem in problems:
            log.warning("%s %s. %s", problem.name, problem.detail, problem.remedy)
        yield tools


async def checks(settings: Settings) -> list[Check]:
    """The tools that can be used, and each server or tool that cannot."""
    async with _started(settings) as (tools, problems):
        names = ", ".join(tool.name for tool in tools)
        return [Check(name="Tools", ok=True, detail=names), *problems] if tools else problems


@asynccontextmanager
async def _started(settings: Settings) -> AsyncIterator[tuple[list[Tool], list[Check]]]:
    if settings.mcp_config is None:
        yield [], []
        return
    configs = read_servers(settings.mcp_config, local_only=settings.local_only)
    from voice.tools.server import Server  # the SDK is slow to import

    servers = [Server(name, config) for name, config in configs.items()]
    tools: list[Tool] = []

    async def join(server: Server) -> None:
        await server.start()
        tools[:] = _tools(servers)

    joining = [asyncio.create_task(join(server)) for server in servers]
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(WAIT_SECONDS):
                for server in servers:
                    await server.tried.wait()
        yield tools, [problem for server in servers for problem in server.problems]
    finally:
        for task in joining:
            task.cancel()
        # Unlike `gather`, `wait` lets the servers finish closing if this task is cancelled.
        if closing := [*joining, *(task for server in servers for task in server.close())]:
            await asyncio.wait(closing)


def _tools(servers: list["Server"]) -> list[Tool]:
    found = {(one.name, tool.name): (one, tool) for one in servers for tool in one.tools}
    tools = []
    for origin, name in _names(list(found)).items():
        server, tool = found[origin]
        run = partial(server.call, tool.name)
        description = tool.description or tool.name
        tools.append(Tool(name, description, tool.input_schema, run, outside=True, origin=origin))
    return tools


def _names(origins: list[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """`server__tool`, with a hash if that is too long or not unique."""
    names = {origin: re.sub(r"[^A-Za-z0-9_-]", "_", "__".join(origin)) for origin in origins}
    uses = Counter(names.values())
    for origin, name in names.items():
        if uses[name] > 1 or len(name) > MAX_NAME:
            mark = hashlib.sha256(ascii(origin).encode()).hexdigest()[:8]
            names[origin] = f"{name[len(mark) + 1 - MAX_NAME :]}_{mark}"
    return names
