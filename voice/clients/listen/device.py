"""A device's day: asleep, awake, ringing, and waiting for whatever has gone away."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from datetime import UTC, datetime
from typing import Any

from context_engine.agenda.announcing import announcement
from context_engine.cli.terminal import echo, note
from context_engine.errors import AnnieError
from context_engine.reach import Reach, find
from voice.call.chime import chime
from voice.clients.listen.call import DeviceCall
from voice.clients.listen.server import Server, Unreachable
from voice.clients.listen.sound import DeviceError, Sound
from voice.clients.listen.wake import WakeWord
from voice.settings import Settings

RETRY_SECONDS = 2
#: A few blocks at once cost the wake word less than each by itself. None is skipped.
DOZE_SECONDS = 0.15
#: A wake this soon after the last goes on with its session, which the server keeps that long.
SAME_TALK_SECONDS = 300
AWAKE, ASLEEP, FAILED = (660.0, 990.0), (660.0, 440.0), (330.0, 262.0, 196.0)  # hertz
NOTE_SECONDS = 0.1


async def listen(
    settings: Settings,
    server: Server,
    sound: Sound,
    wake: WakeWord | None,
    follow_up_seconds: float,
    start_server: Callable[..., AbstractAsyncContextManager[Reach]] | None,
) -> None:
    """Listen until cancelled or, with no wake word, until Annie ends the call."""
    with sound.open():  # before any slow start
        pass
    async with AsyncExitStack() as stack:
        if start_server and not find(settings.home):
            from context_engine.http.listening import listen

            listener = stack.enter_context(listen("127.0.0.1", 0))
            server.own = await stack.enter_async_context(start_server(settings, listener, _say))
        await _Device(server, sound, wake, follow_up_seconds, settings.language).run()


class _Device:
    def __init__(
        self, server: Server, sound: Sound, wake: WakeWord | None, follow_up: float, language: str
    ) -> None:
        self._server, self._sound, self._wake = server, sound, wake
        self._follow_up, self._language = follow_up, language
        self._session: str | None = None
        self._left_at = 0.0
        self._ringing = False
        self._trouble = ""

    async def run(self) -> None:
        while True:
            try:
                with self._sound.open() as devices:
                    self._tell(devices)
                    return await (self._stand_by(self._wake) if self._wake else self._talk())
            except DeviceError as error:
                await self._wait_out(error)

    async def _talk(self) -> None:
        while True:
            try:
                self._sound.skip()
                call, _ = await self._call(self._session, None)
                if call.ended in (None, "shutdown"):
                    raise Unreachable("The link to Annie was lost.")
                await self._sound.played()
                return _say(f"The call has ended ({call.ended}). Session {call.session}")
            except Unreachable as error:
                if not self._session:
                    raise
                await self._wait_out(error)

    async def _stand_by(self, wake: WakeWord) -> None:
        # A ring counts as delivered once it is sent, so it is asked for only while it can sound.
        tasks = [asyncio.create_task(work) for work in (self._rings(), self._wakes(wake))]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _wakes(self, wake: WakeWord) -> None:
        while True:
            self._sound.skip()
            _say(f'Waiting for "{wake.phrase}".')
            while not wake.heard(await self._hear()):
                if self._sound.caught_up:
                    await asyncio.sleep(DOZE_SECONDS)
            self._sound.play(chime(AWAKE, NOTE_SECONDS))
            recent = time.monotonic() - self._left_at < SAME_TALK_SECONDS
            try:
                call, quiet = await self._call(self._session if recent else None, self._follow_up)
                if not (quiet or call.ended):
                    raise Unreachable("The link to Annie was lost.")
                self._sound.play(chime(ASLEEP, NOTE_SECONDS))
            except Unreachable as error:
                note(str(error))
                self._sound.play(chime(FAILED, 2 * NOTE_SECONDS))

    async def _call(self, resume: str | None, follow_up: float | None) -> tuple[DeviceCall, bool]:
        call = DeviceCall(await self._server.dial(resume), self._sound)
        try:
            quiet = await call.run(self._hear, follow_up)
        finally:
            if call.session:
                self._session, self._left_at, self._trouble = call.session, time.monotonic(), ""
        if call.refusal and resume:  # it may have been forgotten, or was never recorded
            return await self._call(None, follow_up)
        if call.refusal:  # she is stopping, or has too many calls
            raise Unreachable(call.refusal)
        return call, quiet

    async def _hear(self) -> bytes:
        audio = await self._sound.hear()
        return bytes(len(audio)) if self._ringing else audio  # or its words could wake her

    async def _rings(self) -> None:
        while True:
            try:
                async for event in self._server.rings():
                    if not event:
                        self._tell("Connected. Timers and reminders will ring here.")
                    elif event["type"] == "due":
                        await self._ring(self._words(event))
            except Unreachable as error:
                await self._wait_out(error)

    async def _ring(self, words: str) -> None:
        echo(words)
        self._sound.play(chime())
        with suppress(Unreachable):
            self._sound.play(await self._server.voice(words))
        self._ringing = True
        try:
            await self._sound.played()
        finally:
            self._ringing = False

    def _words(self, event: dict[str, Any]) -> str:
        missed = datetime.fromisoformat(event["due_at"]) if event["late"] else None
        return announcement(self._language, event["kind"], event["text"], missed, datetime.now(UTC))

    def _tell(self, line: str) -> None:
        self._trouble = ""
        _say(line)

    async def _wait_out(self, error: AnnieError) -> None:
        if str(error) != self._trouble:
            note(f"{error} Trying again.")
        self._trouble = str(error)
        await asyncio.sleep(RETRY_SECONDS)


def _say(line: str) -> None:
    echo(line, "dim", err=True)
