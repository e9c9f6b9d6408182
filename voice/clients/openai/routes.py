"""The routes under `/v1`."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Annotated, Any

from fastapi import APIRouter, Header, Query, Response, WebSocket

from context_engine.errors import AnnieError, LimitError
from context_engine.http.dependencies import Caller
from voice.call.switchboard import Switchboard
from voice.clients.openai import asides
from voice.clients.openai.audio import AudioRoutes
from voice.clients.openai.chat import Reply
from voice.clients.openai.chats import Chats
from voice.clients.openai.completions import Completion
from voice.clients.openai.history import History
from voice.clients.openai.realtime.link import EventError, Link
from voice.clients.openai.realtime.session import Session
from voice.clients.openai.shapes import MODEL, ChatRequest, Options
from voice.clients.openai.streaming import EVENTS, JSON, Made, posting
from voice.conversation.shared import Shared
from voice.speech.services import Speech
from voice.turn import Turn


@asynccontextmanager
async def openai_routes(
    switchboard: Switchboard, shared: Shared, speech: Speech
) -> AsyncIterator[APIRouter]:
    """The routes. When the block ends, so does every conversation that they opened."""
    routes = _Routes(switchboard, shared, speech)
    sweeping = asyncio.create_task(routes.chats.sweep())
    try:
        yield routes.router
    finally:
        sweeping.cancel()
        await asyncio.wait([sweeping])
        await routes.chats.close()


class _Routes:
    def __init__(self, switchboard: Switchboard, shared: Shared, speech: Speech) -> None:
        self._switchboard, self._shared, self._speech = switchboard, shared, speech
        self.chats = Chats(shared)
        self.router = router = APIRouter(prefix="/v1", tags=["openai"])
        router.add_api_route("/models", self.models)
        router.add_api_route("/models/{model:path}", self.model)
        router.add_api_route("/chat/completions", self.complete, **posting(JSON, EVENTS))
        router.include_router(AudioRoutes(switchboard, shared, speech).router)
        router.add_api_websocket_route("/realtime", self.realtime)

    async def models(self) -> dict[str, Any]:
        """The one model, `annie`."""
        return {"object": "list", "data": [await self.model(MODEL)]}

    async def model(self, model: str) -> dict[str, Any]:
        """Any name stands for Annie."""
        return {"id": model, "object": "model", "created": 0, "owned_by": MODEL}

    async def complete(
        self,
        request: ChatRequest,
        user: Caller,
        options: Annotated[Options, Query()],
        x_chat_id: Annotated[str | None, Header(max_length=200)] = None,
        x_openwebui_chat_id: Annotated[str | None, Header(max_length=200)] = None,
    ) -> Response:
        """Take a turn. Send the whole history each time, as to OpenAI."""
        options.check()
        history = History(request, resent=bool(x_openwebui_chat_id))
        spent, shared = Turn(), self._shared

        async def reply() -> Reply:
            with self._switchboard.seat(user):
                if shared.budget.spent_out:
                    raise LimitError("ANNIE_DAILY_BUDGET is spent for today.")
                parts: Reply
                if asides.is_aside(request, history) or self.chats.is_about_one(user, history):
                    parts = asides.answer(shared, user, *asides.prompt(request, history), spent)
                else:
                    id, group = x_chat_id or x_openwebui_chat_id, request.user
                    parts = self.chats.answer(user, history, options, spent, id=id, group=group)
                async with aclosing(parts):
                    async for part in parts:
                        yield part

        completion = Completion(request, reply(), spent)
        if request.stream:
            return Made(completion.streamed(), EVENTS)
        return Made(completion.whole(), JSON)

    async def realtime(
        self, socket: WebSocket, user: Caller, options: Annotated[Options, Query()]
    ) -> None:
        shared, link = self._shared, Link(socket)
        await socket.accept("realtime" if "realtime" in socket.scope["subprotocols"] else None)
        try:
            options.check()
            with self._switchboard.seat(user):
                asker = await shared.engine.asker(
                    user, scope=options.scope, timezone=options.timezone
                )
                incognito = options.incognito or shared.budget.spent_out
                await Session(link, shared, self._speech, asker, incognito=incognito).run()
        except AnnieError as error:
            await link.refuse(EventError.of(error))
            await link.close(1008)
