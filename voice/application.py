"""The engine's app with every way in for calls."""

import socket
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

from voice.conversation.shared import Shared

if TYPE_CHECKING:
    from fastapi import FastAPI

    from voice.call.switchboard import Switchboard
    from voice.speech.services import Speech


@asynccontextmanager
async def application(
    shared: Shared,
    speech: "Speech",
    say: Callable[[str], None],
    *,
    user: str = "default",
    wyoming: socket.socket | None = None,
) -> AsyncIterator[tuple["FastAPI", "Switchboard"]]:
    """The caller serves the app, and closes the switchboard before it stops."""
    # Only now, since Pipecat's logging has to be set up before it is imported.
    from context_engine.http.app import create_app
    from voice import web
    from voice.call.protocol import MAX_MESSAGE_BYTES
    from voice.call.switchboard import Switchboard
    from voice.clients.openai.routes import openai_routes
    from voice.clients.rtvi.routes import CallRoutes
    from voice.web import system

    switchboard = Switchboard(shared, speech)
    app = create_app(shared.engine, user)
    app.include_router(CallRoutes(switchboard, shared.settings).router)
    app.include_router(system.router(shared, speech))
    app.state.metrics.registry.register(shared.metrics.registry)
    app.state.socket_options = {"ws_max_size": MAX_MESSAGE_BYTES, "ws_per_message_deflate": False}
    web.mount(app)
    async with AsyncExitStack() as stack:
        openai = openai_routes(switchboard, shared, speech)
        app.include_router(await stack.enter_async_context(openai))
        if wyoming:
            from voice.clients.wyoming.server import serving

            await stack.enter_async_context(serving(shared, speech, wyoming, say))
        yield app, switchboard
