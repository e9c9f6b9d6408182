"""This machine's microphone and speaker, through PortAudio."""

import asyncio
import atexit
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
import soxr

from context_engine.errors import AnnieError
from voice.speech.models import INPUT_RATE, OUTPUT_RATE

BLOCK_SECONDS = 0.04
#: An unplugged device may report nothing but this much silence from its driver.
STALL_SECONDS = 5
TRIAL_SECONDS = 60
#: What is said while a call connects is kept for this long.
KEPT_SECONDS = 30
_CUSHION = bytes(2 * int(OUTPUT_RATE * 0.06))  # so that a late packet leaves no hole in a word


class DeviceError(AnnieError):
    """A device is missing, or has stopped."""


class Sound:
    """16-bit mono audio: in at `INPUT_RATE`, out at `OUTPUT_RATE`. A device may be named."""

    def __init__(self, microphone: str | None, speaker: str | None) -> None:
        _try_driver()
        try:
            import sounddevice
        except OSError:
            raise AnnieError(
                "The PortAudio library is missing. On Debian or Ubuntu: apt install libportaudio2"
            ) from None
        self._library, self._names = sounddevice, {"input": microphone, "output": speaker}
        self._heard = asyncio.Queue[bytes](round(KEPT_SECONDS / BLOCK_SECONDS))
        self._to_play, self._lock = bytearray(), threading.Lock()
        self._streams: dict[str, Any] = {}

    @contextmanager
    def open(self) -> Iterator[str]:
        """Use the devices that are there now, and yield their names."""
        # PortAudio lists the devices only as it starts.
        self._library._terminate()
        self._library._initialize()
        self.hush()
        stack = ExitStack()
        try:
            microphone = self._start(stack, "input", INPUT_RATE, self._recorder)
            speaker = self._start(stack, "output", OUTPUT_RATE, self._player)
            yield f"Microphone: {microphone}. Speaker: {speaker}."
        finally:
            closing = threading.Thread(target=stack.close, daemon=True)
            closing.start()
            closing.join(STALL_SECONDS)
            if closing.is_alive():  # and then only a new process can use PortAudio
                atexit.unregister(self._library._exit_handler)
                raise AnnieError("The audio driver no longer answers. Start `listen` again.")

    async def hear(self) -> bytes:
        """The microphone's next block."""
        with suppress(TimeoutError):
            async with asyncio.timeout(STALL_SECONDS):
                if not self._streams["output"].active:
                    raise DeviceError("The speaker has stopped.")
                return await self._heard.get()
        raise DeviceError("The microphone has stopped.")

    @property
    def caught_up(self) -> bool:
        return self._heard.empty()

    def skip(self) -> None:
        """Drop what has been heard so far."""
        while not self.caught_up:
            self._heard.get_nowait()

    def play(self, audio: bytes) -> None:
        with self._lock:
            self._to_play += audio if self._to_play else _CUSHION + audio

    def hush(self) -> None:
        with self._lock:
            self._to_play.clear()

    @property
    def playing(self) -> bool:
        return bool(self._to_play)

    async def played(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(len(self._to_play) / 2 / OUTPUT_RATE + STALL_SECONDS):
                while self.playing:
                    await asyncio.sleep(BLOCK_SECONDS)
                await asyncio.sleep(self._streams["output"].latency)

    def _start(
        self, stack: ExitStack, kind: str, rate: int, callback: Callable[[int], Callable[..., None]]
    ) -> str:
        library, wanted = self._library, self._names[kind]
        role = "microphone" if kind == "input" else "speaker"
        try:
            device = library.query_devices(wanted, kind)
        except (ValueError, library.PortAudioError):
            names = [one["name"] for one in library.query_devices() if one[f"max_{kind}_channels"]]
            remedy = f"Give --{role} one of: {'; '.join(names)}" if names else "Plug one in."
            problem = f"No single {role} is called {wanted!r}" if wanted else f"No {role} was found"
            raise DeviceError(f"{problem}. {remedy}") from None
        # Hardware with no sound server in front of it takes only its own format.
        own = int(device["default_samplerate"]), min(2, device[f"max_{kind}_channels"])
        for samplerate, channels in ((rate, 1), own):
            try:
                stream = (library.InputStream if kind == "input" else library.OutputStream)(
                    samplerate,
                    round(samplerate * BLOCK_SECONDS),
                    device["index"],
                    channels,
                    "int16",
                    callback=callback(samplerate),
                )
                self._streams[kind] = stream
                stack.callback(stream.close)
                stream.start()
                return str(device["name"])
            except library.PortAudioError as error:
                cause = error.args[0]
        raise DeviceError(f"The {role} {device['name']} cannot be used, and may be busy. {cause}")

    def _recorder(self, rate: int) -> Callable[..., None]:
        loop, resample = asyncio.get_running_loop(), _resampler(rate, INPUT_RATE)

        def keep(audio: bytes) -> None:
            if self._heard.full():
                self._heard.get_nowait()
            self._heard.put_nowait(audio)

        def record(block: Any, *_: object) -> None:
            mono = block[:, 0] if block.shape[1] == 1 else block.mean(axis=1).astype(np.int16)
            if audio := resample(mono.tobytes()):
                loop.call_soon_threadsafe(keep, audio)

        return record

    def _player(self, rate: int) -> Callable[..., None]:
        ready, resample = bytearray(), _resampler(OUTPUT_RATE, rate)
        step = 2 * round(OUTPUT_RATE * BLOCK_SECONDS)

        def fill(block: Any, count: int, *_: object) -> None:
            while len(ready) < 2 * count:
                with self._lock:
                    audio = bytes(self._to_play[:step])
                    del self._to_play[:step]
                ready.extend(resample(audio.ljust(step, b"\0")))
            block[:] = np.frombuffer(bytes(ready[: 2 * count]), np.int16)[:, None]
            del ready[: 2 * count]

        return fill


def _try_driver() -> None:
    """PortAudio aborts its process, with no word, on some setups. So another goes first."""
    try:
        trial = subprocess.run(
            [sys.executable, "-c", "import sounddevice"], capture_output=True, timeout=TRIAL_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise DeviceError("The audio driver does not answer.") from None
    if trial.returncode < 0 or b"PortAudioError" in trial.stderr:
        path = os.environ.get("ALSA_CONFIG_PATH")
        where = f"ALSA_CONFIG_PATH, which is {path}" if path else "this machine's sound settings"
        raise DeviceError(f"The audio driver failed as it started. Check {where}.")


def _resampler(rate: int, to: int) -> Callable[[bytes], bytes]:
    if rate == to:
        return bytes
    stream = soxr.ResampleStream(rate, to, 1, "int16", "LQ")
    return lambda audio: bytes(stream.resample_chunk(np.frombuffer(audio, np.int16)))
