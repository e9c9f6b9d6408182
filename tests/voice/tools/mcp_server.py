"""An MCP server on the official SDK: `mcp_server.py [stdio | TRANSPORT PORT]`."""

import asyncio
import os
import subprocess
import sys

from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("kitchen", log_level="ERROR")
pair = asyncio.Barrier(2)


@server.tool()
def echo(text: str) -> str:
    """Say it back."""
    return text


@server.tool()
async def meet() -> str:
    await pair.wait()
    return "met"


@server.tool()
async def hang() -> str:
    await asyncio.Event().wait()


@server.tool()
def fail() -> str:
    raise ToolError("The oven is cold.")


@server.tool()
def picture():
    return ["A loaf", Image(data=b"png", format="png")]


@server.tool()
def die() -> str:
    os._exit(1)


@server.tool()
def environment() -> dict:
    return dict(os.environ)


@server.tool()
def spawn() -> str:
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    return f"{os.getpid()} {subprocess.Popen(['sleep', '300'], **quiet).pid}"


if __name__ == "__main__":
    transport, *port = sys.argv[1:] or ["stdio"]
    server.run(transport, **({"port": int(port[0])} if port else {}))
