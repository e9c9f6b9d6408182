"""The sessions of one server: who is connected, and who may still come back."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from typing import Annotated

from pipecat.transports.base_transport import BaseTransport
from pydantic import BaseModel, Field

from context_engine.activity import live_call
from context_engine.errors import AnnieError, LimitError
from transcripts.records import USER_NAME
from voice.call.pipeline import Call
from voice.conversation.conversation import Conversation
from voice.conversation.resume import read_back
from voice.conversation.shared import Shared
from voice.speech.services import Speech

log = logging.getLogger(__name__)

RECONNECT_SECONDS = 300
MAX_SESSIONS = 100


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
    call: Call | None = None
    free: asyncio.Lock = field(default_factory=asyncio.Lock)
    claims: int = 0  # connections that hold the line or wait for it
    expiry: asyncio.Task[None] | None = None


class Switchboard:
    """Joins connections to sessions. A session whose link dropped waits for its client."""

    def __init__(self, shared: Shared, speech: Speech) -> None:
        self._shared, self._speech = shared, speech
        self._lines: dict[str, _Line] = {}
        self._opening: list[str] = []  # the user of each session that has no line yet
        self._draining = self._closing = False
        self._call_ended = asyncio.Event()
        self._endings: set[asyncio.Task[None]] = set()

    def connected(self, user: str) -> list[str]:
        """The ids of the user's sessions that have a client now."""
        return [
            line.conversation.id for line in self._of(user) if line.call and not line.call.leaving
        ]

    def check_room(self, user: str) -> None:
        """Refuse a call that would be one too many for the user."""
        calls = sum(bool(line.call and not line.call.leaving) for line in self._of(user))
        if calls + self._opening.count(user) >= (most := self._shared.settings.calls_per_user):
            raise LimitError(f"ANNIE_CALLS_PER_USER allows {most} at once. End a call first.")

    async def connect(
        self, transport: BaseTransport, options: CallOptions, dropped: Callable[[], bool]
    ) -> None:
        """Run a call to its end. `dropped` then tells a lost link from a hang-up."""
        gone = asyncio.Event()
        transport.add_event_handler("on_client_disconnected", lambda *_: gone.set())
        line = await self._line(options)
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
                while calls := sum(bool(line.claims) for line in self._lines.values()):
                    log.info("Stopping. Calls still in progress: %d. Ctrl-C ends them now.", calls)
                    self._call_ended.clear()
                    await self._call_ended.wait()

    async def close(self) -> None:
        """End every session, and finish its journal."""
        self._draining = self._closing = True
        await asyncio.gather(*(self._shut(line) for line in list(self._lines.values())))
        await asyncio.gather(*self._endings)

    def _of(self, user: str) -> list[_Line]:
        return [line for line in self._lines.values() if line.user == user]

    async def _line(self, options: CallOptions) -> _Line:
        for line in self._of(options.user):
            same_terms = line.conversation.incognito or not options.incognito
            if line.conversation.id == options.resume and same_terms:
                return line
        # Calls that have just ended belong in this one's briefing.
        for line in self._of(options.user):
            if not line.call or line.call.leaving:
                async with line.free:
                    if not line.claims:
                        await self._end(line)
        if self._draining:
            raise AnnieError("Annie is stopping. Call again in a moment.")
        if len(self._lines) >= MAX_SESSIONS:
            raise AnnieError(f"Annie has {MAX_SESSIONS} calls already.")
        stack = AsyncExitStack()
        self.check_room(options.user)
        self._opening.append(options.user)
        try:
            conversation = await self._open(options, stack)
        finally:
            self._opening.remove(options.user)
        line = _Line(conversation, stack, options.user, options.greet and not options.resume)
        self._lines[conversation.id] = line
        return line

    async def _open(self, options: CallOptions, stack: AsyncExitStack) -> Conversation:
        shared, earlier = self._shared, None
        asker = await shared.engine.asker(
            options.user, scope=options.scope, timezone=options.timezone
        )
        if options.resume:
            folder = shared.settings.transcripts
            earlier = await asyncio.to_thread(read_back, folder, options.user, options.resume)
        opening = Conversation.open(shared, asker, earlier, incognito=options.incognito)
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

    async def _shut(self, line: _Line) -> None:
        await self._hang_up(line, "shutdown")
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
