"""Speaking through Deepgram's Aura, within its limits."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any

from deepgram.speak.v1.types import SpeakV1Text
from pipecat.frames.frames import Frame, InterruptionFrame, StartFrame
from pipecat.processors.frame_processor import FrameDirection

from context_engine.errors import SettingError
from voice.speech import link
from voice.speech.speaking import ENOUGH_LEAD_SECONDS, Speaking

# A second over the minute, since Deepgram counts from when a frame arrives.
WINDOW_SECONDS = 61.0
MAX_FLUSHES = 20
MAX_CHARS = 2400
# With this few flushes left, each reply makes do with one.
_SPARE_FLUSHES = 6


class AuraSpeaking(Speaking):
    """Flushes each piece by itself, since only that tells which audio belongs to which words."""

    def __init__(self, line: link.Link) -> None:
        super().__init__()
        self._link = line
        self._sent: deque[tuple[float, int]] = deque()
        self._unfinished: Any = None  # a socket that is still sending an interrupted piece
        self._clearing: Any = None  # one that has been told to stop, and has yet to confirm
        self._warming: asyncio.Task[None] | None = None

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, StartFrame):
            self._warming = self.create_task(self._warm())
        elif isinstance(frame, InterruptionFrame):
            await self._clear()

    async def cleanup(self) -> None:
        await super().cleanup()  # type: ignore[no-untyped-call]
        if self._warming:
            await self.cancel_task(self._warming)
        await self._link.close()

    def gathers(self) -> bool:
        scarce = len(self._recent()) >= MAX_FLUSHES - _SPARE_FLUSHES
        return scarce or self.lead_seconds > ENOUGH_LEAD_SECONDS

    async def synthesize(self, text: str) -> AsyncGenerator[bytes]:
        passed_on = 0
        async for _ in self._link.attempts():
            try:
                await self._request(text)
                received = 0
                while link.kind(message := await self._receive()) != "Flushed":
                    if isinstance(message, bytes):
                        # After a break the piece comes again, and goes on from the same place.
                        new = message[max(0, passed_on - received) :]
                        received += len(message)
                        passed_on += len(new)
                        yield new
                self._unfinished = None
                if not received:
                    raise EOFError
                return
            except link.BROKEN as error:
                await self._link.broke(error)

    async def _request(self, text: str) -> None:
        await self._clear()
        while (recent := self._recent()) and (
            len(recent) >= MAX_FLUSHES or sum(recent) + len(text) > MAX_CHARS
        ):
            await asyncio.sleep(self._sent[0][0] + WINDOW_SECONDS - time.monotonic())
        socket = await self._link.open()
        while self._clearing is socket:
            if link.kind(await self._receive()) == "Cleared":
                self._clearing = None
        self._unfinished = socket
        self._sent.append((time.monotonic(), len(text)))
        async with asyncio.timeout(link.STALL_SECONDS):
            await socket.send_text(SpeakV1Text(type="Speak", text=text))
            await socket.send_flush()

    def _recent(self) -> list[int]:
        """The length of each piece sent in the last minute."""
        while self._sent and self._sent[0][0] <= time.monotonic() - WINDOW_SECONDS:
            self._sent.popleft()
        return [chars for _, chars in self._sent]

    async def _clear(self) -> None:
        socket, self._unfinished = self._unfinished, None
        if socket and socket is self._link.socket:
            self._clearing = socket
            # If this fails, so does the wait for its answer, which reconnects.
            with suppress(*link.BROKEN):
                async with asyncio.timeout(link.STALL_SECONDS):
                    await socket.send_clear()

    async def _warm(self) -> None:
        """Connect ahead of the first reply, which reports any fault."""
        with suppress(SettingError, *link.BROKEN):
            await self._link.open()

    async def _receive(self) -> Any:
        async with asyncio.timeout(link.STALL_SECONDS):
            return await self._link.receive()
