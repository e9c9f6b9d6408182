"""Hearing through Deepgram's live transcription."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from pipecat.frames.frames import ErrorFrame, Frame
from pipecat.processors.frame_processor import FrameDirection

from voice.settings import Settings
from voice.speech import link
from voice.speech.hearing import BYTES_A_SECOND, Hearing, SharedSilero, Utterance

# Deepgram closes a socket after ten seconds without a frame.
KEEPALIVE_SECONDS = 4.0
# The answer to Finalize is not always marked as such. Then quiet after a final result will do.
_UNMARKED_SECONDS = 0.7


class DeepgramHearing(Hearing):
    """Streams speech, and nothing else.

    An utterance is kept until its transcript is whole, and sent again if the socket fails first.
    Pipecat's own service streams silence too, and loses what is said while it reconnects.
    """

    def __init__(self, settings: Settings, detector: SharedSilero, keyterms: Iterable[str]) -> None:
        super().__init__(detector, loudspeaker=settings.loudspeaker)
        self._link = link.Link(settings, "listen", keyterms)
        self._refusals: set[str] = set()

    async def cleanup(self) -> None:
        await super().cleanup()
        await self._link.close()

    async def push_frame(
        self, frame: Frame, direction: FrameDirection = FrameDirection.DOWNSTREAM
    ) -> None:
        # The voice's errors pass through here, and a key that both were refused is one fault.
        if isinstance(frame, ErrorFrame) and "DEEPGRAM_API_KEY" in frame.error:
            if frame.error in self._refusals:
                return
            self._refusals.add(frame.error)
        await super().push_frame(frame, direction)

    async def idle(self, more: asyncio.Event) -> None:
        while not more.is_set():
            async for _ in self._link.attempts():
                try:
                    socket = await self._link.open()
                    async with asyncio.timeout(link.STALL_SECONDS):
                        await socket.send_keep_alive()
                    break
                except link.BROKEN as error:
                    await self._link.broke(error)
                    if more.is_set():
                        return
            with suppress(TimeoutError):
                async with asyncio.timeout(KEEPALIVE_SECONDS):
                    await more.wait()

    async def transcribe(self, utterance: Utterance) -> str:
        text = ""
        async for _ in self._link.attempts():
            try:
                text = await self._stream(await self._link.open(), utterance)
                break
            except link.BROKEN as error:
                await self._link.broke(error)
        return text

    async def _stream(self, socket: Any, utterance: Utterance) -> str:
        final = ""
        owed = 0  # Finalize requests whose marked answer has not come
        ended = answered = False

        def expect(seconds: float | None) -> None:
            if not limit.expired():
                now = asyncio.get_running_loop().time()
                limit.reschedule(None if seconds is None else now + seconds)

        def patience() -> float:
            return 0 if not owed else _UNMARKED_SECONDS if answered else link.STALL_SECONDS

        async def finalize() -> None:
            nonlocal owed, answered
            owed, answered = owed + 1, False
            await socket.send_finalize()

        async def send() -> None:
            nonlocal ended
            # A socket that breaks under the sender breaks under the reader too.
            with suppress(*link.BROKEN):
                async for chunk in utterance.chunks():
                    expect(link.STALL_SECONDS)
                    await (socket.send_media(chunk) if chunk else finalize())
                    self.seconds += len(chunk) / BYTES_A_SECOND
                    expect(None)
                if not utterance.settled:
                    expect(link.STALL_SECONDS)
                    await finalize()
                ended = True
                expect(patience())

        try:
            async with asyncio.timeout(None) as limit:
                sender = self.create_task(send())
                try:
                    while True:
                        result = await socket.recv()
                        if link.kind(result) != "Results":
                            continue
                        words = "".join(best.transcript for best in result.channel.alternatives[:1])
                        so_far = f"{final} {words}".strip()
                        final = so_far if result.is_final else final
                        if result.from_finalize:
                            owed = max(0, owed - 1)
                        # The marked answer to an earlier request says nothing of a later one.
                        answered = not owed or bool(result.is_final and not result.from_finalize)
                        if ended and not owed:
                            return so_far
                        if ended:
                            expect(patience())
                        elif not owed:
                            await self.foretell(utterance, final)
                        if words:
                            await self.caption(so_far)
                finally:
                    sender.cancel()
        except TimeoutError:
            if not (ended and answered):
                raise
            return final
        finally:
            await asyncio.wait([sender])
