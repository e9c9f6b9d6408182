"""Messages between one server's processes, over sockets in a folder that only its user can open."""

import asyncio
import pickle
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Self

#: The names in that folder, besides a socket for each worker.
FRONT, SPENT = "front", "spent"


class Channel:
    """One connection. A peer that has gone reads as None, and what is sent to it is dropped."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def open(cls, path: Path, first: object) -> Self:
        """Raises `OSError` if nobody listens there."""
        self = cls(*await asyncio.open_unix_connection(path))
        self.post(first)
        return self

    def post(self, message: object) -> None:
        if not self._writer.is_closing():
            data = pickle.dumps(message)
            self._writer.write(len(data).to_bytes(4) + data)

    async def send(self, message: object) -> None:
        """`post`, and wait while the peer is far behind."""
        self.post(message)
        with suppress(OSError):
            await self._writer.drain()

    async def receive(self) -> Any:
        with suppress(EOFError, OSError):
            size = int.from_bytes(await self._reader.readexactly(4))
            return pickle.loads(await self._reader.readexactly(size))
        return None

    async def linger(self) -> None:
        """Wait for the peer to close. One that wrote to a closed channel would lose its unread."""
        with suppress(OSError):
            while await self._reader.read(2**16):
                pass

    def close(self) -> None:
        self._writer.close()


@asynccontextmanager
async def answering(
    path: Path, handle: Callable[[Any, Channel], Awaitable[None]], stop_seconds: float = 0
) -> AsyncIterator[None]:
    """Give `handle` each channel, with its first message. At the end they get a time to finish."""
    tasks: set[asyncio.Task[None]] = set()

    async def serve(channel: Channel) -> None:
        try:
            if (first := await channel.receive()) is not None:
                await handle(first, channel)
        finally:
            channel.close()

    def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        tasks.add(task := asyncio.create_task(serve(Channel(reader, writer))))
        task.add_done_callback(tasks.discard)

    server = await asyncio.start_unix_server(connected, path, backlog=1024)
    try:
        yield
    finally:
        server.close()
        if tasks:
            await asyncio.wait(tasks, timeout=stop_seconds)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
