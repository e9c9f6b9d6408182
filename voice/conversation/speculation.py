"""The model's work before a turn is known to be over: reading ahead, and guessing the reply."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing

from voice.context import Context, Entry
from voice.conversation.briefed import BriefedModel
from voice.conversation.shared import Shared
from voice.conversation.tasks import Tasks
from voice.llm.chat import Chat, Delay, Report, Response, ToolCalls
from voice.recall import Recall
from voice.speech.turns import may_be_finished
from voice.turn import Turn

# Fewer new characters than this take a CPU less time to read than a request of their own does.
READ_AHEAD_CHARS = 30

Output = str | ToolCalls | Delay | Exception | None  # None ends it


class Speculation:
    """Follows what the user has said so far in one conversation's open turn."""

    def __init__(
        self,
        shared: Shared,
        context: Context,
        recall: Recall,
        tasks: Tasks,
        model: BriefedModel,
        is_idle: Callable[[], bool],
        is_for_skill: Callable[[str], bool],
        report: Report,
    ) -> None:
        """`is_idle` says whether the model may be given work ahead of the next turn."""
        self._settings, self._backend = shared.settings, shared.backend
        self._entries, self._recall, self._tasks = context.entries, recall, tasks
        self._model, self._is_idle, self._report = model, is_idle, report
        self._is_for_skill = is_for_skill
        self._guess: Guess | None = None
        self._reading: asyncio.Task[None] | None = None
        self._read_chars = 0

    def begun(self, *, spoken: bool) -> None:
        """The user has begun. While they speak, the model can read what precedes their words."""
        self.guess(None)
        self.stop_reading()
        if spoken:
            self._read("")

    def heard(self, text: str) -> None:
        """These are the words so far, and more may follow."""
        if len(text) - self._read_chars >= READ_AHEAD_CHARS and not self._guess:
            self._read(text)

    def guess(self, text: str | None) -> None:
        """Begin the reply, in case the turn ends with these words. None says that it does not."""
        settings = self._settings
        if self._guess and self._guess.text != text:
            self._guess.drop(billed=self._backend.billed)
            self._guess = None
        if not text or self._guess or not self._is_idle():
            return
        if self._is_for_skill(text):
            self.stop_reading()  # the voice needs the processor
        elif settings.speculate and may_be_finished(text, english=settings.base_language == "en"):
            self.stop_reading()
            self._guess = Guess(text, self._model.chat, self._entries)
            self._tasks.start(self._try(self._guess))
        else:
            self.heard(text)

    async def ready(self) -> None:
        """Wait until the reply that is under way, if any, has something to say."""
        if self._guess:
            await self._guess.ready.wait()

    def response(self, turn: Turn) -> Response:
        """The reply that is under way, if it answers the context as it now stands, or a new one."""
        if (guess := self._guess) and guess.keep(self._model.chat, turn):
            self._guess = None
            return guess.response()
        self.guess(None)
        return self._model.chat.reply(turn)

    def stop_reading(self) -> None:
        if self._reading:
            self._reading.cancel()
        self._reading = None

    def _read(self, text: str) -> None:
        async def read() -> None:
            words = text or self._recall.opening
            await self._model.chat.warm([*await self._notes(text), _said(words)])

        busy = self._reading and not self._reading.done()
        if self._backend.reads_ahead and self._is_idle() and not busy:
            self._read_chars, self._reading = len(text), self._tasks.start(read())

    async def _notes(self, text: str) -> list[Entry]:
        await self._model.warmed()
        return await self._recall.preview(text, self._entries)

    async def _try(self, guess: "Guess") -> None:
        try:
            await guess.run(lambda: self._notes(guess.text))
        finally:
            guess.ready.set()
            if guess.turn.guess == "discarded" and guess.turn.usage:
                guess.turn.timings.clear()  # they are no turn's
                self._report(guess.turn)


class Guess:
    """Holds the model's output back. Unless it is kept, nothing is heard, recorded or run."""

    def __init__(self, text: str, chat: Chat, context: list[Entry]) -> None:
        self.text, self.turn = text, Turn(guess="discarded")
        self.ready = asyncio.Event()
        self._chat, self._context = chat, context
        self._asked: list[Entry] | None = None
        self._output: asyncio.Queue[Output] = asyncio.Queue()
        self._kept = asyncio.Event()
        self._dropped = False
        self._task: asyncio.Task[object] | None = None

    async def run(self, notes: Callable[[], Awaitable[list[Entry]]]) -> None:
        """Ask the model as if the turn had ended, with the notes that it would then get.

        It returns, or is cancelled, once the guess is known to be kept or discarded.
        """
        self._task = asyncio.current_task()
        ahead = [*await notes(), _said(self.text)]
        if self._dropped or not self._chat.has_room(ahead):
            return
        self._asked = [*self._context, *ahead]
        self.turn.mark("recalled")
        try:
            async with aclosing(self._chat.reply(self.turn, ahead)) as response:
                async for item in response:
                    if self._dropped:
                        return
                    if isinstance(item, str):
                        self.turn.mark("first_token")
                    self._put(item)
                    if isinstance(item, Delay):  # a summary follows, which must hold no guess
                        await self._kept.wait()
        except Exception as error:  # it is the turn's to report, if the guess is kept
            self._put(error)
        self._put(None)
        if not self._dropped:
            await self._kept.wait()

    def _put(self, item: Output) -> None:
        self._output.put_nowait(item)
        self.ready.set()

    def keep(self, chat: Chat, turn: Turn) -> bool:
        """Become the turn's reply, if the model was asked exactly what it would be asked now."""
        if kept := chat is self._chat and self._asked == self._context:
            self._turn = turn
            self.turn.guess = turn.guess = "kept"
            turn.mark("confirmed")
            late_ms = round((self.turn.began - turn.began) * 1000)
            for stage, ms in ({"heard_ms": 0} | self.turn.timings).items():
                turn.timings[stage] = max(0, late_ms + ms)
            if "ms" in turn.recall:  # the turn only picked up what the guess had found
                turn.recall["ms"] = self.turn.timings["recalled_ms"]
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


def _said(text: str) -> Entry:
    return {"role": "user", "content": text}
