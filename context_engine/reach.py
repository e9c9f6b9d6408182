"""How a command finds the home's running server."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from transcripts import locks


@dataclass(frozen=True)
class Reach:
    """Where a server listens, and the token that lets `annie talk` act as any user at `local`."""

    url: str
    token: str
    local: str


@contextmanager
def published(home: Path, reach: Reach) -> Iterator[None]:
    """Let commands find this server, unless the home has one already."""
    with ExitStack() as stack:
        with suppress(BlockingIOError):
            descriptor = stack.enter_context(locks.exclusive(home / "server.json", wait=False))
            os.ftruncate(descriptor, 0)
            os.write(descriptor, json.dumps(asdict(reach)).encode())
            stack.callback(os.ftruncate, descriptor, 0)
        yield


def find(home: Path) -> Reach | None:
    """The home's running server. Its lock, not the file, says whether it lives."""
    with suppress(OSError, ValueError):
        if locks.is_held(home / "server.json"):
            return Reach(**json.loads((home / "server.json").read_text()))
    return None
