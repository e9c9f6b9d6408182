"""A response that is made while it is sent."""

import asyncio
import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

EVENTS, JSON = "text/event-stream", "application/json"


def posting(*media_types: str) -> dict[str, Any]:
    """What the API's reference says of a route that answers in one of these."""
    content: dict[str, Any] = {kind: {} for kind in media_types}
    return {"methods": ["POST"], "responses": {200: {"content": content}}}


def event(data: object) -> bytes:
    """One server-sent event."""
    return f"data: {json.dumps(data)}\n\n".encode()


class Made(Response):
    """Its status waits for the first chunk, so a failure before that is an ordinary error.

    A client that leaves cancels the work once, which lets it clear up. Starlette's own streaming
    would cancel the clearing up too.
    """

    def __init__(self, chunks: AsyncGenerator[bytes], media_type: str) -> None:
        self.status_code, self.media_type, self.background = 200, media_type, None
        self._chunks = chunks
        self.init_headers({"Cache-Control": "no-store", "X-Accel-Buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def leaving() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        tasks = work, _ = asyncio.create_task(self._send(send)), asyncio.create_task(leaving())
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        if not work.cancelled():
            work.result()

    async def _send(self, send: Send) -> None:
        async with aclosing(self._chunks) as chunks:
            chunk: bytes | None = await anext(chunks, b"")
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            while chunk is not None:
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
                chunk = await anext(chunks, None)
        await send({"type": "http.response.body", "body": b""})
