"""The server: calls, the page and the API on one port."""

import json
import os
import secrets
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from context_engine import locks
from voice.settings import Settings


@dataclass(frozen=True)
class Reach:
    """Where a server listens, and the token that lets `annie talk` act as any user."""

    url: str
    token: str


@asynccontextmanager
async def running(
    settings: Settings,
    listener: socket.socket,
    say: Callable[[str], None],
    *,
    user: str = "default",
    hearing: bool = True,
) -> AsyncIterator[Reach]:
    """Serve until the block ends, then close the calls and stop what was started."""
    from voice.services import open_services

    async with open_services(settings, say, hearing=hearing) as services:
        from context_engine.api import create_app, serving
        from voice import web
        from voice.protocol import MAX_MESSAGE_BYTES
        from voice.routes import CallRoutes
        from voice.switchboard import Switchboard

        switchboard, token = Switchboard(services), secrets.token_hex(16)
        app = create_app(services.engine, user)
        app.include_router(CallRoutes(switchboard, token, settings.stun_url).router)
        web.mount(app)
        options = {"ws_max_size": MAX_MESSAGE_BYTES, "ws_per_message_deflate": False}
        async with serving(app, listener, **options) as url:
            try:
                yield Reach(url, token)
            finally:
                await switchboard.close()


@contextmanager
def published(home: Path, reach: Reach) -> Iterator[None]:
    """Let `annie talk` find this server, unless the home has one already."""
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
