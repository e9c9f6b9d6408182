"""The listeners that are compared. Each takes a recording, and gives the turns that it heard."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from faster_whisper import WhisperModel
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames.frames import InputAudioRawFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMUserAggregator,
    LLMUserAggregatorParams,
)
from pipecat.workers.runner import WorkerRunner

from hearing_bench import replies
from hearing_bench.clips import AFTER, BEFORE, RATE, pcm
from hearing_bench.clock import simulate
from voice.clients.rtvi.client import Client
from voice.settings import Settings
from voice.speech import models
from voice.speech.services import Speech

FRAME_BYTES = 640
#: Each turn's words, and how many seconds into the recording it ended, if that is known.
Turns = list[tuple[str, float | None]]
Arm = Callable[[np.ndarray], Turns]


def annie(settings: Settings) -> Arm:
    """Her hearing and turn-taking, on the simulated clock."""
    speech = Speech.load(settings)

    async def hear(sound: np.ndarray) -> Turns:
        return await _call(speech.stt(), speech.turns(), sound)

    return lambda sound: simulate(hear(sound))


def stock(settings: Settings) -> Arm:
    """Pipecat's own Whisper service, detector and turn-taking, on the simulated clock."""
    from pipecat.services.whisper.stt import WhisperSTTService as STT

    folder = str(models.whisper_folder(settings))

    async def hear(sound: np.ndarray) -> Turns:
        turns = LLMUserAggregatorParams(vad_analyzer=SileroVADAnalyzer())
        return await _call(STT(settings=STT.Settings(model=folder)), turns, sound)

    return lambda sound: simulate(hear(sound))


def plain(settings: Settings) -> Arm:
    """faster-whisper's defaults, on the whole clip, cut where it begins and ends."""
    model = WhisperModel(str(models.whisper_folder(settings)), "cpu", compute_type="int8")

    def hear(sound: np.ndarray) -> Turns:
        segments, _ = model.transcribe(sound[BEFORE:-AFTER], language=settings.base_language)
        return [(text, None)] if (text := "".join(one.text for one in segments).strip()) else []

    return hear


@contextmanager
def own_server(settings: Settings) -> Iterator[str]:
    """`annie serve` in a new home, with her own hearing and voice, and a fake model."""
    from bench import clean_home

    from tests.fakes.anthropic import FakeClaude, Reply
    from tests.fixtures.annie import AnnieProcess

    variables = {"ANNIE_CACHE": settings.cache, "ANNIE_SKILLS": "off", "ANNIE_MEMORY": "off"}
    variables |= {"ANNIE_LANGUAGE": settings.language}
    variables |= {"ANNIE_STT_MODEL": models.whisper_name(settings)}
    with FakeClaude(record=False) as claude, clean_home(**variables, **claude.variables) as home:
        claude.turns.default = lambda asked: Reply(
            replies.STORY if replies.ASK in asked.last_text else "Okay."
        )
        server = AnnieProcess(home / "annie.log")
        try:
            yield server.url
        finally:
            server.stop()


def served(url: str) -> Arm:
    """A running `annie serve`, through /ws in real time. Each recording is an incognito call."""

    async def hear(sound: np.ndarray) -> Turns:
        turns: dict[str, tuple[str, float | None]] = {}

        def note(message: dict[str, Any]) -> None:
            data = message.get("data") or {}
            if data.get("type") == "message" and data["role"] == "user":
                turns[data["id"]] = (data["text"], time.monotonic() - began)

        async with Client.call(url, greet=False, incognito=True) as client:
            client.on_message, began = note, time.monotonic()
            await client.stream(pcm(sound))
            await client.sync()
        return list(turns.values())

    return lambda sound: asyncio.run(hear(sound))


async def _call(stt: Any, params: LLMUserAggregatorParams, sound: np.ndarray) -> Turns:
    user = LLMUserAggregator(LLMContext(), params=params)
    worker = PipelineWorker(
        Pipeline([stt, user]), params=PipelineParams(audio_in_sample_rate=RATE), enable_rtvi=False
    )
    turns: Turns = []
    started = asyncio.Event()
    worker.add_event_handler("on_pipeline_started", lambda *_: started.set())
    user.add_event_handler(
        "on_user_turn_stopped",
        lambda _, __, turn: turns.append((turn.content, time.monotonic() - began)),
    )
    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    running = asyncio.create_task(runner.run())
    await started.wait()
    audio, began = pcm(sound), time.monotonic()
    for at in range(0, len(audio), FRAME_BYTES):
        await worker.queue_frame(InputAudioRawFrame(audio[at : at + FRAME_BYTES], RATE, 1))
        await asyncio.sleep(FRAME_BYTES / 2 / RATE)
    await worker.stop_when_done()
    await running
    return [turn for turn in turns if turn[0]]
