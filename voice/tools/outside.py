"""The tools of the configured MCP servers, in a form that Claude accepts."""

import asyncio
import hashlib
import logging
import re
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from voice.settings import Settings
from voice.tools.config import read_servers
from voice.tools.toolbox import Tool

log = logging.getLogger(__name__)

MAX_NAME = 64
_UNIONS = ("allOf", "anyOf", "oneOf")


@asynccontextmanager
async def outside_tools(settings: Settings) -> AsyncIterator[list[Tool]]:
    """Start every server in ANNIE_MCP_CONFIG, and stop them all on the way out."""
    if settings.mcp_config is None:
        yield []
        return
    configs = read_servers(settings.mcp_config, local_only=settings.local_only)
    from voice.tools.server import Server  # the SDK is slow to import

    servers = [Server(name, config) for name, config in configs.items()]
    try:
        found = {
            (server.name, tool.name): (server, tool)
            for server in servers
            for tool in await server.tools()
        }
        tools = []
        for origin, name in _names(list(found)).items():
            server, tool = found[origin]
            if schema := _schema(tool.input_schema):
                run = partial(server.call, tool.name)
                description = tool.description or tool.title or tool.name
                tools.append(Tool(name, description, schema, run, outside=True, origin=origin))
            else:
                log.warning("Tool %s is left out: Claude would refuse its input schema.", name)
        yield tools
    finally:
        # Unlike `gather`, `wait` lets the servers finish closing if this task is cancelled.
        if closing := [task for server in servers for task in server.close()]:
            await asyncio.wait(closing)


def _names(origins: list[tuple[str, str]]) -> dict[tuple[str, str], str]:
    """`server__tool`, with a hash if that is too long or not unique."""
    names = {origin: re.sub(r"[^A-Za-z0-9_-]", "_", "__".join(origin)) for origin in origins}
    uses = Counter(names.values())
    for origin, name in names.items():
        if uses[name] > 1 or len(name) > MAX_NAME:
            mark = hashlib.sha256(ascii(origin).encode()).hexdigest()[:8]
            names[origin] = f"{name[len(mark) + 1 - MAX_NAME :]}_{mark}"
    return names


def _schema(schema: dict[str, Any]) -> dict[str, Any] | None:
    """The schema as a plain object, or None: one that Claude refuses would fail every turn."""
    from jsonschema import Draft202012Validator, SchemaError

    try:
        Draft202012Validator.check_schema(schema)
    except (SchemaError, RecursionError):
        return None
    # A top-level union becomes optional properties; the server still checks the arguments.
    properties: dict[str, Any] = {}
    for part in (*(branch for union in _UNIONS for branch in schema.get(union, [])), schema):
        properties |= part.get("properties", {}) if isinstance(part, dict) else {}
    if not all(re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name) for name in properties):
        return None
    rest = {key: value for key, value in schema.items() if key not in (*_UNIONS, "$schema")}
    return rest | {"type": "object", "properties": properties}
