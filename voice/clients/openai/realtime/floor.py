"""Her side of a Realtime call: one response at a time, and what the user got of each."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import partial

from context_engine.errors import AnnieError
from context_engine.retry import describe
from voice.call.chime import chime
from voice.clients.openai import asides
from voice.clients.openai.realtime.events import Settings, Wishes
from voice.clients.openai.realtime.link import KEPT_ITEMS, EventError, Link
from voice.clients.openai.realtime.mouth import Mouth
from voice.clients.openai.realtime.response import Message, Response
from voice.clients.openai.sound import Wire
from voice.context import Entry
from voice.conversation.conversation import Conversation
from voice.conversation.events import Flush, Notice, Words
from voice.turn import Turn

log = logging.getLogger(__name__)

#: The record of a reply that was cut before its first word. A message cannot be empty.
UNHEARD = "…"


class Floor:
    def __init__(
        self,
        conversation: Conversation,
        link: Link,
        mouth: Mouth | None,
        speech_used: Callable[[], Counter[str]],
    ) -> None:
        """`speech_used` gives what has been heard and spoken since it was last asked."""
        self.lock = asyncio.Lock()
        """Held by whatever may start or stop a response."""
        self.settings, self.active_at = Settings(), time.monotonic()
        self._link, self._mouth = link, mouth
        self._conversation, self._speech_used = conversation, speech_used
        self._task: asyncio.Task[None] | None = None
        self._response: Response | None = None
        self._messages: dict[str, Message] = {}
        self._cancelled_by: str | None = None
        self._working = False
        self.cut_at = 0.0
        """When the user last cut her off, by the monotonic clock."""

    @property
    def taken(self) -> bool:
        return self._working

    @property
    def plays_until(self) -> float:
        return self._response.plays_until if self._response else 0

    async def start(self, work: Callable[[Response], Awaitable[None]], wishes: Wishes) -> None:
        await self.wait()
        mouth, settings = self._mouth, self.settings
        if "audio" not in (wishes.output_modalities or settings.output_modalities) or (
            mouth and mouth.tts.billed and self._conversation.shared.budget.spent_out
        ):
            mouth = None
        response = Response(self._link, wishes, mouth, Wire(settings.audio.output.format.type))
        await response.begin()
        self._response, self._cancelled_by, self._working = response, None, True
        self._task = asyncio.create_task(self._run(response, work))
        await asyncio.sleep(0)  # a task that is cancelled before it starts clears nothing up

    async def wait(self) -> None:
        if self._task:
            await asyncio.wait([self._task])

    async def cancel(self, reason: str) -> None:
        self.cut_at = time.monotonic()
        if self._task and self._working:
            self._cancelled_by = reason
            self._task.cancel()
        await self.wait()

    async def truncate(self, item_id: str, heard_ms: float) -> None:
        """The journal and the model keep only the words that were heard."""
        self.cut_at = time.monotonic()
        if self._response and any(one.item["id"] == item_id for one in self._response.messages):
            await self.cancel("client_cancelled")
            self._response.plays_until = 0
        if not (message := self._messages.get(item_id)):
            raise EventError("invalid_value", "That item is no reply of Annie's.", "item_id")
        # The later parts of the same response were not reached at all.
        later = self._response.messages if self._response else []
        later = later[later.index(message) + 1 :] if message in later else []
        for one, until_ms in [(message, heard_ms), *((one, -1) for one in later)]:
            if (text := one.text(until_ms)) != one.text():
                one.words = [(at, word) for at, word in one.words if at <= until_ms]
                for part in one.item["content"]:
                    part["transcript" if "transcript" in part else "text"] = text
                if one.entry:
                    one.entry = self._conversation.cut_short(one.entry, text or UNHEARD)

    def knows(self, item_id: str) -> bool:
        return item_id in self._messages

    async def answer(self, response: Response, spoken_at: float | None) -> None:
        """The conversation's answer to all that it has heard."""
        conversation, turn = self._conversation, None
        words, excuse, conversation.spoken = False, None, response.spoken
        try:
            async with aclosing(conversation.answer(spoken_at)) as parts:
                async for part in parts:
                    turn = conversation.turn
                    if isinstance(part, Words) and turn:
                        response.on_audio, words = partial(turn.mark, "first_audio"), True
                        excuse = None  # it told of a delay, which is over
                        await response.say(part.text)
                    elif isinstance(part, Flush) and turn:
                        self._played(await response.flush())
                        words = False
                        turn.usage.update(self._speech_used())
                    elif isinstance(part, Notice):
                        await self.tell(response, excuse := part.text)
        finally:
            if conversation.turn:
                if words:
                    self._played(await response.flush(whole=False), interrupted=True)
                conversation.turn.usage.update(self._speech_used())
                conversation.interrupted()
            response.usage = turn.usage if turn else response.usage
        if excuse and not conversation.awaited:
            response.error = excuse
        for id, (name, arguments) in list(conversation.awaited.items()):
            await response.call(id, name, arguments)

    async def tell(self, response: Response, text: str, *, chimes: bool = False) -> None:
        """Fixed words, which are not recorded."""
        if chimes:
            await response.sound(chime())
        await response.say(text)
        await response.flush()

    async def aside(self, response: Response, system: str, entries: list[Entry]) -> None:
        """The bare model's reply to something outside the conversation."""
        shared, user, turn = self._conversation.shared, self._conversation.memory.asker.user, Turn()
        response.usage = turn.usage
        async with aclosing(asides.answer(shared, user, system, entries, turn)) as reply:
            async for text in reply:
                await response.say(text)
        await response.flush()

    def _played(self, message: Message | None, *, interrupted: bool = False) -> None:
        if message and message.text():
            message.entry = self._conversation.played(message.text(), interrupted=interrupted)

    async def _run(self, response: Response, work: Callable[[Response], Awaitable[None]]) -> None:
        try:
            await work(response)
        except Exception as error:  # whatever went wrong, the client must hear that it is over
            expected = isinstance(error, AnnieError)
            response.error = str(error) if expected else "Annie failed. Her log says where."
            log.error("A response failed: %s", error if expected else describe(error))
        finally:
            self._working, self.active_at = False, time.monotonic()
            await response.flush(whole=False)
            self._messages |= {message.item["id"]: message for message in response.messages}
            for id in list(self._messages)[:-KEPT_ITEMS]:
                del self._messages[id]
            await response.end(self._cancelled_by)
