"""What the model fakes share: a loopback HTTP server, scripted replies and recorded requests."""

import json
import math
import re
import select
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

from context_engine.models.client import PROBE

CHARS_PER_TOKEN = 4


def tokens(text):
    return math.ceil(len(text) / CHARS_PER_TOKEN)


def text_of(content):
    """The text in a message's content, whether a string or a list of blocks."""
    if isinstance(content, list):
        return "\n".join(block["text"] for block in content if block.get("type") == "text")
    return content or ""


def smallest(schema, root=None):
    """A small value that fits a JSON schema."""
    root = root or schema
    if "$ref" in schema:
        return smallest(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "anyOf" in schema:
        return smallest(schema["anyOf"][0], root)
    if "enum" in schema:
        return schema["enum"][0]
    if schema.get("type", "object") == "object":
        required = schema.get("required", [])
        return {name: smallest(schema["properties"][name], root) for name in required}
    values = {"array": [], "string": "Noted.", "integer": 0, "number": 0, "boolean": False}
    return values.get(str(schema["type"]))


@dataclass
class Reply:
    """What the model does with one request. `Reply()` is an empty reply."""

    text: str | list[str] = ""  # a string streams word by word, a list chunk by chunk
    tools: list[tuple[str, dict]] = field(default_factory=list)  # parallel (name, input) calls
    thinking: str = ""  # sent only if the request has thinking on
    delay: float = 0  # seconds before the first byte
    gap: float = 0  # seconds between chunks
    hold: threading.Event | None = None  # nothing is sent until it is set
    status: int = 200  # any other is an HTTP error, with `text` as its message
    retry_after: float | None = None
    fault: str | None = None  # after the text: "error", "stall", "break" or "no_end"
    error_status: int = 529  # of the "error" fault, where the service tells kinds apart
    stop: str | None = None  # a stop reason, such as "refusal" or "max_tokens"

    def __post_init__(self):
        assert self.fault in (None, "error", "stall", "break", "no_end"), self.fault

    @property
    def chunks(self):
        return re.findall(r"\s*\S+|\s+", self.text) if isinstance(self.text, str) else self.text


class Script:
    """A queue of replies, then `default`. Each is a Reply, a text, or a function of the request."""

    def __init__(self, default):
        self.default = default
        self.queue = deque()

    def add(self, *replies):
        self.queue.extend(replies)

    def next(self, request):
        try:
            reply = self.queue.popleft()
        except IndexError:
            reply = self.default
        reply = reply(request) if callable(reply) else reply
        return reply if isinstance(reply, Reply) else Reply(reply or "")


@dataclass
class Request:
    method: str
    path: str
    headers: dict  # names in lower case
    body: dict = field(repr=False)
    kind: str = "other"  # "turn" (streamed), "job" (not streamed), "summary", "probe"
    seen: list = field(default_factory=list, repr=False)  # the messages left for the model
    dropped: list = field(default_factory=list, repr=False)  # those compacted or cut away
    sent_tokens: int = 0  # the prompt as sent
    tokens: int = 0  # the prompt as the model read it
    usage: dict = field(default_factory=dict)
    edits: list = field(default_factory=list)
    instructions: str | None = None  # what the summariser was told
    error: str | None = None  # why it was rejected
    abandoned: bool = False  # the client left before the reply ended

    @property
    def messages(self):
        return self.body.get("messages") or []

    @property
    def system(self):
        inline = [m.get("content", "") for m in self.messages if m["role"] == "system"]
        return text_of(self.body.get("system")) or "\n".join(inline)

    @property
    def last_text(self):
        return text_of(self.messages[-1].get("content")) if self.messages else ""

    @property
    def prompt(self):
        """All that the model read, as one string to search."""
        return self.system + "\n" + json.dumps(self.seen, ensure_ascii=False)


class RejectedError(Exception):
    """A request that the real service would refuse."""

    def __init__(self, message, status=400, code=None):
        super().__init__(message)
        self.status, self.code = status, code


def require(condition, message, status=400, code=None):
    if not condition:
        raise RejectedError(message, status, code)


class Exchange(BaseHTTPRequestHandler):
    """One connection, with the ways in which a fake can answer on it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.fake.connections.add(self.connection)
        with suppress(ConnectionError):
            super().handle()
        self.server.fake.connections.discard(self.connection)

    def dispatch(self):
        fake = self.server.fake
        self.data = self.read_body()
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, unquote(urlsplit(self.path).path), headers, {})
        with suppress(ValueError):
            request.body = json.loads(self.data)
        try:
            fake.serve(request, self)
        except RejectedError as error:
            request.error = str(error)
            fake.rejected.append(request)
            self.send_json(fake.error_body(error.status, str(error), error.code), error.status)
        except ConnectionError:
            request.abandoned = self.close_connection = True

    do_GET = do_HEAD = do_POST = do_DELETE = dispatch

    def read_body(self):
        if self.headers.get("transfer-encoding") != "chunked":
            return self.read(int(self.headers.get("content-length", 0)))
        parts = []
        while size := int(self.read(1) + self.rfile.readline(), 16):
            parts.append(self.read(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(parts)

    def read(self, size):
        """A client that leaves in mid-request, as at a barge-in, has asked nothing."""
        if len(data := self.rfile.read(size)) < size:
            raise ConnectionResetError
        return data

    def log_message(self, *_):
        pass

    def send_json(self, value, status=200, retry_after=None):
        data = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        if retry_after is not None:
            self.send_header("retry-after", str(retry_after))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def start_stream(self, content_type):
        self.send_response(200)
        self.send_header("content-type", content_type)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()

    def write(self, text):
        data = text.encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def end_stream(self):
        self.write("")

    def pause(self, seconds=0, hold=None):
        """Wait, but only for as long as the client does."""
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0 or (hold and not hold.is_set()):
            wait = min(left, 0.01) if left > 0 else 0.01
            if select.select([self.connection], [], [], wait)[0]:
                raise ConnectionResetError

    def begin(self, reply):
        """Wait as scripted. False if the reply was an HTTP error, which has now been sent."""
        self.pause(reply.delay, reply.hold)
        if reply.status != 200:
            body = self.server.fake.error_body(reply.status, reply.text or "Scripted failure")
            self.send_json(body, reply.status, reply.retry_after)
        return reply.status == 200

    def fail(self, fault, error_frame=None):
        """End a reply badly. Without `error_frame` it is one that was not streaming."""
        if fault == "stall":
            self.pause(math.inf)
        elif fault == "break" or error_frame is None:
            self.close_connection = True
        else:
            if fault == "error":
                self.write(error_frame)
            self.end_stream()


class Fake:
    """A server on its own thread and a free port, for use in a `with` block."""

    def __init__(self, *, record=True):
        self.record = record
        self.requests = []  # accepted requests for a reply from the model
        self.rejected = []  # kept even when `record` is off
        self.others = []  # accepted requests to every other route
        self.probes = []  # accepted requests by which Annie tries the model out
        self.on_request = None  # called with each of `requests`, recorded or not
        self.turns = Script("I heard you.")
        self.jobs = Script(self.default_job)
        self.probing = Script("OK")
        self.connections = set()
        self.port = 0
        self._server = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def streamed(self):
        """The requests that were turns of a call."""
        return [request for request in self.requests if request.kind == "turn"]

    def say(self, *replies):
        """Queue replies for the next turns."""
        self.turns.add(*replies)

    def reply_to(self, request, streamed):
        """Sort a request for a reply, and answer it from the script for its kind."""
        if request.last_text.startswith(PROBE):
            request.kind = "probe"
            return self.probing.next(request)
        request.kind = "turn" if streamed else "job"
        return (self.turns if streamed else self.jobs).next(request)

    def accept(self, request):
        apart = {"other": self.others, "probe": self.probes}
        if self.record:
            apart.get(request.kind, self.requests).append(request)
        if self.on_request and request.kind not in apart:
            self.on_request(request)

    def start(self):
        """Listen; after `stop`, on the same port."""
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Exchange)
        self._server.socket.listen(256)
        self._server.fake = self
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self):
        """Die, dropping every open connection."""
        if server := self._server:
            self._server = None
            server.shutdown()
            server.server_close()
            for connection in list(self.connections):
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
