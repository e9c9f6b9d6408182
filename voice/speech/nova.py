"""Hearing through Deepgram's live transcription."""

import asyncio
from contextlib import suppress
from typing import Any

from pipecat.frames.frames import ErrorFrame, Frame
from pipecat.processors.frame_processor import FrameDirection

from voice.speech import link
from voice.speech.detector import SharedSilero, loudness
from voice.speech.hearing import Hearing
from voice.speech.utterance import BYTES_A_SECOND, Utterance

# Deepgram closes a socket after ten seconds without a frame.
KEEPALIVE_SECONDS = 4.0
# It need not answer a Finalize that follows less audio than this.
_MIN_FINALIZE_SECONDS = 0.3
_SLACK_SECONDS = _MIN_FINALIZE_SECONDS / 2  # in a result's times
# If results fall short of the audio's end by no more than this, a brief quiet ends the wait.
_SHORT_TAIL_SECONDS, _QUIET_SECONDS = 0.6, 0.7
_STEP_BYTES = BYTES_A_SECOND // 10
_MIN_LEAD_IN_BYTES = 5 * _STEP_BYTES


class NovaHearing(Hearing):
    """Streams speech, and nothing else.

    An utterance is kept until its transcript is whole, and sent again if the socket fails first.
    Pipecat's own service streams silence too, and loses what is said while it reconnects.
    """

    def __init__(self, line: link.Link, detector: SharedSilero) -> None:
        super().__init__(detector)
        self._link = line
        self._refusals: set[str] = set()

    async def cleanup(self) -> None:
        await super().cleanup()
        await self._link.close()

    async def push_frame(
        self, frame: Frame, direction: FrameDirection = FrameDirection.DOWNSTREAM
    ) -> None:
        # The voice's errors pass through here, and a key that both were refused is one fault.
        if isinstance(frame, ErrorFrame) and frame.processor and not frame.processor.is_usable:
            if frame.error in self._refusals:
                return
            self._refusals.add(frame.error)
        await super().push_frame(frame, direction)

    def lead_in(self, audio: bytes) -> bytes:
        """Deepgram must work off this burst first, so the room's noise is cut from its start."""
        audio = super().lead_in(audio)
        starts = range(0, len(audio) - _MIN_LEAD_IN_BYTES + 1, _STEP_BYTES)
        levels = {start: loudness(audio[start : start + _STEP_BYTES]) for start in starts}
        floor = min(levels.values(), default=0)
        if floor > loudness(audio[-2 * _STEP_BYTES :]) / 10:  # it may all be speech
            return audio
        sound = (start - _STEP_BYTES for start in starts if levels[start] > 2 * floor)
        return audio[max(0, next(sound, max(starts, default=0))) :]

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
        """The transcript is whole once final results reach the end of the audio.

        Answers are not counted, since a Finalize may get none, or one that is not marked.
        """
        line, final, so_far, ended = self._link, "", "", False
        began = asked = covered = line.sent_seconds
        asks: list[float] = []  # where each Finalize fell

        def expect(seconds: float | None) -> None:
            if not limit.expired():
                now = asyncio.get_running_loop().time()
                limit.reschedule(None if seconds is None else now + seconds)

        def whole() -> bool:
            return asked == line.sent_seconds and asked - covered < _SLACK_SECONDS

        def nearly_whole() -> bool:
            return ended and covered > began and asked - covered <= _SHORT_TAIL_SECONDS

        def patience() -> float:
            wait = _QUIET_SECONDS if nearly_whole() else link.STALL_SECONDS
            return 0 if whole() else wait + line.backlog_seconds

        async def put(audio: bytes) -> None:
            nonlocal asked
            expect(link.STALL_SECONDS + line.backlog_seconds)
            if audio:
                await line.send_audio(audio)
                self.seconds += len(audio) / BYTES_A_SECOND
            elif line.sent_seconds - asked >= _MIN_FINALIZE_SECONDS:
                asks.append(asked := line.sent_seconds)
                await socket.send_finalize()
            expect(None)

        async def send() -> None:
            nonlocal ended
            # A socket that breaks under the sender breaks under the reader too.
            with suppress(*link.BROKEN):
                async for chunk in utterance.chunks():
                    await put(chunk)
                while 0 < line.sent_seconds - asked < _MIN_FINALIZE_SECONDS:
                    await put(bytes(_STEP_BYTES))
                await put(b"")
                ended = True
                expect(patience())

        try:
            async with asyncio.timeout(None) as limit:
                sender = self.create_task(send())
                try:
                    while True:
                        result = await line.receive()
                        if link.kind(result) != "Results":
                            continue
                        words = "".join(best.transcript for best in result.channel.alternatives[:1])
                        so_far = f"{final} {words}".strip()
                        if result.is_final:
                            end = result.start + result.duration
                            # A marked answer reaches at least to the first open request.
                            if result.from_finalize and result.start > began - _SLACK_SECONDS:
                                open_asks = (at for at in asks if at > covered + _SLACK_SECONDS)
                                end = max(end, next(open_asks, end))
                            final, covered = so_far, max(covered, end)
                        if ended and whole():
                            return final
                        if ended:
                            expect(patience())
                        elif whole():
                            await self.foretell(utterance, final)
                        if words:
                            await self.caption(so_far)
                finally:
                    sender.cancel()
        except TimeoutError:
            if not (nearly_whole() or (ended and whole())):
                raise
            return so_far
        finally:
            await asyncio.wait([sender])
