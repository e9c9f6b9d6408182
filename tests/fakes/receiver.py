"""A server on this machine that takes notifications, as Apprise's json:// and ntfy:// post them."""

import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Posted(NamedTuple):
    at: float
    path: str
    headers: dict
    body: str


class Receiver(ThreadingHTTPServer):
    """`with Receiver() as receiver`. It answers with `status`, and only while `awake` is set."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.got, self.status, self.awake = [], 200, threading.Event()
        self.awake.set()
        self.host = f"127.0.0.1:{self.server_port}"
        self.address = f"json://{self.host}/hook"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.awake.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A sender may be killed, or give up, before it has its answer."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        size = int(self.headers["Content-Length"])
        if len(body := self.rfile.read(size)) == size:
            self.server.got.append(
                Posted(time.time(), self.path, dict(self.headers), body.decode())
            )
        self.server.awake.wait()
        self.send_response(self.server.status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass
