"""The server: calls, the page and the API on one port."""

import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

from context_engine.engine import Engine
from context_engine.reach import Reach
from context_engine.reach import find as find
from context_engine.reach import published as published
from voice.settings import Settings

if TYPE_CHECKING:
    from voice.call.switchboard import Switchboard
    from voice.workers.front import Workers


@asynccontextmanager
async def running(
    settings: Settings,
    listener: socket.socket,
    say: Callable[[str], None],
    *,
    user: str = "default",
    hearing: bool = True,
    drain: bool = False,
    wyoming: socket.socket | None = None,
    workers: int = 1,
) -> AsyncIterator[Reach]:
    """Serve until the block ends, then close the calls and stop what was started.

    With `drain`, calls first get ANNIE_DRAIN_SECONDS to end, unless the block was cancelled.
    """
    from context_engine.http import listening

    # Both are refused before the slow start.
    tls = listening.tls_options(settings)
    if exposed := listening.is_exposed(listener):
        async with Engine.open(settings) as engine:
            await listening.check_exposure(engine, listener)

    async with AsyncExitStack() as stack:
        calls: Switchboard | Workers
        if workers > 1:
            from voice.workers.front import with_workers

            front = with_workers(settings, workers, say, user, wyoming)
            app, calls = await stack.enter_async_context(front)
        else:
            from voice.application import application
            from voice.services import open_services

            services = open_services(settings, say, hearing=hearing)
            shared, speech = await stack.enter_async_context(services)
            whole = application(shared, speech, say, user=user, wyoming=wyoming)
            app, calls = await stack.enter_async_context(whole)
        options = app.state.socket_options
        url = local = await stack.enter_async_context(listening.serving(app, listener, **options))
        if tls or exposed:  # `annie talk` needs loopback, for which no certificate is made out
            inner = stack.enter_context(listening.listen("127.0.0.1", 0))
            local = await stack.enter_async_context(listening.on_port(app, inner, **options))
        if exposed and not tls:
            say("No TLS: tokens and speech cross the network unencrypted. See docs/people.md.")
        try:
            yield Reach(url, app.state.credential, local)
            if drain:
                app.state.draining = True
                await calls.drain(settings.drain_seconds)
        finally:
            await calls.close()
