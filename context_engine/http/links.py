"""Limits on every wait for a peer, after which its connection is aborted."""

import asyncio
import socket
import sys
import time
from contextlib import suppress
from typing import Any, ClassVar

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

#: A peer is probed this often, and is given up when it has taken nothing for that long.
PROBE_SECONDS, DEAD_SECONDS = 5, 20
#: Up to here a WebSocket's sender never waits, so a stalled link cannot hold a call's pipeline.
UNSENT_BYTES = 16 * 2**20
#: So many WebSockets are all read on one beat, since waking for a frame costs more than its work.
CROWD, BEAT_SECONDS = 4, 0.064
_DARWIN_KEEPALIVE, _DARWIN_PERSIST_TIMEOUT, _DARWIN_RXT_CONNDROPTIME = 0x10, 0x40, 0x80


def limit_waits(listener: socket.socket) -> None:
    """Have the kernel abort each connection whose peer vanishes or stops reading."""
    options = {
        socket.TCP_KEEPINTVL: PROBE_SECONDS,
        socket.TCP_KEEPCNT: max(1, DEAD_SECONDS // PROBE_SECONDS - 1),
    }
    if sys.platform == "darwin":
        options[_DARWIN_KEEPALIVE] = PROBE_SECONDS
        options[_DARWIN_PERSIST_TIMEOUT] = options[_DARWIN_RXT_CONNDROPTIME] = DEAD_SECONDS
    else:
        options[socket.TCP_KEEPIDLE] = PROBE_SECONDS
        options[socket.TCP_USER_TIMEOUT] = DEAD_SECONDS * 1000
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in options.items():
        with suppress(OSError):  # a sandbox's kernel may lack one
            listener.setsockopt(socket.IPPROTO_TCP, option, value)


def uvicorn_options() -> dict[str, Any]:
    """What the kernel cannot see: a peer, or a proxy for one, that is there but says nothing."""
    pings = {"ws_ping_interval": PROBE_SECONDS, "ws_ping_timeout": DEAD_SECONDS}
    return {"http": _Http, "ws": _WebSocket, **pings}


class _Http(H11Protocol):
    """Aborts a request that has stopped arriving."""

    _stall: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._wait()

    def data_received(self, data: bytes) -> None:
        self._wait()
        super().data_received(data)

    def _wait(self) -> None:
        if self._stall:
            self._stall.cancel()
        self._stall = self.loop.call_later(DEAD_SECONDS, self._stalled)

    def _stalled(self) -> None:
        if self not in self.connections:  # closed, or a WebSocket by now
            return
        ours = self.flow.read_paused or self.conn.they_are_waiting_for_100_continue
        if ours:
            self._wait()
        elif self.conn.their_state is h11.SEND_BODY or not self.cycle:
            self.transport.abort()
        elif self.conn.their_state is h11.IDLE and not self.timeout_keep_alive_task:
            self.transport.abort()  # half of the next request


class _WebSocket(WebSocketsSansIOProtocol):
    _open: ClassVar[set["_WebSocket"]] = set()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.transport.set_write_buffer_limits(UNSENT_BYTES)
        self._open.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._open.discard(self)
        super().connection_lost(exc)

    async def receive(self) -> Any:
        if len(self._open) < CROWD:
            return await super().receive()
        message = await self.queue.get()
        if self.read_paused and self.queue.empty():
            self.read_paused = False
            self.loop.call_later(-time.monotonic() % BEAT_SECONDS, self._read_on)
        return message

    def _read_on(self) -> None:
        if not (self.read_paused or self.transport.is_closing()):
            self.transport.resume_reading()

    def keepalive_timeout(self) -> None:
        super().keepalive_timeout()
        self.transport.abort()  # a close would wait for what is unsent
