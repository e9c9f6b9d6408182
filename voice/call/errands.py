"""Hearing and speaking for another program, with no conversation, memory or journal."""

import asyncio
import math
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
)
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from pipecat.frames.frames import (
    ErrorFrame,
    Frame,
    InputAudioRawFrame,
    LLMFullResponseEndFrame,
    LLMFullResponseStartFrame,
    LLMTextFrame,
    TTSAudioRawFrame,
    VADUserStartedSpeakingFrame,
)
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMContextAggregatorPair
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.workers.runner import WorkerRunner

from context_engine.activity import open_turn
from context_engine.errors import AnnieError, LimitError, SettingError
from context_engine.store.usage import cost_usd
from voice.conversation.shared import Shared
from voice.speech.frames import CaughtUpFrame
from voice.speech.models import INPUT_RATE, OUTPUT_RATE
from voice.speech.services import Speech
from voice.speech.speakable import SpeakableText

#: A turn that nobody has begun after this much audio is over.
NO_SPEECH_SECONDS = 10
_SECOND = 2 * INPUT_RATE
_FRAME_BYTES = _SECOND // 50

T = TypeVar("T")


async def transcribe(
    shared: Shared,
    speech: Speech,
    audio: AsyncIterable[bytes],
    *,
    language: str | None = None,
    keyterms: Iterable[str] = (),
    until_turn_ends: bool = False,
) -> str:
    """The words in 16-bit mono audio at `INPUT_RATE`: all of them, or the first turn's."""
    if not (stt := speech.stt(keyterms, language)):
        raise SettingError(f"Annie cannot hear {language or 'anything'} with these settings.")
    context, turns = LLMContext(), speech.turns(language=language)
    user = LLMContextAggregatorPair(context, user_params=turns).user()
    taken, quiet = asyncio.Queue[None](), asyncio.Event()
    turn_ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    quiet.set()

    def words() -> str:
        ended: list[Any] = context.messages
        return " ".join([*(turn["content"] for turn in ended), user.aggregation_string()]).strip()

    async def seen(frame: Frame) -> None:
        if isinstance(frame, VADUserStartedSpeakingFrame | CaughtUpFrame):
            (quiet.set if isinstance(frame, CaughtUpFrame) else quiet.clear)()
        elif until_turn_ends and context.messages and not turn_ended.done():
            turn_ended.set_result(None)

    def took(_: object, frame: Frame) -> None:
        if isinstance(frame, InputAudioRawFrame):
            taken.put_nowait(None)

    stt.add_event_handler("on_after_process_frame", took)

    async def feed(chunk: bytes) -> None:
        for at in range(0, len(chunk), _FRAME_BYTES):
            await errand.send(InputAudioRawFrame(chunk[at : at + _FRAME_BYTES], INPUT_RATE, 1))
            await taken.get()

    async def hear_all() -> None:
        fed = 0
        async for chunk in audio:
            await feed(chunk)
            fed += len(chunk)
            idle = until_turn_ends and quiet.is_set() and not words()
            if idle and fed > NO_SPEECH_SECONDS * _SECOND:
                break
        await feed(bytes(_SECOND))  # in which the detector finds the end of the last word
        await stt.caught_up()
        await quiet.wait()

    async with _running(shared, [stt, user], seen, lambda: {"stt_seconds": stt.seconds}) as errand:
        await errand.first(errand.start(hear_all()), turn_ended)
        return words()


async def synthesize(
    shared: Shared,
    speech: Speech,
    text: AsyncIterable[str],
    *,
    voice: str | None = None,
    language: str | None = None,
) -> AsyncGenerator[bytes]:
    """16-bit mono audio at `OUTPUT_RATE`, clause by clause while the text is still coming."""
    if not (tts := speech.tts(voice, language)):
        raise SettingError("Annie has no voice, since ANNIE_TTS is off.")
    tts.max_lead_seconds = math.inf  # whoever asked does the playing
    made = asyncio.Queue[bytes](16)

    async def seen(frame: Frame) -> None:
        if isinstance(frame, TTSAudioRawFrame) and frame.audio:
            await made.put(frame.audio)
        elif isinstance(frame, LLMFullResponseEndFrame):
            await made.put(b"")

    async def read_out() -> None:
        plain = SpeakableText()
        await errand.send(LLMFullResponseStartFrame())
        async for chunk in text:
            await errand.send(LLMTextFrame(plain.feed(chunk)))
        await errand.send(LLMTextFrame(plain.feed("", last=True)))
        await errand.send(LLMFullResponseEndFrame())

    def usage() -> dict[str, float]:
        return {"tts_seconds": tts.seconds, "tts_chars": tts.chars}

    async with _running(shared, [tts], seen, usage) as errand:
        errand.start(read_out())
        while audio := await errand.first(errand.start(made.get())):
            yield audio


class _Errand(FrameProcessor):
    """The end of a small pipeline, and the tasks that work it. Any failure ends each wait."""

    def __init__(
        self, stages: list[FrameProcessor], seen: Callable[[Frame], Awaitable[None]]
    ) -> None:
        super().__init__(enable_direct_mode=True)
        self.tasks: set[asyncio.Future[Any]] = set()
        self.worker = PipelineWorker(
            Pipeline([*stages, self]),
            params=PipelineParams(
                audio_in_sample_rate=INPUT_RATE, audio_out_sample_rate=OUTPUT_RATE
            ),
            enable_rtvi=False,
            idle_timeout_secs=None,
            enable_turn_tracking=False,
        )
        self._seen = seen
        self._failure: asyncio.Future[BaseException] = asyncio.get_running_loop().create_future()
        self.send = self.worker.queue_frame

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        await self._seen(frame)
        await self.push_frame(frame, direction)

    def start(self, work: Awaitable[T]) -> asyncio.Future[T]:
        def done(task: asyncio.Future[T]) -> None:
            self.tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self.fail(error)

        self.tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(done)
        return task

    def fail(self, error: BaseException) -> None:
        if not self._failure.done():
            self._failure.set_result(error)

    def stage_failed(self, _: object, frame: ErrorFrame) -> None:
        self.fail(frame.exception or AnnieError(frame.error))

    async def first(self, *waits: asyncio.Future[T]) -> T:
        either: list[asyncio.Future[Any]] = [*waits, self._failure]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if self._failure.done():
            raise self._failure.result()
        return next(one for one in waits if one.done()).result()


@asynccontextmanager
async def _running(
    shared: Shared,
    stages: list[FrameProcessor],
    seen: Callable[[Frame], Awaitable[None]],
    usage: Callable[[], dict[str, float]],
) -> AsyncIterator[_Errand]:
    await shared.budget.refresh()
    if shared.budget.spent_out:
        raise LimitError("ANNIE_DAILY_BUDGET is spent for today.")
    errand, runner = _Errand(stages, seen), WorkerRunner(handle_sigint=False)
    started = asyncio.Event()
    errand.worker.add_event_handler("on_pipeline_started", lambda *_: started.set())
    for stage in stages:  # at once, or the end of the speech would overtake its error
        stage.add_event_handler("on_error", errand.stage_failed)
    await runner.add_workers(errand.worker)
    running = asyncio.create_task(runner.run())
    try:
        with open_turn(shared.settings.home):
            await errand.first(errand.start(started.wait()))
            yield errand
    finally:
        for task in (tasks := list(errand.tasks)):
            task.cancel()
        await errand.worker.cancel()
        await asyncio.wait([running, *tasks])
        shared.budget.add(cost_usd(shared.settings, usage()))
