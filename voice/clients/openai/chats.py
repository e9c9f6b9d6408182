"""The chats of one server: which of them a request belongs to, and when each is closed."""

import asyncio
import math
import time
from collections.abc import Iterable
from contextlib import aclosing
from functools import partial

from voice.clients.openai.chat import RETRY_SECONDS, Chat, Reply
from voice.clients.openai.exchanges import Past, key_of, recorded
from voice.clients.openai.history import History
from voice.clients.openai.shapes import Options
from voice.conversation.shared import Shared
from voice.turn import Turn

IDLE_SECONDS, SWEEP_SECONDS = 600, 5
#: Of one user. Any other is looked for in the journals.
KNOWN_CHATS = 200


class Chats:
    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._chats: dict[str, list[Chat]] = {}
        self._latest: dict[str, Chat] = {}

    def is_about_one(self, user: str, history: History) -> bool:
        """Whether a request with no history of its own quotes the last turn of an open chat."""
        chats = () if history.earlier else self._chats.get(user, ())
        return any(chat.is_quoted(history.last.asked) for chat in chats if chat.conversation)

    async def answer(
        self,
        user: str,
        history: History,
        options: Options,
        spent: Turn,
        *,
        id: str | None,
        group: str | None,
    ) -> Reply:
        """`id` is one chat's alone. Chats of different `group`s are never confused."""
        chats, key = self._chats.setdefault(user, []), key_of(id, group, options.model_dump())
        make = partial(Chat, self._shared, user, options, key, named=bool(id))

        def place(chat: Chat) -> tuple[int, int] | None:
            return chat.place(history, latest=self._latest.get(user) is chat)

        def best(among: Iterable[Chat]) -> Chat | None:
            fits = {one: fit for one in among if one.key == key and (fit := place(one))}
            return max(fits, key=lambda one: (fits[one][0], one.used_at), default=None)

        while True:
            found = []
            if not (best(chats) or options.incognito):
                folder = self._shared.settings.transcripts / user
                goes_on = id or history.earlier or history.last.results
                within = math.inf if goes_on else RETRY_SECONDS
                for past in await asyncio.to_thread(recorded, folder, key, history, within):
                    if all(past.session != chat.session for chat in chats):
                        found.append(make(past))
                        if past.latest:
                            self._latest.setdefault(user, found[-1])
            fitting = best(chats) or best(found)
            if (chat := fitting or make(Past())) not in chats:
                chats.append(chat)
            async with chat.lock:
                # It may have moved on while this request waited.
                if fit := place(chat) if fitting else (0, len(history.earlier)):
                    self._latest[user] = chat
                    async with aclosing(chat.answer(history, fit[1], spent)) as reply:
                        async for part in reply:
                            yield part
                    return

    async def sweep(self) -> None:
        """Close the chats that are idle, and a user's oldest if too many are open. Runs forever."""
        settings = self._shared.settings
        idle_seconds = min(IDLE_SECONDS, settings.idle_minutes * 60)
        while True:
            await asyncio.sleep(min(SWEEP_SECONDS, idle_seconds))
            for chats in list(self._chats.values()):
                for rank, chat in enumerate(sorted(chats, key=lambda chat: -chat.used_at)):
                    idle = time.monotonic() - chat.used_at > idle_seconds
                    if (idle or rank >= settings.calls_per_user) and not chat.lock.locked():
                        async with chat.lock:
                            await chat.close("idle")
                        if rank >= KNOWN_CHATS:
                            chats.remove(chat)

    async def close(self) -> None:
        every = [chat for chats in self._chats.values() for chat in chats]
        await asyncio.gather(*(chat.close("shutdown") for chat in every))
