"""Deciding that the user has finished."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from pipecat.audio.turn.base_turn_analyzer import BaseTurnAnalyzer, EndOfTurnState
from pipecat.audio.vad.vad_analyzer import VAD_STOP_SECS
from pipecat.frames.frames import (
    Frame,
    TranscriptionFrame,
    VADUserStartedSpeakingFrame,
    VADUserStoppedSpeakingFrame,
)
from pipecat.processors.frame_processor import FrameProcessorSetup
from pipecat.turns.user_stop.base_user_turn_stop_strategy import BaseUserTurnStopStrategy

from voice.speech.frames import CaughtUpFrame, PausedFrame, StirFrame
from voice.speech.utterance import BYTES_A_SECOND

# Waits count from the detector's stop. That comes 0.2 s after the last word.
# Even the shortest outlasts a breath. It costs nothing, since the model has begun by then.
FINISHED_SECONDS = 0.3
DOUBT_SECONDS = 1.0
THINKING_SECONDS = 2.5
STIR_SECONDS = 0.4  # at most this much more, while speech may be starting again
# Of a turn's audio, with the second before it. Past the first, a sound that is plainly unfinished
# outweighs any punctuation. Past the second, the user is telling something, and pauses to breathe.
_BRIEF_SECONDS, _STORY_SECONDS = 3.5, 8
_PLAINLY_UNFINISHED = 0.15

# Recognisers put a full stop after almost anything, so these words outweigh one.
_TRAILS_OFF = re.compile(
    r"(\.\.\.|[,…—-]|\b(and|but|or|because|if|the|a|an|my|your|our|their|um+|uh+|erm?)\.?)$"
)
# These can end a sentence, but only one that the recogniser has closed.
_MAY_TRAIL_OFF = re.compile(
    r"\b(?:is|was|are|to|of|for|with|at|in|from|about|called|named)([.?]?)$"
)


def wait_seconds(text: str, *, sounds_finished: bool, english: bool = True) -> float:
    """How long a pause ends the turn, given its words and how its last ones sounded."""
    if text.endswith(("...", "…", ",")) or (english and _TRAILS_OFF.search(text)):
        return THINKING_SECONDS
    if english and (last := _MAY_TRAIL_OFF.search(text)):
        if last[1] == "?":  # which any fragment gets, if it begins like a question
            return FINISHED_SECONDS if sounds_finished else DOUBT_SECONDS
        return DOUBT_SECONDS if last[1] and sounds_finished else THINKING_SECONDS
    if sounds_finished or text.endswith(("?", "？", "؟")):
        return FINISHED_SECONDS
    if text.endswith((".", "!", "。", "！", "।")):
        return DOUBT_SECONDS
    return THINKING_SECONDS


def may_be_finished(text: str, *, english: bool) -> bool:
    """Whether the words alone make it likely that the turn ends here."""
    return wait_seconds(text, sounds_finished=False, english=english) < THINKING_SECONDS


class TurnEnd(BaseUserTurnStopStrategy):
    """Ends a turn once all of it is transcribed and the pause is long enough.

    That is `pause_seconds` if given. Otherwise the words decide, and Smart Turn is asked only if
    their sound could change that; and since it costs nothing, the floor stays the user's a little
    longer until the reply is `ready`. No timer stands in for the recogniser, so a slow one splits
    no turn.
    """

    def __init__(
        self,
        analyzer: BaseTurnAnalyzer | None,
        pause_seconds: float | None,
        ready: Callable[[], Awaitable[object]] | None,
        *,
        english: bool,
    ) -> None:
        super().__init__()
        self._analyzer = analyzer
        self._pause_seconds = pause_seconds
        self._ready = None if pause_seconds else ready
        self._english = english
        self._text, self._audio = "", b""
        self._puzzled = False
        self._caught_up = asyncio.Event()
        self._still = asyncio.Event()
        self._still.set()
        self._deciding: asyncio.Task[None] | None = None

    @property
    def decision_scheduled(self) -> bool:
        return self._deciding is not None

    async def setup(self, setup: FrameProcessorSetup) -> None:  # type: ignore[override]
        await super().setup(setup)
        if self._analyzer:
            self._analyzer.set_sample_rate(setup.audio_in_sample_rate)

    async def cleanup(self) -> None:
        await self._stop_deciding()
        if self._analyzer:
            await self._analyzer.cleanup()

    async def handle_user_turn_stopped(self) -> None:
        self._text, self._audio = "", b""

    async def process_frame(self, frame: Frame) -> None:
        if isinstance(frame, PausedFrame):
            self._audio = frame.audio
        elif isinstance(frame, VADUserStartedSpeakingFrame):
            await self._stop_deciding()
        elif isinstance(frame, VADUserStoppedSpeakingFrame):
            self._caught_up.clear()
            await self._stop_deciding()
            late = max(0.0, frame.stop_secs - VAD_STOP_SECS)
            self._deciding = self.create_task(self._decide(time.monotonic() - late))
        elif isinstance(frame, TranscriptionFrame):
            self._text = frame.text.strip()
        elif isinstance(frame, CaughtUpFrame):
            self._puzzled = frame.puzzled
            self._caught_up.set()
        elif isinstance(frame, StirFrame):
            (self._still.clear if frame.stirring else self._still.set)()

    async def _decide(self, stopped_at: float) -> None:
        await self._caught_up.wait()
        if self._text:
            wait = self._pause_seconds or await self._wait_seconds(stopped_at + DOUBT_SECONDS)
            await asyncio.sleep(max(0.0, stopped_at + wait - time.monotonic()))
            if self._ready:
                with suppress(TimeoutError):
                    async with asyncio.timeout(stopped_at + DOUBT_SECONDS - time.monotonic()):
                        await self._ready()
            with suppress(TimeoutError):
                async with asyncio.timeout(STIR_SECONDS):
                    await self._still.wait()
        elif self._puzzled:  # she is about to say so, and the speaker may not have finished
            await asyncio.sleep(max(0.0, stopped_at + DOUBT_SECONDS - time.monotonic()))
        self._deciding = None
        await self.report_user_turn_stopped()

    async def _wait_seconds(self, deadline: float) -> float:
        """If the sound has not been judged by the deadline, the words alone decide."""
        wait, if_finished = (
            wait_seconds(self._text, sounds_finished=finished, english=self._english)
            for finished in (False, True)
        )
        seconds = len(self._audio) / BYTES_A_SECOND
        may_ramble = seconds > _BRIEF_SECONDS and wait < THINKING_SECONDS
        if self._analyzer and (wait != if_finished or may_ramble):
            self._analyzer.clear()
            self._analyzer.append_audio(self._audio, True)
            state, verdict = EndOfTurnState.INCOMPLETE, None
            with suppress(TimeoutError):
                async with asyncio.timeout(max(deadline - time.monotonic(), FINISHED_SECONDS)):
                    state, verdict = await self._analyzer.analyze_end_of_turn()
            if state == EndOfTurnState.COMPLETE:
                wait = if_finished
            elif may_ramble and getattr(verdict, "probability", 1) < _PLAINLY_UNFINISHED:
                wait = THINKING_SECONDS
        return max(wait, DOUBT_SECONDS) if seconds >= _STORY_SECONDS else wait

    async def _stop_deciding(self) -> None:
        task, self._deciding = self._deciding, None
        if task:
            await self.cancel_task(task)
