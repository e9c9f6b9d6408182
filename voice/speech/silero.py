"""The network that tells a voice from other sound, run for all calls together."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from weakref import WeakKeyDictionary, WeakSet

import numpy as np
from numpy.typing import NDArray
from pipecat.audio.vad.silero import SileroVADAnalyzer

from voice.speech.models import INPUT_RATE

Floats = NDArray[np.float32]

_CONTEXT_SAMPLES = 64
# A run costs much the same for one window as for several, so among many calls it waits for more.
_CROWD, _GATHER_SECONDS = 4, 0.002


class Stream:
    """What the network remembers of one call."""

    def __init__(self) -> None:
        self.state: Floats = np.zeros((2, 128), np.float32)
        self.samples: Floats = np.zeros(_CONTEXT_SAMPLES, np.float32)
        self.windows = 0


class Silero:
    """Loaded once. It runs on a thread of its own, where no transcription can hold it up."""

    def __init__(self) -> None:
        self.listeners: WeakSet[object] = WeakSet()
        self._session = SileroVADAnalyzer()._model.session
        self._thread = ThreadPoolExecutor(1, "silero")
        self._open: WeakKeyDictionary[
            asyncio.AbstractEventLoop, tuple[list[Stream], asyncio.Task[Floats]]
        ] = WeakKeyDictionary()

    async def confidence(self, stream: Stream, window: Floats) -> float:
        """How likely it is that the stream's next window holds a voice."""
        stream.samples = np.concatenate([stream.samples[-_CONTEXT_SAMPLES:], window])
        stream.windows += 1
        if (loop := asyncio.get_running_loop()) not in self._open:
            self._open[loop] = [], loop.create_task(self._gather(loop))
        streams, batch = self._open[loop]
        streams.append(stream)
        place = len(streams) - 1
        return float((await asyncio.shield(batch))[place, 0])

    async def _gather(self, loop: asyncio.AbstractEventLoop) -> Floats:
        try:
            await asyncio.sleep(_GATHER_SECONDS if len(self.listeners) >= _CROWD else 0)
        finally:
            streams, _ = self._open.pop(loop)
        return await loop.run_in_executor(self._thread, self._run, streams)

    def _run(self, streams: list[Stream]) -> Floats:
        inputs = {
            "input": np.stack([stream.samples for stream in streams]),
            "state": np.stack([stream.state for stream in streams], axis=1),
            "sr": np.array(INPUT_RATE, np.int64),
        }
        confidences: Floats
        confidences, states = self._session.run(None, inputs)
        for place, stream in enumerate(streams):
            stream.state = states[:, place]
        return confidences
