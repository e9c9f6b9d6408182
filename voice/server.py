"""The server: calls, the page and the API on one port."""

import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager

from context_engine.engine import Engine
from context_engine.reach import Reach
from context_engine.reach import find as find
from context_engine.reach import published as published
from voice.settings import Settings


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
) -> AsyncIterator[Reach]:
    """Serve until the block ends, then close the calls and stop what was started.

    With `drain`, calls first get ANNIE_DRAIN_SECONDS to end, unless the block was cancelled.
    """
    from context_engine.http import listening
    from voice.services import open_services

    # Both are refused before the slow start.
    tls = listening.tls_options(settings)
    if exposed := listening.is_exposed(listener):
        async with Engine.open(settings) as engine:
            await listening.check_exposure(engine, listener)

    async with open_services(settings, say, hearing=hearing) as (shared, speech):
        from context_engine.http.app import create_app
        from voice import web
        from voice.call.protocol import MAX_MESSAGE_BYTES
        from voice.call.switchboard import Switchboard
        from voice.clients.openai.routes import openai_routes
        from voice.clients.rtvi.routes import CallRoutes
        from voice.web import system

        switchboard = Switchboard(shared, speech)
        app = create_app(shared.engine, user)
        app.include_router(CallRoutes(switchboard, settings).router)
        app.state.metrics.registry.register(shared.metrics.registry)
        app.include_router(system.router(shared, speech))
        web.mount(app)
        options = {"ws_max_size": MAX_MESSAGE_BYTES, "ws_per_message_deflate": False}
        async with AsyncExitStack() as stack:
            openai = openai_routes(switchboard, shared, speech)
            app.include_router(await stack.enter_async_context(openai))
            url = local = await stack.enter_async_context(
                listening.serving(app, listener, **options)
            )
            if tls or exposed:  # `annie talk` needs loopback, for which no certificate is made out
                inner = stack.enter_context(listening.listen("127.0.0.1", 0))
                local = await stack.enter_async_context(listening.on_port(app, inner, **options))
            if wyoming:
                from voice.clients.wyoming.server import serving

                await stack.enter_async_context(serving(shared, speech, wyoming, say))
            if exposed and not tls:
                say("No TLS: tokens and speech cross the network unencrypted. See docs/people.md.")
            try:
                yield Reach(url, app.state.credential, local)
                if drain:
                    app.state.draining = True
                    await switchboard.drain(settings.drain_seconds)
            finally:
                await switchboard.close()
