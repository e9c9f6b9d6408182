"""A relay in front of a real Ollama, which shows what it was asked and how much it read."""

import json
import threading
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def relay(ollama_url):
    """Yield the relay's address, and the chat requests so far, each with its `tokens_read`."""
    seen = []

    class Relay(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0))) or None
            seen.extend(chats := [json.loads(body)] if self.path == "/api/chat" else [])
            with urllib.request.urlopen(ollama_url + self.path, body) as response:
                self.send_response(200)
                self.end_headers()
                with suppress(ConnectionError):  # Annie cancelled it
                    for line in response:
                        for chat in chats:
                            chat["tokens_read"] = json.loads(line).get("prompt_eval_count")
                        self.wfile.write(line)

        do_GET = do_POST = relay

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()
