"""A client of `/ws`, which takes one turn at a time."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import urlencode

from pipecat.frames.protobufs import frames_pb2
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidHandshake, InvalidStatus

from context_engine.errors import AnnieError
from voice.speech.models import INPUT_RATE

RTVI_VERSION = "2.3.0"
FRAME_SECONDS = 0.02
FRAME_BYTES = int(INPUT_RATE * FRAME_SECONDS) * 2
Frame: Any = frames_pb2.Frame  # type: ignore[attr-defined]


@dataclass
class Exchange:
    """What one input brought about. Holding phrases are in `audio` alone."""

    heard: list[str] = field(default_factory=list)
    replies: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    rang: list[str] = field(default_factory=list)
    """The notices that told of a timer or a reminder."""
    errors: list[str] = field(default_factory=list)
    traces: list[dict[str, Any]] = field(default_factory=list)
    audio: bytearray = field(default_factory=bytearray)
    input_ended_at: float = 0.0
    answered_at: float | None = None

    @property
    def reply(self) -> str:
        return " ".join([*self.replies.values(), *self.notices])

    @property
    def latency_ms(self) -> int | None:
        """From the end of the input to the reply's first audio, or its first text if unspoken."""
        if self.answered_at is None:
            return None
        return max(0, round((self.answered_at - self.input_ended_at) * 1000))


class Client:
    """One call. `on_message` sees every RTVI message as it arrives."""

    def __init__(self, socket: ClientConnection) -> None:
        self.socket = socket
        self.info: dict[str, Any] = {}
        self.ended: str | None = None
        self.exchange = Exchange()
        self.on_message: Callable[[dict[str, Any]], None] = lambda message: None
        self.on_ring: Callable[[str], None] = lambda words: None
        self._answer_is_next = self._ring_is_next = False
        self._synced = asyncio.Event()
        self._closed = False
        self._sent = 0

    @classmethod
    @asynccontextmanager
    async def call(cls, url: str, token: str = "", **options: object) -> AsyncIterator[Self]:
        """Connect, and wait until Annie is ready for the first turn."""
        query = urlencode({name: value for name, value in options.items() if value is not None})
        try:
            socket = await connect(
                f"{url.replace('http', 'ws', 1)}/ws?{query}",
                additional_headers={"Authorization": f"Bearer {token}"} if token else None,
                proxy=None,
                max_size=None,
            )
        except (OSError, InvalidHandshake) as error:
            if isinstance(error, InvalidStatus) and error.response.status_code == 403:
                raise AnnieError(f"Annie at {url} wants a token that may make calls.") from None
            raise AnnieError(f"Cannot reach Annie at {url}: {error}") from None
        client = cls(socket)
        listening = asyncio.create_task(client._listen())
        try:
            await client.send(
                "client-ready", {"version": RTVI_VERSION, "about": {"library": "annie"}}
            )
            await client.sync()
            if not client.info:
                raise AnnieError(" ".join(client.exchange.errors) or "Annie closed the call.")
            yield client
        finally:
            await socket.close()
            await listening

    async def type(self, text: str) -> Exchange:
        """Take a turn in writing."""
        self.exchange = Exchange(input_ended_at=time.monotonic())
        await self.send("send-text", {"content": text})
        return await self.sync()

    async def speak(self, audio: bytes) -> Exchange:
        """Take a turn aloud, with 16 kHz mono audio sent as a microphone would."""
        self.exchange = Exchange()
        await self.stream(audio)
        self.exchange.input_ended_at = time.monotonic()
        await self.stream(bytes(FRAME_BYTES * 10))
        silence = asyncio.create_task(self._stream_silence())
        try:
            return await self.sync()
        finally:
            silence.cancel()

    async def stream(self, audio: bytes) -> None:
        began = time.monotonic()
        for count, at in enumerate(range(0, len(audio), FRAME_BYTES), 1):
            await asyncio.sleep(began + count * FRAME_SECONDS - time.monotonic())
            chunk = audio[at : at + FRAME_BYTES]
            await self._send(
                Frame(audio={"audio": chunk, "sample_rate": INPUT_RATE, "num_channels": 1})
            )

    async def sync(self) -> Exchange:
        """Wait until all that was sent has been answered, or the call is over."""
        self._synced.clear()
        await self.send("client-message", {"t": "sync"})
        if not self._closed:
            await self._synced.wait()
        return self.exchange

    async def send(self, type: str, data: object) -> None:
        self._sent += 1
        message = {"label": "rtvi-ai", "type": type, "id": str(self._sent), "data": data}
        await self._send(Frame(message={"data": json.dumps(message)}))

    async def _send(self, frame: Any) -> None:
        with suppress(ConnectionClosed):  # the listener sees it too, and says why
            await self.socket.send(frame.SerializeToString())

    async def _stream_silence(self) -> None:
        while True:
            await self.stream(bytes(FRAME_BYTES * 50))

    async def _listen(self) -> None:
        try:
            with suppress(ConnectionClosed):
                async for data in self.socket:
                    frame = Frame.FromString(data)
                    if frame.HasField("audio"):
                        self.exchange.audio += frame.audio.audio
                        self._note_answer()
                    elif frame.HasField("message"):
                        self._receive(json.loads(frame.message.data))
        finally:
            self.ended = self.ended or "closed"
            self._closed = True
            self._synced.set()

    def _note_answer(self) -> None:
        if self._answer_is_next:
            self.exchange.answered_at = self.exchange.answered_at or time.monotonic()

    def _receive(self, message: dict[str, Any]) -> None:
        exchange = self.exchange
        match message:
            case {"type": "server-response"}:
                self._synced.set()
            case {"type": "error" | "error-response", "data": {"error": error}}:
                exchange.errors.append(error)
            case {"type": "user-started-speaking"}:
                exchange.answered_at = None  # a reply to the input's first part does not count
            case {"type": "server-message", "data": dict(data)}:
                self._receive_own(data)
        self.on_message(message)

    def _receive_own(self, data: dict[str, Any]) -> None:
        exchange = self.exchange
        match data:
            case {"type": "session"}:
                self.info = data
            case {"type": "message", "role": "user", "text": text}:
                exchange.heard.append(text)
            case {"type": "message", "id": id, "text": text}:
                exchange.replies[id] = text
            case {"type": "trace"}:
                exchange.traces.append(data)
            case {"type": "ended", "reason": reason}:
                self.ended = reason
            case {"type": "due"}:
                self._ring_is_next = True
            case {"type": "notice", "text": text} if self._ring_is_next:
                self._ring_is_next = False
                exchange.notices.append(text)
                exchange.rang.append(text)
                self.on_ring(text)
            case {"type": "reply" | "notice" | "hold" as kind}:
                exchange.notices += [data["text"]] if kind == "notice" else []
                self._answer_is_next = kind != "hold"
                if not self.info.get("speaking"):
                    self._note_answer()
