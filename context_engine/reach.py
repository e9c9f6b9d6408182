"""How a command finds the home's running server."""

import json
import logging
import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from transcripts import locks

log = logging.getLogger(__name__)

RETRY_SECONDS = 0.25


@dataclass(frozen=True)
class Reach:
    """Where a server listens, and the token that lets `annie talk` act as any user at `local`."""

    url: str
    token: str
    local: str


@contextmanager
def published(home: Path, reach: Reach) -> Iterator[None]:
    """Let commands find this server. If the home has one already, this one is next in line."""
    stack, ended = ExitStack(), threading.Event()

    def publish() -> None:
        with ExitStack() as held:
            descriptor = held.enter_context(locks.exclusive(home / "server.json", wait=False))
            os.ftruncate(descriptor, 0)
            held.callback(os.ftruncate, descriptor, 0)
            with os.fdopen(descriptor, "ab", closefd=False) as file:
                file.write(json.dumps(asdict(reach)).encode())
            stack.push(held.pop_all())

    def keep_trying() -> None:
        while not ended.wait(RETRY_SECONDS):
            with suppress(OSError):
                return publish()
        return None

    with stack:
        waiting = None
        try:
            publish()
        except OSError as error:
            if not isinstance(error, BlockingIOError):
                log.warning("Commands cannot find this server yet: %s: %s.", home, error.strerror)
            (waiting := threading.Thread(target=keep_trying, daemon=True)).start()
        try:
            yield
        finally:
            ended.set()
            if waiting:
                waiting.join()


def find(home: Path) -> Reach | None:
    """The home's running server. Its lock, not the file, says whether it lives."""
    with suppress(OSError, ValueError):
        if locks.is_held(home / "server.json"):
            return Reach(**json.loads((home / "server.json").read_text()))
    return None
