import asyncio
from contextlib import AsyncExitStack

import httpx
import pytest
from fastapi import WebSocket
from fastapi.responses import StreamingResponse

from context_engine.http.app import create_app
from context_engine.http.listening import listen, serving
from tests.fixtures.skills import Scripted


class Blabbing(Scripted):
    """A model that says all that it has been told."""

    def chat(self, context, system, tools, report):
        return Blabbing().told(context, system)

    def told(self, context, system):
        self.context, self.system = context, system
        return self

    async def reply(self, turn, ahead=()):
        yield " ".join(
            [*(str(entry.get("content")) for entry in self.context.entries), self.system]
        )


def openai_routes(engine):
    """`/v1`, with no hearing and no voice."""
    from voice.call.switchboard import Switchboard
    from voice.clients.openai import routes
    from voice.conversation.shared import Shared
    from voice.settings import Settings
    from voice.speech.services import Speech

    shared = Shared(settings := Settings.load(), engine, Blabbing())
    speech = Speech(settings)
    return routes.openai_routes(Switchboard(shared, speech), shared, speech)


@pytest.fixture
async def site():
    """`await site(engine)`: a client of the engine's server. `client.app` is what is served.

    The server has a socket and an endless stream too, added as any later route would be.
    """
    async with AsyncExitStack() as stack:

        async def site(engine, host="127.0.0.1"):
            app = create_app(engine)
            app.include_router(await stack.enter_async_context(openai_routes(engine)))

            @app.websocket("/socket")
            async def socket(socket: WebSocket):
                await socket.accept()
                await socket.send_text(socket.state.grant.user)
                await socket.receive()

            @app.get("/stream", include_in_schema=False)
            async def stream():
                async def endless():
                    yield b"."
                    await asyncio.Event().wait()

                return StreamingResponse(endless())

            listener = stack.enter_context(listen(host, 0))
            await stack.enter_async_context(serving(app, listener))
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            client = httpx.AsyncClient(base_url=url, trust_env=False, timeout=120)
            client.app = app
            return await stack.enter_async_context(client)

        site.close = stack.aclose
        yield site


@pytest.fixture
async def client(engine, site):
    yield await site(engine)
    await site.close()


@pytest.fixture(autouse=True)
def _no_language_model(configure):
    configure(ANNIE_DISTILL="off")
