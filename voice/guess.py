"""A reply that is begun during the user's pause, before the turn is known to be over."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing

from voice.llm.chat import Chat, Delay, Entry, Response, ToolCalls
from voice.turn import Turn


class Guess:
    """Holds the model's output back. Unless it is kept, nothing is heard, recorded or run."""

    def __init__(self, text: str, chat: Chat, context: list[Entry]) -> None:
        self.text, self.turn = text, Turn(guess="discarded")
        self._chat, self._context = chat, context
        self._asked: list[Entry] | None = None
        self._output: asyncio.Queue[str | ToolCalls | Delay | Exception | None] = asyncio.Queue()
        self._kept = asyncio.Event()
        self._dropped = False
        self._task: asyncio.Task[object] | None = None

    async def run(self, notes: Callable[[], Awaitable[list[Entry]]]) -> None:
        """Ask the model as if the turn had ended, with the notes that it would then get.

        It returns, or is cancelled, once the guess is known to be kept or discarded.
        """
        self._task = asyncio.current_task()
        ahead = [*await notes(), {"role": "user", "content": self.text}]
        if self._dropped or not self._chat.has_room(ahead):
            return
        self._asked = [*self._context, *ahead]
        try:
            async with aclosing(self._chat.reply(self.turn, ahead)) as response:
                async for item in response:
                    if self._dropped:
                        return
                    self._output.put_nowait(item)
                    if isinstance(item, Delay):  # a summary follows, which must hold no guess
                        await self._kept.wait()
        except Exception as error:  # it is the turn's to report, if the guess is kept
            self._output.put_nowait(error)
        self._output.put_nowait(None)
        if not self._dropped:
            await self._kept.wait()

    def keep(self, chat: Chat, turn: Turn) -> bool:
        """Become the turn's reply, if the model was asked exactly what it would be asked now."""
        if kept := chat is self._chat and self._asked == self._context:
            self._turn = turn
            self.turn.guess = turn.guess = "kept"
            self._kept.set()
        return kept

    async def response(self) -> Response:
        """What the model has said so far, and then the rest."""
        try:
            while (item := await self._output.get()) is not None:
                if isinstance(item, Exception):
                    raise item
                yield item
        finally:
            if self._task and self._task.cancel():
                await asyncio.wait([self._task])  # which counts its tokens
            self._turn.absorb(self.turn)

    def drop(self, *, billed: bool) -> None:
        """Stop. A request that is `billed` runs to its first word, which tells what it cost."""
        self._dropped = True
        if self._task and not (billed and self._asked and self._output.empty()):
            self._task.cancel()
