"""Reaching an MCP server: as a child process, or over HTTP."""

import asyncio
import os
import shlex
import shutil
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx2
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from context_engine.errors import AnnieError
from context_engine.settings import is_local
from voice.tools.config import ServerConfig

MAX_EVENT_BYTES = 32_000_000
# The SDK gives a server its own process group, but ends that group only if the server will not
# exit. This shell also ends it when the server does exit, and when Annie is killed.
_KEEPER = """
(while kill -0 "$PPID"; do sleep 1; done; kill -s KILL -- -$$) >/dev/null 2>&1 &
"$@"
kill -s KILL -- -$$
"""


@asynccontextmanager
async def child(
    config: ServerConfig, remark: Callable[[str], None], exited: Callable[[], None]
) -> AsyncIterator[Any]:
    """Run the server. What it writes to standard error goes to `remark`, and to no log."""
    parameters = StdioServerParameters(
        command="/bin/sh",
        args=["-c", _KEEPER, "mcp-server", *_command(config)],
        env=config.env,
        cwd=config.cwd,
    )
    loop = asyncio.get_running_loop()
    reading, writing = os.pipe()
    os.set_blocking(reading, False)

    def read() -> None:
        if data := os.read(reading, 65_536):
            remark(data.decode(errors="replace"))
        else:
            loop.remove_reader(reading)
            exited()

    loop.add_reader(reading, read)
    try:
        with os.fdopen(writing, "w") as errors:
            async with stdio_client(parameters, errors) as streams:
                errors.close()  # so that the pipe ends when the server does
                yield streams
    finally:
        with suppress(BlockingIOError):
            remark(os.read(reading, 65_536).decode(errors="replace"))
        loop.remove_reader(reading)
        os.close(reading)


def _command(config: ServerConfig) -> list[str]:
    if not Path(config.cwd).is_dir():
        raise AnnieError(f"its cwd, {config.cwd}, is not a folder")
    # People also write a whole command line as the command.
    for split in (lambda command: [command], shlex.split):
        program, *args = (
            str(Path.home()) + word[1:] if word == "~" or word.startswith("~/") else word
            for word in (*split(config.command), *config.args)
        )
        place = str(Path(config.cwd, program)) if "/" in program else program
        if found := shutil.which(place, path=config.env.get("PATH")):
            return [found, *args]
    raise AnnieError(f"the program {program} was not found; install it, or give its full path")


@asynccontextmanager
async def web(config: ServerConfig, remark: Callable[[str], None]) -> AsyncIterator[Any]:
    """Connect to the server. The status of a refused request goes to `remark`."""

    async def note(response: httpx2.Response) -> None:
        if response.is_error:
            remark(f"\nHTTP {response.status_code} {response.reason_phrase}")

    def client(*_: object, **__: object) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=config.headers,
            timeout=httpx2.Timeout(30, read=None),
            trust_env=not is_local(config.url),  # a proxy would take it off the machine
            event_hooks={"response": [note]},
        )

    kind = config.type.lower() or urlsplit(config.url).path.rstrip("/").rpartition("/")[2]
    if kind == "sse":
        async with sse_client(
            config.url, httpx_client_factory=client, max_sse_event_size=MAX_EVENT_BYTES
        ) as streams:
            yield streams
    else:
        async with (
            client() as http,
            streamable_http_client(
                config.url,
                http_client=http,
                max_sse_event_size=MAX_EVENT_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams
