"""`/mcp`."""

import asyncio
from importlib import import_module

from fastapi import APIRouter, Request, Response
from starlette.types import Receive, Scope, Send

from context_engine.http.app import Caller, Memory
from context_engine.mcp.tools import Reach
from context_engine.memory.records import checked

router = APIRouter()


class _Answer(Response):
    """Leaves reading the request, and answering it, to the SDK."""

    def __init__(self, reach: Reach) -> None:
        super().__init__()
        self._reach = reach

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The SDK is slow to import, which neither the start nor a call in progress should feel.
        server = await asyncio.to_thread(import_module, "context_engine.mcp.server")
        await server.answer_request(self._reach, scope, receive, send)


@router.post("/mcp")
async def mcp(engine: Memory, user: Caller, request: Request, scope: str | None = None) -> Response:
    """The Model Context Protocol over Streamable HTTP, without sessions."""
    read_only = request.state.grant.read_only
    return _Answer(Reach(engine, checked(user, scope), scope or None, read_only))
