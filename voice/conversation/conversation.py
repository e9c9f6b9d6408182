"""One conversation: its context, model and journal. It outlives a dropped connection."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Annotated, Any, Self

from pipecat.frames.frames import DataFrame
from pipecat.processors.aggregators.llm_context import LLMContext
from pydantic import BaseModel, Field

from context_engine.memory.commands import NOTES_DESCRIPTION, NOTES_SCHEMA
from context_engine.memory.notes import NOTES_PROMPT
from context_engine.store.usage import cost_usd
from transcripts.ledger import Erased, Ledger
from transcripts.records import USER_NAME, Message
from voice import prompt
from voice.conversation import budget
from voice.conversation.purge import purge
from voice.conversation.resume import Earlier, read_back
from voice.conversation.speculation import HeadStart
from voice.recall import Recall
from voice.recorder import Recorder
from voice.services import Services
from voice.skills.forget import Curator
from voice.tools import Outcome, Tool, Toolbox
from voice.turn import Turn

log = logging.getLogger(__name__)

NOT_RECORDING = "I'm not recording just now, because I can't write to the disk. I'll keep trying."
RECORDING_AGAIN = "I'm recording again, and nothing was lost."


class CallOptions(BaseModel):
    """What a client may ask of a call."""

    user: Annotated[str, Field(pattern=f"^{USER_NAME.pattern}$")] = "default"
    scope: str | None = Field(None, max_length=200)
    resume: str | None = Field(None, max_length=200)
    timezone: str | None = Field(None, max_length=100)
    greet: bool = True
    incognito: bool = False


@dataclass
class Say(DataFrame):
    """Fixed words for Annie to speak. A notice is neither recorded nor shown to the model."""

    text: str = ""
    notice: bool = True
    then_end: str | None = None  # the reason, if these are the call's last words
    interruptible: bool = field(default=False, init=False)


class Session:
    """What a conversation keeps from turn to turn, and the work done in its pauses."""

    def __init__(self, services: Services, options: CallOptions, earlier: Earlier | None) -> None:
        settings = services.settings
        self.services, self.options, self.budget = services, options, services.budget
        self.scope = options.scope or (earlier and earlier.scope) or None
        self.zone = settings.zone(options.timezone)
        self._continues = earlier.sessions if earlier else []
        self.greeted = bool(earlier) or not options.greet
        self.outbox: asyncio.Queue[Say | dict[str, Any]] = asyncio.Queue()
        """What the current connection should speak, or send to its client."""

        context = LLMContext()
        if earlier and earlier.summary:
            context.add_message(prompt.summary_entry(earlier.summary))
        self.recorder = Recorder(
            context,
            options.user,
            folder=settings.transcripts,
            incognito=options.incognito,
            zone=self.zone,
            scope=self.scope,
            continues=options.resume,
            snapshot_seconds=settings.snapshot_seconds,
        )
        for address, message in earlier.messages if earlier else ():
            role = "assistant" if message.role == "assistant" else "user"
            self.recorder.adopt(address, {"role": role, "content": message.text})
        self.recorder.on_message = self._said
        self.recorder.on_trouble = lambda error: self.outbox.put_nowait(
            Say(NOT_RECORDING if error else RECORDING_AGAIN)
        )
        self.id = self.recorder.session_id
        self.recall = Recall(
            services.engine,
            options.user,
            recorder=self.recorder,
            scope=self.scope,
            zone=self.zone,
            deadline_ms=settings.recall_ms,
            max_chars=services.backend.recall_chars,
        )
        self.memory = memory = self.recall.memory
        self.curator = Curator(services.engine, options.user, memory, self.recorder)
        notes = Tool(
            "memory", NOTES_DESCRIPTION, NOTES_SCHEMA, memory.notes, claude_type="memory_20250818"
        )
        own = [self.recall.tool(), notes]
        self._toolbox = Toolbox(settings, [*own, *services.tools], memory.allows_tool)
        self.recorder.seal = lambda tool, value: memory.seal(value) if tool == notes.name else value
        memory.tainted = bool(earlier and earlier.tools - {tool.name for tool in own})
        self._ledger = Ledger(settings.transcripts, options.user)
        self._read: set[str] = set()  # the ids of all that the model has been given
        self.ahead = HeadStart(self)
        self._purging: asyncio.Task[None] | None = None
        self.turn: Turn | None = None
        self._reply: str | None = None
        self._warned = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._resting: asyncio.Task[None] | None = None

    @classmethod
    @asynccontextmanager
    async def open(cls, services: Services, options: CallOptions) -> AsyncIterator[Self]:
        """Brief the model, and record until the block ends."""
        earlier = None
        if options.resume:
            folder = services.settings.transcripts
            earlier = await asyncio.to_thread(read_back, folder, options.user, options.resume)
        session = cls(services, options, earlier)
        await asyncio.to_thread(session._ledger.news)  # what is forgotten already is not read
        await session._brief()
        async with session.recorder, aclosing(session):
            yield session

    async def _brief(self) -> None:
        settings, engine, backend = (
            self.services.settings,
            self.services.engine,
            self.services.backend,
        )
        user = self.options.user
        with self.memory.reading():
            briefing, _ = await asyncio.gather(
                engine.briefing(
                    user,
                    scope=self.scope,
                    zone=self.zone,
                    max_chars=backend.briefing_chars,
                    without=[*self._continues, self.id],
                    rules=False,
                ),
                self.memory.open(),
            )
        await self.budget.refresh()
        self.memory_status = briefing.status
        self.recall.briefed(briefing)
        self.curator.instructed = standing = self.memory.rules
        tools = [tool for tool in self._toolbox.tools if tool.outside or settings.memory != "off"]
        tools = tools if backend.takes_tools else []
        if any(tool.claude_type for tool in tools):
            standing = f"{standing}\n\n{NOTES_PROMPT}".strip()
        system = prompt.system_prompt(settings, standing, briefing, datetime.now(self.zone))
        self.chat = backend.chat(self.recorder.editor, system, tools, self.trace)
        self._warming = self.start(self.chat.warm())
        if settings.memory != "off":
            self.start(engine.warm(user))

    async def aclose(self) -> None:
        self.recorder.snapshot()
        await self.curator.results()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self.chat.close()

    async def warmed(self) -> None:
        """Wait until the model has read the briefing."""
        await asyncio.wait([self._warming])

    async def drop_forgotten(self) -> None:
        """Take whatever has been erased, here or by another process, out of the prompt."""
        if self._purging:  # a barge-in ends only the waiting for it
            await asyncio.wait([self._purging])
        if erased := self._ledger.news():
            self._purging = self.start(self._purge(erased))
            await asyncio.wait([self._purging])
        self._purging = None

    async def _purge(self, erased: Erased) -> None:
        self._warming.cancel()
        await self.chat.close()
        await self.recall.close()
        read = self._read.union(use["id"] for use in self.recall.uses)
        purge(self.recorder, erased, [*self._continues, self.id], read)
        await self._brief()

    @property
    def idle(self) -> bool:
        """Whether the model may be given work ahead of the next turn."""
        return not (self.turn or self._purging or self.budget.spent_out)

    async def run_tool(self, name: str, arguments: object) -> Outcome:
        """Call a tool through the gate, and remember how an outside one did."""
        outcome = await self._toolbox.call(name, arguments)
        outside = any(tool.outside and tool.name == name for tool in self._toolbox.tools)
        if outside and outcome.decision == "allowed":
            self.memory.tainted = True
            self.start(self.memory.tool_ran(name, arguments, not outcome.error, outside))
        return outcome

    def begin(self, turn: Turn) -> None:
        self.wake()
        self.ahead.stop_reading()
        self.recorder.snapshot()
        self.turn, self._reply = turn, None

    def finish(self, *, rest: bool) -> None:
        """Trace the turn in progress, if there is one."""
        began = time.monotonic()
        self.recorder.snapshot()
        turn, self.turn = self.turn, None
        if turn:
            seconds = time.monotonic() - began + self.recorder.write_seconds
            turn.timings["snapshot_ms"] = round(seconds * 1000, 2)
            if self._reply:
                turn.uses, self.recall.uses = self.recall.uses, []
                self._read.update(use["id"] for use in turn.uses)
            self.trace(turn, reply=self._reply)
            self.check_budget()
        if rest:
            self.wake()
            self._resting = self.start(self._rest())

    def wake(self) -> None:
        """The pause is over."""
        if self._resting:
            self._resting.cancel()

    def trace(self, turn: Turn, *, reply: str | None = None) -> None:
        """Record a turn, or work that was done between turns."""
        settings, backend = self.services.settings, self.services.backend
        self.services.metrics.observe(turn)
        self.budget.add(usd := cost_usd(settings, turn.usage))
        fields = {"backend": backend.name, "model": backend.model, "cost_usd": usd} | turn.fields()
        id = self.recorder.trace(reply=reply, **fields)
        self.tell("trace", id=id, reply=reply, **fields)

    def check_budget(self) -> None:
        if self.budget.spent_out:
            log.warning("ANNIE_DAILY_BUDGET is spent; ending %s.", self.id)
            self.outbox.put_nowait(Say(budget.SPENT, then_end="budget"))
        elif self.budget.nearly_spent and not self._warned:
            self._warned = True
            self.outbox.put_nowait(Say(budget.WARNING))

    def tell(self, type: str, **fields: Any) -> None:
        """Send the client an RTVI server message."""
        self.outbox.put_nowait({"type": "server-message", "data": {"type": type, **fields}})

    def _said(self, message: Message) -> None:
        if message.role == "assistant":
            self._reply = message.id
        else:
            self.curator.hear(message)
        self.tell("message", **message.model_dump(include={"id", "role", "text", "interrupted"}))

    async def _rest(self) -> None:
        if not self.budget.spent_out:
            await self.chat.rest()
            await self.budget.refresh()

    def start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run work beside the call, until the session ends."""

        def done(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                log.error("Work beside %s failed", self.id, exc_info=error)

        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(done)
        return task
