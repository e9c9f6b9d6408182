"""A call's hearing and its voice, each in a pipeline of its own.

A Realtime client may take turns itself, let her talk on while it speaks, and play her audio when it
likes. So neither drives the other, as they do in a `Call`.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from pipecat.frames.frames import Frame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.workers.runner import WorkerRunner

from voice.speech.models import INPUT_RATE, OUTPUT_RATE


class Tap(FrameProcessor):
    """Sees each frame on its way down."""

    def __init__(self, seen: Callable[[Frame], Awaitable[None]]) -> None:
        super().__init__(enable_direct_mode=True)
        self._seen = seen

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if direction == FrameDirection.DOWNSTREAM:
            await self._seen(frame)
        await self.push_frame(frame, direction)


@asynccontextmanager
async def running(*stages: FrameProcessor) -> AsyncIterator[PipelineWorker]:
    """A pipeline that has started, and ends with the block."""
    worker = PipelineWorker(
        Pipeline(list(stages)),
        params=PipelineParams(audio_in_sample_rate=INPUT_RATE, audio_out_sample_rate=OUTPUT_RATE),
        enable_rtvi=False,
        idle_timeout_secs=None,
        enable_turn_tracking=False,
    )
    runner, started = WorkerRunner(handle_sigint=False), asyncio.Event()
    worker.add_event_handler("on_pipeline_started", lambda *_: started.set())
    await runner.add_workers(worker)
    task = asyncio.create_task(runner.run())
    task.add_done_callback(lambda _: started.set())
    try:
        await started.wait()
        yield worker
    finally:
        await worker.cancel()
        await asyncio.wait([task])
