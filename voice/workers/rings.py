"""Workers hear of reminders through the front, whose one session holds all their calls' locks.

Each listener has a channel of its own, so a killed worker's locks go at once.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path
from typing import Any

from context_engine.agenda.listening import CallListener, Listener, Listeners, StreamListener
from context_engine.agenda.store import Agenda
from context_engine.asker import Asker
from voice.workers.channel import Channel


class Relayed(Listeners):
    """A worker's listeners."""

    def __init__(self, agenda: Agenda, front: Path) -> None:
        super().__init__(agenda.database, agenda.clock)
        self._front = front

    @asynccontextmanager
    async def add(self, listener: Listener) -> AsyncIterator[Listener]:
        task = asyncio.create_task(self._follow(listener))
        try:
            yield listener
        finally:
            task.cancel()

    async def _follow(self, listener: Listener) -> None:
        lock = listener.lock if isinstance(listener, CallListener) else None
        with (
            suppress(OSError),  # the front has gone, and so this process is about to
            closing(await Channel.open(self._front, (listener.asker, lock))) as channel,
        ):
            while (news := await channel.receive()) is not None:
                if isinstance(news, str):
                    listener.wake(news)
                elif news:
                    listener.joined.set()
                else:
                    listener.joined.clear()


async def stand_in(
    listeners: Listeners, asked: tuple[Asker, dict[str, Any] | None], channel: Channel
) -> None:
    """In the front: be a worker's listener until its channel closes."""

    class Joined(asyncio.Event):
        def set(self) -> None:
            channel.post(True)

        def clear(self) -> None:
            channel.post(False)

    asker, lock = asked
    listener: Any = (CallListener if lock else StreamListener)(listeners, asker)
    listener.lock, listener.joined = lock, Joined()
    listener.wake = lambda id="": channel.post(id)
    async with listeners.add(listener):
        await channel.receive()
