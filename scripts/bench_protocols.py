"""Time OpenAI's protocols beside Annie's own, on one `annie serve`.

  spoken  from the last sample of speech to the first audio: /v1/realtime against /ws
  typed   from sending a line to the reply's first text: /v1/chat/completions against /ws

The arms take turns, a conversation at a time, with the same lines. Hearing, voice and memory are
real, and the model is the Claude fake with a fixed delay. The first turn of a chat also opens its
conversation, which a call does beforehand, so it is given apart. Run it on a quiet machine.
"""

import argparse
import asyncio
import base64
import json
import os
import statistics
import time
from collections import defaultdict

import numpy as np
import soxr
from bench import annie_serve, clean_home
from call_bench import script
from openai import AsyncOpenAI

from tests.fakes.anthropic import FakeClaude, Reply
from voice.clients.rtvi.client import FRAME_SECONDS, Client
from voice.settings import Settings

FIRST_TOKEN_SECONDS, WORD_SECONDS = 0.3, 0.015
REPLY = "That sounds fine to me."
FRAME_BYTES = int(24_000 * FRAME_SECONDS) * 2
REST_SECONDS = 0.5


def sdk(url):
    return AsyncOpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0)


async def ws_spoken(url, clips):
    async with Client.call(url, greet=False, incognito=True) as client:
        for clip in clips:
            await asyncio.sleep(REST_SECONDS)
            yield (await client.speak(clip.audio)).latency_ms


async def realtime_spoken(url, clips):
    async def stream(audio):
        began = time.monotonic()
        for count, at in enumerate(range(0, len(audio), FRAME_BYTES), 1):
            await asyncio.sleep(began + count * FRAME_SECONDS - time.monotonic())
            chunk = base64.b64encode(audio[at : at + FRAME_BYTES]).decode()
            await call.send_raw(json.dumps({"type": "input_audio_buffer.append", "audio": chunk}))

    async def until(type):
        while (event := json.loads(await call.recv_bytes()))["type"] != type:
            assert event["type"] != "error", event

    async with (
        sdk(url) as client,
        client.realtime.connect(model="annie", extra_query={"incognito": "true"}) as call,
    ):
        await call.session.update(session={"type": "realtime"})
        await until("session.updated")
        for clip in clips:
            await asyncio.sleep(REST_SECONDS)
            await stream(soxr.resample(np.frombuffer(clip.audio, "<i2"), 16_000, 24_000).tobytes())
            ended, silence = time.monotonic(), asyncio.create_task(stream(bytes(48_000 * 60)))
            await until("response.output_audio.delta")
            yield (time.monotonic() - ended) * 1000
            await until("response.done")
            await asyncio.sleep(2)  # in which the reply is played
            silence.cancel()


async def ws_typed(url, clips):
    def note(message):
        if message["type"] == "bot-llm-text":
            times.append(time.monotonic())

    async with Client.call(url, greet=False, incognito=True) as client:
        client.on_message = note
        for clip in clips:
            await asyncio.sleep(REST_SECONDS)
            times = [time.monotonic()]
            silent = {"run_immediately": True, "audio_response": False}
            await client.send("send-text", {"content": clip.line.words, "options": silent})
            await client.sync()
            yield (times[1] - times[0]) * 1000


async def chat_typed(url, clips):
    messages = []
    async with sdk(url) as client:
        await client.models.list()
        for clip in clips:
            await asyncio.sleep(REST_SECONDS)
            messages.append({"role": "user", "content": clip.line.words})
            times, reply = [time.monotonic()], ""
            async for chunk in await client.chat.completions.create(
                model="annie", messages=messages, stream=True, extra_query={"incognito": "true"}
            ):
                times.append(time.monotonic())
                reply += chunk.choices[0].delta.content or ""
            messages.append({"role": "assistant", "content": reply})
            yield (times[1] - times[0]) * 1000


async def measure(url, rounds):
    times = defaultdict(list)
    for number, clips in enumerate(rounds):
        for pair in ((ws_spoken, realtime_spoken), (ws_typed, chat_typed)):
            for arm in pair[:: -1 if number % 2 else 1]:
                first, *rest = [ms async for ms in arm(url, clips)]
                times[f"{arm.__name__}_first_turn"].append(first)
                times[arm.__name__] += rest
    medians = {name: statistics.median(each) for name, each in sorted(times.items())}
    return {f"{name}_p50_ms": round(ms) for name, ms in medians.items()} | {
        "realtime_to_ws": round(medians["realtime_spoken"] / medians["ws_spoken"], 3),
        "chat_to_ws": round(medians["chat_typed"] / medians["ws_typed"], 3),
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--calls", type=int, default=4, choices=range(1, 5), help="for each arm")
    parser.add_argument("--turns", type=int, default=5, choices=range(2, 7), help="in each")
    options = parser.parse_args()
    cache = Settings.load({"ANNIE_CACHE": os.environ.get("ANNIE_CACHE", "")}).cache
    clips = [clip for clip in script.clips(cache) if len(clip.parts) == 1]
    rounds = [clips[n * options.turns : (n + 1) * options.turns] for n in range(options.calls)]
    with (
        FakeClaude(record=False) as claude,
        clean_home(ANNIE_CACHE=cache, **claude.variables) as home,
        annie_serve(home) as annie,
    ):
        claude.turns.default = Reply(REPLY, delay=FIRST_TOKEN_SECONDS, gap=WORD_SECONDS)
        for name, value in asyncio.run(measure(annie.url.rstrip("/"), rounds)).items():
            print(f"{name:36} {value}")


if __name__ == "__main__":
    main()
