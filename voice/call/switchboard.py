"""The sessions of one server: who is connected, and who may still come back."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Annotated

from pipecat.transports.base_transport import BaseTransport
from pydantic import BaseModel, Field

from context_engine.activity import live_call
from context_engine.errors import AnnieError, LimitError
from transcripts.records import USER_NAME
from voice.call.pipeline import LAST_WORDS_SECONDS, Call
from voice.conversation.conversation import Conversation
from voice.conversation.resume import read_back
from voice.conversation.shared import Shared
from voice.recorder import flush_journals
from voice.speech.services import Speech

log = logging.getLogger(__name__)

RECONNECT_SECONDS = 300
MAX_SESSIONS = 100
FLUSH_SECONDS = 1
OPENING_SECONDS = 10


class CallOptions(BaseModel):
    """What a client may ask of a call."""

    user: Annotated[str, Field(pattern=f"^{USER_NAME.pattern}$")] = "default"
    scope: str | None = Field(None, max_length=200)
    resume: str | None = Field(None, max_length=200)
    timezone: str | None = Field(None, max_length=100)
    greet: bool = True
    incognito: bool = False


@dataclass
class _Line:
    conversation: Conversation
    stack: AsyncExitStack
    user: str
    greet: bool
    continues: str | None
    call: Call | None = None
    free: asyncio.Lock = field(default_factory=asyncio.Lock)
    claims: int = 0  # connections that hold the line or wait for it
    expiry: asyncio.Task[None] | None = None


class Switchboard:
    """Joins connections to sessions. A session whose link dropped waits for its client."""

    def __init__(self, shared: Shared, speech: Speech) -> None:
        self._shared, self._speech = shared, speech
        self._lines: dict[str, _Line] = {}
        self._seated: list[str] = []  # the user of each call that has no line, or none yet
        self._opening: dict[asyncio.Event, str] = {}  # the user of each call on its way to a line
        self._draining = self._closing = False
        self._call_ended = asyncio.Event()
        self._endings: set[asyncio.Task[None]] = set()

    async def connected(self, user: str, *, listening: bool = False) -> list[str]:
        """The ids of the user's sessions that have a client, once those now opening have one.

        `listening` leaves out those whose client has said that it only types.
        """
        with suppress(TimeoutError):
            async with asyncio.timeout(OPENING_SECONDS):
                for opened in [one for one, whose in self._opening.items() if whose == user]:
                    await opened.wait()
        live = [line.conversation for line in self._of(user) if line.call and not line.call.leaving]
        return [one.id for one in live if not listening or one.client_mode.get("voiced", True)]

    def check_room(self, user: str) -> None:
        """Refuse a call that would be one too many for the user."""
        calls = sum(bool(line.call and not line.call.leaving) for line in self._of(user))
        if calls + self._seated.count(user) >= (most := self._shared.settings.calls_per_user):
            raise LimitError(f"ANNIE_CALLS_PER_USER allows {most} at once. End a call first.")

    @contextmanager
    def seat(self, user: str) -> Iterator[None]:
        """Count the block as one of the user's calls, or refuse it. For those with no pipeline."""
        shared = self._shared
        with (
            self._admitted(user),
            live_call(shared.settings.home),
            shared.metrics.calls.track_inprogress(),
        ):
            yield

    async def connect(
        self, transport: BaseTransport, options: CallOptions, dropped: Callable[[], bool]
    ) -> None:
        """Run a call to its end. `dropped` then tells a lost link from a hang-up."""
        gone = asyncio.Event()
        transport.add_event_handler("on_client_disconnected", lambda *_: gone.set())
        self._opening[opened := asyncio.Event()] = options.user
        try:
            line = await self._line(options)
        finally:
            del self._opening[opened]
            opened.set()
        line.claims += 1
        try:
            if line.expiry:
                line.expiry.cancel()
            await self._hang_up(line, "replaced")
            async with line.free:
                if line.claims == 1 and not self._closing:  # else a newer connection is waiting
                    await self._run(line, transport, gone)
        finally:
            line.claims -= 1
            self._call_ended.set()
            if not line.claims:
                if dropped() and not self._closing:
                    line.conversation.end_reason = "dropped"
                    line.expiry = asyncio.create_task(self._expire(line))
                else:
                    await self._end(line)

    async def drain(self, seconds: float) -> None:
        """Refuse new sessions, and wait at most this long for the calls in progress to end."""
        self._draining = True
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while calls := self._in_progress():
                    log.info("Stopping. Calls still in progress: %d. Ctrl-C ends them now.", calls)
                    self._call_ended.clear()
                    await self._call_ended.wait()

    async def close(self) -> None:
        """End every session, and finish its journal."""
        self._draining = self._closing = True
        await asyncio.gather(*(self._shut(line) for line in list(self._lines.values())))
        await asyncio.gather(*self._endings)

    def _in_progress(self) -> int:
        return len(self._seated) + sum(bool(line.claims) for line in self._lines.values())

    @contextmanager
    def _admitted(self, user: str) -> Iterator[None]:
        if self._draining:
            raise AnnieError("Annie is stopping. Call again in a moment.")
        if self._in_progress() >= MAX_SESSIONS:
            raise AnnieError(f"Annie has {MAX_SESSIONS} calls already.")
        self.check_room(user)
        self._seated.append(user)
        try:
            yield
        finally:
            self._seated.remove(user)
            self._call_ended.set()

    def _of(self, user: str) -> list[_Line]:
        return [line for line in self._lines.values() if line.user == user]

    async def _line(self, options: CallOptions) -> _Line:
        for line in self._of(options.user):
            if options.resume and options.resume in (line.conversation.id, line.continues):
                if options.incognito and not line.conversation.incognito:
                    await self._shut(line, "replaced")  # or it would go on recording
                    continue
                if line.conversation.id == options.resume or (
                    options.incognito == line.conversation.incognito
                ):
                    if not line.claims:
                        self.check_room(options.user)
                    return line
        await self._settle(options.user)
        await self._make_room(options.user)
        stack = AsyncExitStack()
        with self._admitted(options.user):
            conversation = await self._open(options, stack)
        greet = options.greet and not options.resume
        line = _Line(conversation, stack, options.user, greet, options.resume)
        self._lines[conversation.id] = line
        return line

    async def _settle(self, user: str) -> None:
        """What has just been said on the user's other lines belongs in a new one's briefing."""
        for line in self._of(user):
            if line.call and line.call.leaving:
                with suppress(TimeoutError):  # a resuming client may take the line first
                    async with asyncio.timeout(LAST_WORDS_SECONDS), line.free:
                        pass
        if self._endings:
            await asyncio.wait(self._endings, timeout=FLUSH_SECONDS)
        with suppress(TimeoutError):
            await asyncio.wait_for(flush_journals(user), FLUSH_SECONDS)

    async def _make_room(self, user: str) -> None:
        """End the oldest waiting sessions if there are too many. Their journals can be resumed."""
        most = self._shared.settings.calls_per_user
        while True:
            waiting = [line for line in self._lines.values() if not line.claims]
            if len(own := [line for line in waiting if line.user == user]) > most:
                await self._end(own[0])
            elif waiting and len(self._lines) >= MAX_SESSIONS:
                await self._end(waiting[0])
            else:
                return

    async def _open(self, options: CallOptions, stack: AsyncExitStack) -> Conversation:
        shared, earlier = self._shared, None
        asker = await shared.engine.asker(
            options.user, scope=options.scope, timezone=options.timezone
        )
        if options.resume:
            folder = shared.settings.transcripts
            earlier = await asyncio.to_thread(read_back, folder, options.user, options.resume)
        await shared.budget.refresh()
        # A call that opens only to hear that the budget is spent leaves no session.
        incognito = options.incognito or shared.budget.spent_out
        opening = Conversation.open(shared, asker, earlier, incognito=incognito)
        return await stack.enter_async_context(opening)

    async def _run(self, line: _Line, transport: BaseTransport, gone: asyncio.Event) -> None:
        async def hang_up_when_gone(call: Call) -> None:
            await gone.wait()
            await call.hang_up()

        line.conversation.end_reason = "hangup"
        line.call = Call(line.conversation, self._speech, transport, greet=line.greet)
        watcher = asyncio.create_task(hang_up_when_gone(line.call))
        try:
            with (
                live_call(self._shared.settings.home),
                self._shared.metrics.calls.track_inprogress(),
            ):
                await line.call.run()
        finally:
            line.greet, line.call = line.call.greet, None
            watcher.cancel()

    async def _hang_up(self, line: _Line, reason: str) -> None:
        if line.call and not line.call.leaving:
            line.conversation.end_reason = reason
            await line.call.hang_up(reason)

    async def _shut(self, line: _Line, reason: str = "shutdown") -> None:
        await self._hang_up(line, reason)
        async with line.free:
            await self._end(line)

    async def _expire(self, line: _Line) -> None:
        await asyncio.sleep(RECONNECT_SECONDS)
        await self._end(line)

    async def _end(self, line: _Line) -> None:
        if self._lines.pop(line.conversation.id, None):
            # A task of its own, so that the journal is finished whoever is cancelled.
            self._endings.add(ending := asyncio.create_task(line.stack.aclose()))
            ending.add_done_callback(self._endings.discard)
            if line.expiry:
                line.expiry.cancel()
            await asyncio.shield(ending)
