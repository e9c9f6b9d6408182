"""One connection to `/ws`, joined to the microphone and the speaker."""

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from context_engine.cli.terminal import echo, note
from voice.clients.listen.sound import Sound
from voice.clients.rtvi.client import RTVI_VERSION, Frame
from voice.speech.models import INPUT_RATE

#: After any close but a hang-up the session waits, with its context and its cached prompt.
HANG_UP, BACK_SOON = 1000, 4000


class DeviceCall:
    def __init__(self, socket: ClientConnection, sound: Sound) -> None:
        self.session: str | None = None
        self.ended: str | None = None
        """Annie's reason, if she ended the call."""
        self.refusal: str | None = None
        self._socket, self._sound = socket, sound
        self._name = "Annie"
        self._shown: dict[str, str] = {}
        self._active_at = time.monotonic()
        self._ready, self._synced = asyncio.Event(), asyncio.Event()

    async def run(self, hear: Callable[[], Awaitable[bytes]], quiet_seconds: float | None) -> bool:
        """Talk until the link closes, or until all has been quiet that long, which is True."""
        work = [self._receive(), self._stream(hear)]
        work += [] if quiet_seconds is None else [self._until_quiet(quiet_seconds)]
        tasks, code = [asyncio.create_task(one) for one in work], HANG_UP
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            code = BACK_SOON
            return any(task.result() for task in done)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self._socket.close(code)

    async def _stream(self, hear: Callable[[], Awaitable[bytes]]) -> bool:
        await self._tell("client-ready", {"version": RTVI_VERSION, "about": {"library": "annie"}})
        await self._ready.wait()
        while True:
            audio = {"audio": await hear(), "sample_rate": INPUT_RATE, "num_channels": 1}
            await self._send(Frame(audio=audio))

    async def _until_quiet(self, seconds: float) -> bool:
        await self._ready.wait()
        while True:
            since = self._active_at
            await asyncio.sleep(since + seconds - time.monotonic())
            if since == self._active_at:
                # A slow recogniser or model is silent too. The response comes once they are done.
                self._synced.clear()
                await self._tell("client-message", {"t": "sync"})
                await self._synced.wait()
                await self._sound.played()
                if since == self._active_at:
                    return True

    async def _tell(self, type: str, data: object) -> None:
        message = {"label": "rtvi-ai", "type": type, "id": type, "data": data}
        await self._send(Frame(message={"data": json.dumps(message)}))

    async def _send(self, frame: Any) -> None:
        with suppress(ConnectionClosed):  # which ends `_receive`
            await self._socket.send(frame.SerializeToString())

    async def _receive(self) -> bool:
        with suppress(ConnectionClosed):
            async for data in self._socket:
                frame = Frame.FromString(data)
                if frame.HasField("audio"):
                    self._sound.play(frame.audio.audio)
                    self._active_at = time.monotonic()
                elif frame.HasField("interruption"):
                    self._sound.hush()
                elif frame.HasField("message"):
                    self._read(json.loads(frame.message.data))
        return False

    def _read(self, message: dict[str, Any]) -> None:
        match message:
            case {"type": "server-response"}:
                self._synced.set()
            case {"type": "error", "data": {"error": error, "fatal": True}}:
                self.refusal = error
            case {"type": "error", "data": {"error": error}}:
                note(error)
            case {"type": "user-started-speaking" | "user-stopped-speaking"}:
                self._active_at = time.monotonic()
            case {"data": {"type": "session", "id": session, "name": name} as about}:
                self.session, self._name, self._active_at = session, name, time.monotonic()
                self._ready.set()
                echo("Listening.", "dim", err=True)
                if not about["speaking"]:
                    note(f"{name} has no voice (ANNIE_TTS), so her replies are only printed.")
            case {"data": {"type": "message", "id": id, "role": role, "text": text}}:
                if self._shown.get(id) != text:
                    echo(f"{'You' if role == 'user' else self._name}: {text}")
                self._shown[id], self._active_at = text, time.monotonic()
            case {"data": {"type": "notice", "text": text}}:
                echo(f"{self._name}: {text}")
            case {"data": {"type": "ended", "reason": reason}}:
                self.ended = reason
