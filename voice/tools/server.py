"""One MCP server, connected at start and again whenever the connection has been lost."""

import asyncio
import json
import logging
import math
import re
from typing import Any

import anyio
from mcp import Client, types
from mcp.client import MCPMessage, SendNext
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from context_engine.check import Check
from context_engine.errors import AnnieError
from voice.tools import transports
from voice.tools.config import ServerConfig
from voice.tools.listing import usable

log = logging.getLogger(__name__)
# These log whole messages and addresses, which hold speech and keys.
for _name in ("mcp.client", "mcp.shared.jsonrpc_dispatcher", "httpx2"):
    logging.getLogger(_name).setLevel(logging.CRITICAL)

START_SECONDS = 120  # `npx` and `uvx` download the server on its first start
FIRST_PAUSE_SECONDS, MAX_PAUSE_SECONDS = 1, 30  # between tries at a server that has never started
MAX_TOOLS = 1000


class Connection:
    """A task that holds one connection open: the SDK needs the same task to open and close it."""

    def __init__(self, config: ServerConfig) -> None:
        self.client: Client | None = None
        self.tools: list[types.Tool] = []
        self.left_out: list[str] = []
        self.problem = f"no answer came in {START_SECONDS} seconds"
        self.settled = asyncio.Event()
        self._config = config
        self._remarks = ""
        self._scope = anyio.CancelScope(deadline=anyio.current_time() + START_SECONDS)
        self.task = asyncio.create_task(self._hold())

    @property
    def lost(self) -> bool:
        return self.settled.is_set() and (self.task.done() or self._scope.cancel_called)

    def close(self) -> None:
        self._scope.cancel()

    def explain(self) -> str:
        """Why it never opened, with the server's last words: one line, with no secret."""
        config = self._config
        text = "\n".join([self.problem, *self._remarks.strip().splitlines()[-5:]])
        addresses = [word for word in (config.url, *config.args) if "://" in word]
        for secret in (*addresses, *config.env.values(), *config.headers.values()):
            if len(secret) >= 8:
                text = text.replace(secret, "…")
        text = re.sub(r"\x1b\[[0-9;]*m", "", text)
        lines = dict.fromkeys(filter(None, (line.strip()[:200] for line in text.splitlines())))
        return "".join(filter(str.isprintable, " | ".join(lines)))

    def _remark(self, text: str) -> None:
        self._remarks = (self._remarks + text)[-4000:]

    def _exited(self) -> None:
        if self.client:
            self.close()

    async def _sift(self, message: MCPMessage[Any], call_next: SendNext) -> dict[str, Any]:
        """Keep a listing's usable tools, before the SDK refuses it whole for one that is not."""
        result = await call_next(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        kept = []
        for listed in result["tools"]:
            if isinstance(listed, dict) and listed.get("name") not in self._config.excluded:
                if tool := usable(listed):
                    kept.append(tool)
                else:
                    self.left_out.append(f"{listed.get('name')!r:.80}")
        return result | {"tools": kept}

    async def _hold(self) -> None:
        if self._config.url:
            transport = transports.web(self._config, self._remark)
        else:
            transport = transports.child(self._config, self._remark, self._exited)
        try:
            with self._scope:
                async with Client(
                    transport, validate_tool_results=False, middleware=[self._sift]
                ) as client:
                    self.tools = await _list_tools(client)
                    self.client, self._scope.deadline = client, math.inf
                    self.settled.set()
                    await anyio.sleep_forever()
        except Exception as error:
            cause: BaseException = error
            while isinstance(cause, BaseExceptionGroup):
                cause = cause.exceptions[0]
            self.problem = str(cause) or type(cause).__name__
        finally:
            self.settled.set()


class Server:
    """What every call shares of a configured server."""

    def __init__(self, name: str, config: ServerConfig) -> None:
        self.name = name
        self._config = config
        self._connections: list[Connection] = []  # the newest last; others are still closing
        self.tools: list[types.Tool] = []
        self.tried = asyncio.Event()
        self.problems = [self._down("has not answered yet")]

    async def start(self) -> None:
        """List the tools, trying for as long as it takes. `tried` is set after the first try."""
        pause: float = FIRST_PAUSE_SECONDS
        while (connection := await self._settled()).client is None:
            self.problems = [self._down(f"cannot be started: {connection.explain()}")]
            self.tried.set()
            await asyncio.sleep(pause)
            pause = min(2 * pause, MAX_PAUSE_SECONDS)
        if self.tried.is_set():
            log.info("MCP server %r is back, for calls that begin from now.", self.name)
        self.tools, self.problems = connection.tools, []
        if names := ", ".join(connection.left_out):
            detail = f"has tools whose schema a model would refuse, which are left out: {names}"
            remedy = 'Update the server, or name them in its "disabledTools".'
            self.problems = [self._problem(detail, remedy)]
        self.tried.set()

    async def call(self, tool: str, arguments: dict[str, Any]) -> str:
        """The result as text. A call is repeated only when it is known not to have run."""
        for _ in range(2):
            connection, client = await self._reconnected()
            try:
                result = await client.call_tool(tool, arguments)
            except SessionNotFoundError:
                connection.close()
                continue
            except ConnectionClosedError:
                connection.close()
                break
            except MCPError as error:
                raise AnnieError(error.message) from None
            if result.is_error:
                raise AnnieError(_text(result))
            return _text(result)
        log.warning("Lost MCP server %r; its next call connects again.", self.name)
        raise AnnieError(
            f"The connection to {self.name!r} was lost. The tool may still have acted."
        )

    def close(self) -> list[asyncio.Task[None]]:
        """Start closing, and return the tasks to wait for."""
        for connection in self._connections:
            connection.close()
        return [connection.task for connection in self._connections]

    async def _reconnected(self) -> tuple[Connection, Client]:
        connection = await self._settled()
        if connection.client is None:
            log.warning("Cannot start MCP server %r again: %s.", self.name, connection.explain())
            raise AnnieError(f"The server {self.name!r} cannot be reached just now.")
        return connection, connection.client

    async def _settled(self) -> Connection:
        """The open connection, else a new one, once it has opened or failed."""
        if not self._connections or self._connections[-1].lost:
            closing = [each for each in self._connections if not each.task.done()]
            self._connections = [*closing, Connection(self._config)]
        connection = self._connections[-1]
        await connection.settled.wait()
        return connection

    def _down(self, detail: str) -> Check:
        what = "Start it, fix" if self._config.url else "Fix"
        return self._problem(
            detail,
            f'{what} its entry in ANNIE_MCP_CONFIG, or give it "disabled": true. '
            "Annie goes without its tools until it answers.",
        )

    def _problem(self, detail: str, remedy: str) -> Check:
        return Check(name=f"MCP server {self.name!r}", ok=False, detail=detail, remedy=remedy)


async def _list_tools(client: Client) -> list[types.Tool]:
    if client.server_capabilities.tools is None:
        return []
    tools: list[types.Tool] = []
    cursor = None
    while True:
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if len(tools) > MAX_TOOLS:
            raise AnnieError(f"it lists more than {MAX_TOOLS:,} tools")
        if not (cursor := page.next_cursor):
            return tools


def _text(result: types.CallToolResult) -> str:
    parts = []
    for block in result.content:
        match block:
            case (
                types.TextContent(text=text)
                | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
            ):
                parts.append(text)
            case types.ResourceLink():
                parts.append(f"{block.name}: {block.uri}")
            case _:
                parts.append(f"[{block.type} left out]")
    if not parts and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return "\n".join(parts)
