"""`/mcp`."""

import asyncio
from importlib import import_module

from fastapi import APIRouter, Request, Response
from starlette.types import Receive, Scope, Send

from context_engine.asker import checked
from context_engine.http.dependencies import AppEngine, Caller
from context_engine.mcp.tools import Access

router = APIRouter()


class _SdkResponse(Response):
    """Leaves reading the request, and answering it, to the SDK."""

    def __init__(self, reach: Access) -> None:
        super().__init__()
        self._reach = reach

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # The SDK is slow to import, which neither the start nor a call in progress should feel.
        server = await asyncio.to_thread(import_module, "context_engine.mcp.server")
        await server.answer_request(self._reach, scope, receive, send)


@router.post("/mcp")
async def mcp(
    engine: AppEngine, user: Caller, request: Request, scope: str | None = None
) -> Response:
    """The Model Context Protocol over Streamable HTTP, without sessions."""
    read_only = request.state.grant.read_only
    return _SdkResponse(Access(engine, checked(user, scope), scope or None, read_only))
