"""What she says in a Realtime call without being asked: rings, notices and her goodbye."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from context_engine.language import catalogue
from voice.clients.openai.realtime.events import Wishes
from voice.clients.openai.realtime.floor import Floor
from voice.clients.openai.realtime.link import Link
from voice.conversation.conversation import Conversation
from voice.conversation.events import Notice
from voice.conversation.ringing import Ringing

#: Something that is due waits for this much silence.
PAUSE_SECONDS, POLL_SECONDS = 1.0, 0.1


class Unasked:
    def __init__(
        self, conversation: Conversation, link: Link, floor: Floor, user_is_busy: Callable[[], bool]
    ) -> None:
        self.welcome = asyncio.Event()
        """Set once the client is known to play responses that it did not ask for."""
        self._conversation, self._link, self._floor = conversation, link, floor
        self._user_is_busy = user_is_busy
        self._ringing = Ringing(
            conversation, self._pause, lambda _, words: self._announce(words, chimes=True)
        )

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._pass_news_on())
            tasks.create_task(self._end_when_idle())
            await self.welcome.wait()
            await self._ringing.run()

    def notice(self, key: str, ends: str | None = None) -> None:
        text = catalogue.say(self._conversation.memory.asker.language, f"call.{key}")
        self._conversation.news.put_nowait(Notice(text, ends))

    async def _pause(self) -> None:
        floor = self._floor
        while (
            floor.taken
            or floor.lock.locked()
            or self._user_is_busy()
            or time.monotonic() - max(floor.active_at, floor.plays_until) < PAUSE_SECONDS
        ):
            await asyncio.sleep(POLL_SECONDS)

    async def _announce(self, text: str, *, chimes: bool = False) -> bool:
        """Say it, and return whether it can have been heard to its end."""
        floor, began = self._floor, time.monotonic()
        await floor.wait()
        async with floor.lock:
            await floor.start(partial(floor.tell, text=text, chimes=chimes), Wishes())
        await floor.wait()
        await asyncio.sleep(floor.plays_until - time.monotonic())
        return floor.cut_at < began

    async def _pass_news_on(self) -> None:
        while True:
            if isinstance(news := await self._conversation.news.get(), Notice):
                await self._announce(news.text)
                if news.ends:
                    self._conversation.end_reason = news.ends
                    return await self._link.close()

    async def _end_when_idle(self) -> None:
        floor, limit = self._floor, self._conversation.shared.settings.idle_minutes * 60
        while True:
            await asyncio.sleep(max(POLL_SECONDS, floor.active_at + limit - time.monotonic()))
            if floor.taken or await self._ringing.has_timer():
                floor.active_at = time.monotonic()
            elif time.monotonic() - floor.active_at >= limit:
                return self.notice("idle", ends="idle")
