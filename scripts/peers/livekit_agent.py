"""Runs in LiveKit's environment. For each line of audio in base64, it prints the reply."""

import asyncio
import base64
import json
import sys

import aiohttp
from livekit import rtc
from livekit.agents import Agent, AgentSession
from livekit.agents.voice import io
from livekit.plugins import openai

RATE, FRAME_BYTES = 16_000, 640


class Microphone(io.AudioInput):
    """The recording, and then silence."""

    def __init__(self, audio):
        super().__init__(label="microphone")
        self._audio = bytes(RATE) + audio

    async def __anext__(self):
        await asyncio.sleep(FRAME_BYTES / 2 / RATE)
        frame, self._audio = self._audio[:FRAME_BYTES], self._audio[FRAME_BYTES:]
        return rtc.AudioFrame(frame.ljust(FRAME_BYTES, b"\0"), RATE, 1, FRAME_BYTES // 2)


class Loudspeaker(io.AudioOutput):
    def __init__(self):
        super().__init__(label="loudspeaker", capabilities=io.AudioOutputCapabilities(pause=False))
        self.seconds = 0

    async def capture_frame(self, frame):
        await super().capture_frame(frame)
        self.seconds += frame.duration

    def flush(self):
        super().flush()
        self.on_playback_finished(playback_position=self.seconds, interrupted=False)

    def clear_buffer(self):
        pass


async def call(audio):
    reply = asyncio.get_running_loop().create_future()

    def added(event):
        if getattr(event.item, "role", None) == "assistant" and not reply.done():
            reply.set_result(event.item.text_content)

    async with aiohttp.ClientSession() as http:
        model = openai.realtime.RealtimeModel(model="annie", http_session=http)
        async with AgentSession(llm=model, vad=None) as session:
            session.input.audio, session.output.audio = Microphone(audio), (out := Loudspeaker())
            session.on("conversation_item_added", added)
            session.on("error", lambda event: reply.set_exception(RuntimeError(event.error)))
            await session.start(Agent(instructions="Be kind."), record=False)
            text = await reply
            assert out.seconds > 0.3, "The reply had no audio."
            return text


print(json.dumps(openai.__version__), flush=True)
for line in sys.stdin:
    print(json.dumps(asyncio.run(call(base64.b64decode(line)))), flush=True)
