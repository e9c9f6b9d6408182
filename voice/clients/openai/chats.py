"""The chats of one server: which of them a request belongs to, and when each is closed."""

import asyncio
import time
from contextlib import aclosing

from voice.clients.openai.chat import Chat, Reply
from voice.clients.openai.history import History
from voice.clients.openai.shapes import Options
from voice.conversation.shared import Shared
from voice.turn import Turn

IDLE_SECONDS, SWEEP_SECONDS = 600, 5
#: Of one user. A chat that is known no longer goes on from its client's history.
KNOWN_CHATS = 200


class Chats:
    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._chats: dict[str, dict[Chat, object]] = {}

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
        chats, key = self._chats.setdefault(user, {}), (id, group, options)
        while True:
            places = {chat: chat.place(history) for chat, its in chats.items() if its == key}
            fitting = {chat: (place[0], chat.used_at) for chat, place in places.items() if place}
            if not fitting:
                chat = Chat(self._shared, user, options, named=bool(id))
                chats[chat] = key
            else:
                chat = max(fitting, key=fitting.__getitem__)
            async with chat.lock:
                # It may have moved on while this request waited.
                if place := chat.place(history) if fitting else (0, len(history.earlier)):
                    async with aclosing(chat.answer(history, place[1], spent)) as reply:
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
                            del chats[chat]

    async def close(self) -> None:
        every = [chat for chats in self._chats.values() for chat in chats]
        await asyncio.gather(*(chat.close("shutdown") for chat in every))
