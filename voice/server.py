"""The server: calls, the page and the API on one port."""

import json
import os
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from context_engine import locks
from context_engine.engine import Engine
from voice.settings import Settings


@dataclass(frozen=True)
class Reach:
    """Where a server listens, and the token that lets `annie talk` act as any user at `local`."""

    url: str
    token: str
    local: str


@asynccontextmanager
async def running(
    settings: Settings,
    listener: socket.socket,
    say: Callable[[str], None],
    *,
    user: str = "default",
    hearing: bool = True,
    drain: bool = False,
) -> AsyncIterator[Reach]:
    """Serve until the block ends, then close the calls and stop what was started.

    With `drain`, calls first get ANNIE_DRAIN_SECONDS to end, unless the block was cancelled.
    """
    from context_engine import listening
    from voice.services import open_services

    # Both are refused before the slow start.
    tls = listening.tls_options(settings)
    if exposed := listening.is_exposed(listener):
        async with Engine.open(settings) as engine:
            await listening.check_exposure(engine, listener)

    async with open_services(settings, say, hearing=hearing) as services:
        from context_engine.api import create_app
        from voice import web
        from voice.protocol import MAX_MESSAGE_BYTES
        from voice.routes import CallRoutes
        from voice.switchboard import Switchboard

        switchboard = Switchboard(services)
        app = create_app(services.engine, user)
        app.include_router(CallRoutes(switchboard, settings).router)
        app.state.metrics.registry.register(services.metrics.registry)
        web.mount(app)
        options = {"ws_max_size": MAX_MESSAGE_BYTES, "ws_per_message_deflate": False}
        async with AsyncExitStack() as stack:
            url = local = await stack.enter_async_context(
                listening.serving(app, listener, **options)
            )
            if tls or exposed:  # `annie talk` needs loopback, for which no certificate is made out
                inner = stack.enter_context(listening.listen("127.0.0.1", 0))
                local = await stack.enter_async_context(listening.on_port(app, inner, **options))
            if exposed and not tls:
                say("No TLS: tokens and speech cross the network unencrypted. See docs/people.md.")
            try:
                yield Reach(url, app.state.credential, local)
                if drain:
                    app.state.draining = True
                    await switchboard.drain(settings.drain_seconds)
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
