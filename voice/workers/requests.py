"""Carrying a request that the guard has admitted to a worker, as ASGI messages."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from context_engine.retry import describe
from voice.workers.channel import Channel

log = logging.getLogger(__name__)

_CARRIED = (
    *("type", "asgi", "http_version", "method", "scheme", "path", "raw_path", "root_path"),
    *("query_string", "headers", "client", "server", "subprotocols", "extensions", "state"),
)
_DONE, _FAILED = {"type": "done"}, {"type": "failed"}
_RESTARTING = 1012
#: Messages that a worker takes in ahead of its route.
AHEAD = 16


class Forward:
    """In the front, behind the guard. What needs no user, and `/metrics`, stays there."""

    def __init__(self, app: ASGIApp, connect: Callable[[str, Scope], Awaitable[Channel]]) -> None:
        self.app, self._connect = app, connect

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        grant = scope.get("state", {}).get("grant")
        if not grant or scope["path"] == "/metrics":
            return await self.app(scope, receive, send)
        channel = await self._connect(grant.user, {k: scope[k] for k in _CARRIED if k in scope})

        async def pass_on() -> None:
            while True:
                await channel.send(message := await receive())
                if message["type"].endswith(".disconnect"):
                    return

        passing, accepted = asyncio.create_task(pass_on()), False
        try:
            while (message := await channel.receive()) not in (None, _DONE, _FAILED):
                accepted |= message["type"] == "websocket.accept"
                with suppress(
                    OSError, RuntimeError
                ):  # the client has gone, as the worker will hear
                    await send(message)
        finally:
            passing.cancel()
            channel.close()
        if message == _FAILED:
            raise HTTPException(500, "Annie failed. Her log says where.")
        if message is None and not accepted:
            raise HTTPException(503, "The process that had this request has stopped. Try again.")
        if message is None:
            with suppress(OSError, RuntimeError):
                await send({"type": "websocket.close", "code": _RESTARTING})
        return None


class Admitted:
    """In a worker, in the guard's place."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self.app(scope, receive, send)
        except Exception as error:  # whose message may quote speech
            log.error("A request failed: %s", describe(error))
            await send(_FAILED)


async def answer(app: ASGIApp, scope: Scope, channel: Channel) -> None:
    """Run a request that the front has forwarded."""
    waiting, task = asyncio.Queue[Message](AHEAD), asyncio.current_task()
    assert task

    async def take_in() -> None:
        while message := await channel.receive():
            await waiting.put(message)
        if scope["type"] == "http":  # the guard has cut it off
            task.cancel()
        else:
            await waiting.put({"type": "websocket.disconnect", "code": 1006})

    async def receive() -> Message:
        message = await waiting.get()
        if message["type"].endswith(".disconnect"):  # for whoever asks next
            with suppress(asyncio.QueueFull):
                waiting.put_nowait(message)
        return message

    taking = asyncio.create_task(take_in())
    try:
        await app(scope, receive, channel.send)
    finally:
        taking.cancel()
    await asyncio.wait([taking])
    channel.post(_DONE)
    await channel.linger()
