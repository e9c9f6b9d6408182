"""What sounds do to a reply that is playing, through /ws in real time."""

import asyncio
import statistics
import time
from typing import Any

import numpy as np
import soxr

from hearing_bench import clips
from hearing_bench.clips import RATE, Clip
from voice.clients.rtvi.client import FRAME_BYTES, Client, Frame
from voice.speech.models import OUTPUT_RATE

ASK = "Tell me a story."
STORY = "The ferry leaves at nine, and the crossing takes about two hours in calm weather."
ECHO_DB, ECHO_DELAYS = -20, (0.05, 0.15, 0.3)
_STEP = FRAME_BYTES // 2
_AUDIO = {"sample_rate": RATE, "num_channels": 1}
_BEGINS_SECONDS, _LIMIT_SECONDS, _GAP_SECONDS = 1.5, 30, 0.15


async def measure(url: str, chosen: list[Clip]) -> dict[str, Any]:
    idle = [clip for clip in chosen if clip.kind in ("backchannel", "nonspeech")]
    stops = [clip for clip in chosen if clip.text == "stop"]
    sounds = [await _trial(url, clip) for clip in idle]
    stopped = [await _trial(url, clip) for clip in stops]
    echoes = [await _trial(url, None, delay) for delay in ECHO_DELAYS]
    both = [await _trial(url, clip, ECHO_DELAYS[1]) for clip in stops[:3]]
    pauses = [ms for _, ms in stopped if ms is not None]
    return {
        "whole_despite_sounds": f"{sum(whole for whole, _ in sounds)}/{len(sounds)}",
        "whole_despite_echo": f"{sum(whole for whole, _ in echoes)}/{len(echoes)}",
        "stopped": f"{sum(not whole for whole, _ in stopped)}/{len(stopped)}",
        "stopped_despite_echo": f"{sum(not whole for whole, _ in both)}/{len(both)}",
        "barge_in_p50_ms": round(statistics.median(pauses)) if pauses else None,
    }


async def _trial(url: str, clip: Clip | None, delay: float = 0) -> tuple[bool, float | None]:
    """Whether the reply was recorded whole, and how long after the clip's onset it fell silent."""
    random = np.random.default_rng(0)
    room = random.normal(size=(_LIMIT_SECONDS + 10) * RATE) * clips.gain(clips.HISS_DB)
    resampler = soxr.ResampleStream(OUTPUT_RATE, RATE, 1, "float32", "LQ")
    walls = clips.walls(random) * clips.gain(ECHO_DB)
    played_to = 0  # the loudspeaker's place, in the microphone's samples
    onset = silent = None
    async with Client.call(url, greet=False, incognito=True) as client:
        exchange = client.exchange
        await client.send("send-text", {"content": ASK})
        began, at = time.monotonic(), 0
        while not exchange.replies and at < _LIMIT_SECONDS * RATE:
            await asyncio.sleep(began + at / RATE - time.monotonic())
            if audio := bytes(exchange.audio):
                exchange.audio.clear()
                sound = resampler.resample_chunk(np.frombuffer(audio, np.int16) / np.float32(2**15))
                if clip and onset is None:
                    start = at + int(_BEGINS_SECONDS * RATE)
                    room[start:][: len(clip.samples)] += clip.samples
                    onset = start + clips.span(clip.samples).start
                played_to = max(played_to, at)
                if delay and len(sound):
                    echo = np.fft.irfft(np.fft.rfft(sound, RATE * 4) * np.fft.rfft(walls, RATE * 4))
                    room[played_to + int(delay * RATE) :][: RATE * 4] += echo
                played_to += len(sound)
            if onset and not silent and played_to > onset and at > played_to + _GAP_SECONDS * RATE:
                silent = played_to
            await client._send(Frame(audio=_AUDIO | {"audio": clips.pcm(room[at : at + _STEP])}))
            at += _STEP
    silent = silent or played_to
    whole = list(exchange.replies.values())[:1] == [STORY]
    return whole, (silent - onset) / RATE * 1000 if onset and silent > onset else None
