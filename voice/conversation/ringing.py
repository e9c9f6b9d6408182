"""What falls due while a client is connected, with no transport."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from context_engine.agenda.listening import Listener, Ring
from context_engine.errors import MemoryUnavailableError
from context_engine.language import catalogue
from context_engine.language.saying import say_clock, say_when
from context_engine.language.when import When
from voice.conversation.conversation import Conversation
from voice.skills.planning import Due
from voice.skills.reminders import ALARM, without_day
from voice.skills.skill import Result
from voice.skills.timers import Timers, title

#: After this many barge-ins, a ring is left to the agenda, which sends it outside or keeps it.
MAX_TRIES = 3
OPENING_SECONDS = 1.0


class Ringing:
    """A client gives it two things: a wait for the next pause, and a way to play a ring.

    `play(event, words)` sends the `due` event, says the words, and returns whether all of that
    reached the user.
    """

    def __init__(
        self,
        conversation: Conversation,
        pause: Callable[[], Awaitable[None]],
        play: Callable[[dict[str, Any], str], Awaitable[bool]],
    ) -> None:
        self.opened = asyncio.Event()
        """Set once what the user had missed has been said, or was slow to come."""
        self._conversation, self._pause, self._play = conversation, pause, play
        self._asker, self._agenda = conversation.memory.asker, conversation.shared.engine.agenda
        timers = conversation.skills.by_name.get(Timers.name)
        self._timers = timers if isinstance(timers, Timers) else None
        self._rings = self._timers.rings if self._timers else asyncio.Queue[Ring]()

    async def run(self) -> None:
        """Ring until cancelled. Whatever has not been played by then goes elsewhere."""
        async with self._agenda.listen(self._asker) as listener, asyncio.TaskGroup() as tasks:
            for ring in await self._missed(listener):
                await self._deliver(Due(ring))
            self.opened.set()
            tasks.create_task(self._gather(listener))
            while True:
                await self._deliver(Due(await self._rings.get()))

    async def has_timer(self) -> bool:
        """Whether a timer is running, for which the call should stay open."""
        with suppress(MemoryUnavailableError, TimeoutError):
            return bool(self._timers and await self._timers.running())
        return False

    async def _missed(self, listener: Listener) -> list[Ring]:
        with suppress(TimeoutError):
            async with asyncio.timeout(OPENING_SECONDS):
                await listener.joined.wait()
            return await listener.waiting()
        return []

    async def _gather(self, listener: Listener) -> None:
        async for ring in listener:
            self._rings.put_nowait(ring)

    async def _deliver(self, due: Due) -> None:
        for tried in range(MAX_TRIES):
            await self._pause()
            if due.answered:
                return
            words = self._words(due.ring)
            note = "" if tried else f"(Something has just rung, and you said: “{words}”)"
            self._conversation.did(Result(words, note, about=due, action="reminders.rang"))
            if await self._play(due.ring.event(), words):
                await due.answer()
                return

    def _words(self, ring: Ring) -> str:
        language, now = self._asker.language, self._agenda.now(self._asker)

        def say(key: str, **values: object) -> str:
            return catalogue.say(language, key, **values)

        words = say("reminders.rings", text=without_day(ring.text, ring.due_at))
        if ring.kind == "timer":
            words = say("timers.rings", timer=title(language, ring.name, ring.seconds))
        elif ring.name == ALARM and ring.text == say("reminders.alarm_text"):
            words = say("reminders.alarm_rings", time=say_clock(now, language))
        # It may also have waited here, for the end of a long turn.
        if ring.missed or ring.late or (now - ring.due_at).total_seconds() > 60:
            key = "reminders.missed" if ring.missed else "reminders.late"
            return say(key, words=words, when=say_when(When(ring.due_at), now, language))
        return words
