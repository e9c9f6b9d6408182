"""A strict stand-in for Deepgram's two WebSocket APIs, on loopback, in a thread of its own.

Live transcription answers each Finalize after enough sound with the next scripted transcript.
Aura answers each Flush with a tone as long as the text would take to say. Whatever the real
service would refuse is refused in the same way, and noted in `violations`.
"""

import asyncio
import json
import math
import re
import struct
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import parse_qs, urlsplit

from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

RATES = {"8000", "16000", "24000", "32000", "48000"}
NUMERALS = "bg da de en es fr he it ja ko ms multi nl no pl pt ro ru sv zh-HK"
DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


@dataclass
class Connection:
    """One accepted socket."""

    path: str
    query: dict[str, list[str]]
    socket: object
    audio: bytearray = field(default_factory=bytearray)  # received
    messages: list[str] = field(default_factory=list)  # the type of each text frame received
    closed: bool = False
    stalled: bool = False

    @property
    def kept(self):
        """Whether what it carries would be kept for training."""
        return self.query.get("mip_opt_out") != ["true"]

    @property
    def bytes_a_second(self):
        return 2 * int(self.query["sample_rate"][0])


class FakeDeepgram:
    """Use as a context manager. Every attribute may be changed while it runs."""

    key = "dg-test-key"

    def __init__(self):
        self.transcripts = deque()  # one for each stretch of speech; with none left, no words
        self.recognise = None  # or a function from that stretch's audio to its words
        self.preview = None  # the same for interim results, which lag by `transcript_delay`
        self.transcript_delay = 0  # seconds from Finalize to the final transcript
        self.audio_delay = 0  # seconds from Flush to the first audio
        self.eager = False  # whether a whole sentence is spoken without waiting for its Flush
        self.audio_gap = 0  # seconds between tenths of a second of audio
        self.chars_a_second = 15
        self.voice = None  # or a function from a text to its audio, in place of a tone
        self.refusals = deque()  # HTTP statuses for the next handshakes
        self.listen_faults = deque()  # for the next Finalize: "drop", "stall", "unmarked", "error"
        self.short_by = 0  # seconds by which a result's duration falls short of its audio
        self.least_seconds = 0.25  # a Finalize after less new audio than this gets no answer
        self.pace = None  # or how much faster than speech audio is taken in: 1.25 at Deepgram
        self.speak_faults = deque()  # for the next Flush: "warn"; or "drop" or "stall", halfway
        self.minute = 60  # seconds; every limit in time scales with it
        self.handshakes = 0
        self.connections = []
        self.heard = []  # the audio of each stretch that got a transcript
        self.spoken = []  # the text of each Flush
        self.violations = []

    def hear(self, *transcripts):
        self.transcripts.extend(transcripts)

    @property
    def variables(self):
        return {"DEEPGRAM_API_KEY": self.key, "ANNIE_DEEPGRAM_URL": self.url}

    @property
    def listeners(self):
        return [each for each in self.connections if each.path == "/v1/listen"]

    @property
    def speakers(self):
        return [each for each in self.connections if each.path == "/v1/speak"]

    def drop(self):
        """Close every open socket from this side."""
        for connection in self.connections:
            self._run(connection.socket.close(1011, "NET-0000"))

    def stall(self):
        """Never again answer on the sockets that are open now."""
        for connection in self.connections:
            connection.stalled = True

    def __enter__(self):
        async def start():
            return await serve(
                self._serve, "127.0.0.1", 0, process_request=self._admit, close_timeout=0.2
            )

        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._server = self._run(start())
        self.url = f"ws://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    def __exit__(self, *_):
        async def stop():
            self._server.close()
            await self._server.wait_closed()

        self._run(stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result(30)

    def _admit(self, socket, request):
        self.handshakes += 1
        if request.headers.get("Authorization") != f"Token {self.key}":
            return socket.respond(401, "INVALID_AUTH")
        if self.refusals:
            return socket.respond(self.refusals.popleft(), "Refused")
        url = urlsplit(request.path)
        if problem := _query_problem(url.path, parse_qs(url.query)):
            self.violations.append(problem)
            return socket.respond(400, problem)
        return None

    async def _serve(self, socket):
        url = urlsplit(socket.request.path)
        connection = Connection(url.path, parse_qs(url.query), socket)
        self.connections.append(connection)
        try:
            await (self._listen if url.path == "/v1/listen" else self._speak)(connection)
        except ConnectionClosed:
            pass
        except _Violation as violation:
            self.violations.append(violation.args[1])
            await socket.close(*violation.args)
        finally:
            connection.closed = True

    async def _receive(self, connection, seconds, code):
        try:
            async with asyncio.timeout(seconds):
                frame = await connection.socket.recv()
        except TimeoutError:
            raise _Violation(1011, code) from None
        if connection.stalled:
            await self._fail(connection, "stall")
        if isinstance(frame, bytes):
            return frame
        try:
            message = json.loads(frame)
            connection.messages.append(message["type"])
        except (ValueError, TypeError, KeyError):
            raise _Violation(1008, "DATA-0000") from None
        return message

    async def _fail(self, connection, fault):
        connection.stalled = True
        if fault == "drop":
            connection.socket.transport.close()
        # Frames are thrown away unread, so that the client's closing is still noticed.
        while True:
            await connection.socket.recv()

    async def _listen(self, connection):
        sending = []
        try:
            await self._transcribe(connection, sending)
        finally:
            await _cancel(sending)

    async def _transcribe(self, connection, sending):
        socket, audio, rate = connection.socket, connection.audio, connection.bytes_a_second
        final = shown = 0
        opened_at = taken_in_at = time.monotonic()

        async def send(frame, delay, earlier):
            await asyncio.gather(*earlier, asyncio.sleep(delay))
            await socket.send(frame)

        def result(text, delay=0, **flags):
            """Results keep their order, and the delay of one does not add to the next."""
            delay += max(0, taken_in_at - time.monotonic())
            duration = (len(audio) - final) / rate - self.short_by
            frame = _result(text, final / rate, duration, **flags)
            sending.append(asyncio.create_task(send(frame, delay, sending[-1:])))

        while True:
            message = await self._receive(connection, self.minute / 6, "NET-0001")
            if not audio and time.monotonic() - opened_at > self.minute / 6:
                return await socket.close(1011, "NET-0001")  # KeepAlive alone may not do at first
            if isinstance(message, bytes):
                if not message:
                    raise _Violation(1008, "DATA-0000")
                audio += message
                if self.pace:
                    seconds = len(message) / rate / self.pace
                    taken_in_at = max(taken_in_at, time.monotonic()) + seconds
                if len(audio) - shown >= rate and connection.query.get("interim_results") == [
                    "true"
                ]:
                    lag = 2 * int(self.transcript_delay * rate / 2)
                    result(self._interim(bytes(audio[final : len(audio) - lag])))
                    shown = len(audio)
            elif message["type"] in ("Finalize", "CloseStream"):
                closing = message["type"] == "CloseStream"
                fault = self.listen_faults.popleft() if self.listen_faults and not closing else None
                if fault in ("drop", "stall"):
                    await self._fail(connection, fault)
                if fault == "error":
                    error = {"variant": "SchemaError", "code": "DATA-0002", "description": "Secret"}
                    await socket.send(json.dumps({"type": "Error", **error}))
                    await self._fail(connection, "stall")
                if len(audio) - final > (0 if closing else self.least_seconds * rate):
                    text = self._transcript(bytes(audio[final:]), connection.query)
                    marked = not (fault or closing)
                    result(text, self.transcript_delay, is_final=True, from_finalize=marked)
                    final = shown = len(audio)
                if closing:
                    await asyncio.gather(*sending)
                    await socket.send(json.dumps({"type": "Metadata", "duration": final / rate}))
                    return None
            elif message["type"] != "KeepAlive":
                raise _Violation(1008, "DATA-0000")

    def _interim(self, audio):
        if self.preview:
            return self.preview(audio)
        return self.transcripts[0].partition(" ")[0] if self.transcripts and any(audio) else ""

    def _transcript(self, audio, query):
        if not any(audio):
            return ""
        self.heard.append(audio)
        if self.recognise:
            return self.recognise(audio)
        text = self.transcripts.popleft() if self.transcripts else ""
        if query.get("numerals") == ["true"]:
            return text
        return re.sub(r"\d+", lambda run: " ".join(DIGITS[int(digit)] for digit in run[0]), text)

    async def _speak(self, connection):
        socket, expires = connection.socket, time.monotonic() + 60 * self.minute
        text, flushes, sent, tasks = "", [], [], []
        await socket.send(json.dumps({"type": "Metadata", "request_id": "r", "model_name": "aura"}))
        try:
            while True:
                message = await self._receive(connection, expires - time.monotonic(), "NET-0003")
                kind = message["type"] if isinstance(message, dict) else None
                now = time.monotonic()
                if kind == "Speak" and isinstance(message.get("text"), str) and message["text"]:
                    text += message["text"]
                    sent.append((now, len(message["text"])))
                    if len(message["text"]) > 2000:
                        raise _Violation(1009, "BIG-0001")
                    if sum(chars for at, chars in sent if at > now - self.minute) > 2400:
                        raise _Violation(1008, "DATA-0001")
                    if self.eager and text.rstrip().endswith((".", "?", "!")):
                        audio = self._send_audio(connection, text, None, tasks[-1:])
                        tasks.append(asyncio.create_task(audio))
                        text = ""
                elif kind == "Flush" and sum(at > now - self.minute for at in flushes) >= 20:
                    self.violations.append("EXCESSIVE_FLUSH")
                    warning = {"code": "EXCESSIVE_FLUSH", "description": "Too many flushes."}
                    await socket.send(json.dumps({"type": "Warning", **warning}))
                elif kind == "Flush":
                    self.spoken.append(text)
                    audio = self._send_audio(connection, text, len(flushes), tasks[-1:])
                    tasks.append(asyncio.create_task(audio))
                    flushes.append(now)
                    text = ""
                elif kind == "Clear":
                    await _cancel(tasks)
                    text = ""
                    await socket.send(json.dumps({"type": "Cleared", "sequence_id": len(flushes)}))
                elif kind == "Close":
                    return
                else:
                    raise _Violation(1008, "DATA-0000")
        finally:
            await _cancel(tasks)

    async def _send_audio(self, connection, text, number, earlier):
        await asyncio.gather(*earlier, asyncio.sleep(self.audio_delay))
        fault = self.speak_faults.popleft() if self.speak_faults else None
        samples = connection.bytes_a_second // 20
        tone = [int(6000 * math.sin(2 * math.pi * 22 * n / samples)) for n in range(samples)]
        tenths = math.ceil(10 * len(text.strip()) / self.chars_a_second)
        with suppress(ConnectionClosed):
            if fault == "warn":
                warning = {"type": "Warning", "code": "TEXT-0001", "description": "Secret"}
                await connection.socket.send(json.dumps(warning))
            if self.voice:
                tenths = 0
                await connection.socket.send(self.voice(text))
            for _ in range(tenths // 2 if fault else tenths):
                await connection.socket.send(struct.pack(f"<{samples}h", *tone))
                await asyncio.sleep(self.audio_gap)
            if fault == "drop":
                connection.socket.transport.close()
            elif fault == "stall":
                connection.stalled = True
            elif number is not None:
                await connection.socket.send(json.dumps({"type": "Flushed", "sequence_id": number}))


class _Violation(Exception):
    """The close code and reason with which the real service would answer."""


async def _cancel(tasks):
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    tasks.clear()


def _query_problem(path, query):
    model, keyterms = query.get("model", [""])[0], query.get("keyterm", [])
    if path not in ("/v1/listen", "/v1/speak"):
        return "No such path"
    if not model.startswith("aura-" if path == "/v1/speak" else ("nova-", "enhanced", "base")):
        return "No such model"
    if query.get("encoding") != ["linear16"] or query.get("sample_rate", [""])[0] not in RATES:
        return "Raw audio needs an encoding and a sample rate"
    language = query.get("language", ["en"])[0]
    numerals = {language, language.partition("-")[0]} & set(NUMERALS.split())
    if query.get("numerals") == ["true"] and not numerals:
        return "No numerals in this language"
    if keyterms and not model.startswith("nova-3"):
        return "Keyterms need Nova-3"
    if sum(math.ceil(len(term.encode()) / 3) for term in keyterms) > 500:
        return "Keyterm limit exceeded"
    return None


def _result(text, start, duration, *, is_final=False, from_finalize=False):
    model = {"name": "general", "version": "1", "arch": "nova-3"}
    return json.dumps(
        {
            "type": "Results",
            "channel_index": [0, 1],
            "start": start,
            "duration": duration,
            "is_final": is_final,
            "speech_final": False,
            "from_finalize": from_finalize,
            "channel": {"alternatives": [{"transcript": text, "confidence": 0.9, "words": []}]},
            "metadata": {"request_id": "r", "model_uuid": "u", "model_info": model},
        }
    )
