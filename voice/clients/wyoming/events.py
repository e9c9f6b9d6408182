"""Wyoming's events over one connection, within limits that its library does not keep."""

import asyncio
from typing import cast

from wyoming.event import Event, Eventable, async_read_event, async_write_event

from context_engine.errors import AnnieError

MAX_EVENT_BYTES = 16 * 2**20
#: Long, since the text to speak may come from a slow model.
IDLE_SECONDS = 300


class Unreadable(AnnieError):
    """The connection cannot go on."""


class Events:
    """A wait for the next event can be cancelled without losing half of it."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._reading: asyncio.Task[Event | None] | None = None

    async def read(self) -> Event:
        """Raises `EOFError` once the client has gone."""
        if not self._reading:
            self._reading = asyncio.create_task(async_read_event(cast(asyncio.StreamReader, self)))
        if not (await asyncio.wait([self._reading], timeout=IDLE_SECONDS))[0]:
            raise Unreadable(f"Nothing came for {IDLE_SECONDS} seconds.")
        reading, self._reading = self._reading, None
        try:
            event = reading.result()
        except (AttributeError, KeyError, TypeError, RecursionError):
            event = None
        if not (event and isinstance(event.data, dict)):
            raise Unreadable("Send Wyoming events: a line of JSON, then its data and its payload.")
        return event

    async def write(self, event: Eventable) -> None:
        async with asyncio.timeout(IDLE_SECONDS):
            await async_write_event(event.event(), self._writer)

    async def aclose(self) -> None:
        self._writer.close()
        if self._reading:
            self._reading.cancel()
            await asyncio.gather(self._reading, return_exceptions=True)

    async def readline(self) -> bytes:
        if not (line := await self._reader.readline()):
            raise EOFError
        return line

    async def readexactly(self, count: int) -> bytes:
        if count > MAX_EVENT_BYTES:
            raise Unreadable(f"An event holds {MAX_EVENT_BYTES >> 20} MB at most.")
        return await self._reader.readexactly(count)
