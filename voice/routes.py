"""The routes that carry calls: `/ws` and WebRTC."""

import asyncio
import logging
import secrets
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Body, HTTPException, Request, WebSocket, WebSocketDisconnect
from pipecat.frames.frames import OutputTransportMessageFrame
from pipecat.transports.base_transport import TransportParams
from pipecat.transports.websocket.fastapi import FastAPIWebsocketParams, FastAPIWebsocketTransport
from pydantic import ValidationError
from starlette.requests import HTTPConnection
from starlette.types import Message

from context_engine.api import Caller
from context_engine.errors import AnnieError, SettingError
from voice.protocol import Serializer
from voice.session import CallOptions
from voice.switchboard import Switchboard

log = logging.getLogger(__name__)

HANG_UP_CODES = (1000, 1001, 1005)  # any other close is a link that dropped
AUDIO: dict[str, Any] = {"audio_in_enabled": True, "audio_out_enabled": True}


class CallRoutes:
    """Hands each connection to the switchboard. Whoever holds `token` may choose the user."""

    def __init__(self, switchboard: Switchboard, token: str, stun_url: str | None) -> None:
        self._switchboard, self._token, self._stun_url = switchboard, token, stun_url
        self._peers: Any = None
        self._calls: set[asyncio.Task[None]] = set()
        self.router = APIRouter(tags=["calls"])
        self.router.add_api_websocket_route("/ws", self.socket)
        self.router.add_api_route("/api/offer", self.offer, methods=["POST"])
        self.router.add_api_route("/api/offer", self.candidates, methods=["PATCH"])
        self.router.add_api_route("/api/calls", self.calls)

    async def calls(self, user: Caller) -> list[str]:
        """The ids of your sessions that have a client now."""
        return self._switchboard.connected(user)

    async def socket(self, websocket: WebSocket, user: Caller) -> None:
        dropped = False

        async def receive() -> Message:
            nonlocal dropped
            message = await listen()
            # Uvicorn reports a lost link as 1005 too, but only a close frame brings a reason.
            if message["type"] == "websocket.disconnect":
                dropped = "reason" not in message or message["code"] not in HANG_UP_CODES
            return message

        await websocket.accept()
        listen, websocket.receive = websocket.receive, receive  # type: ignore[method-assign]
        serializer = Serializer()
        params = FastAPIWebsocketParams(**AUDIO, serializer=serializer, allowed_origins=[])
        try:
            await self._switchboard.connect(
                FastAPIWebsocketTransport(websocket, params),
                self._options(websocket, user, websocket.query_params),
                dropped=lambda: dropped,
            )
        except AnnieError as error:
            refusal = {"label": "rtvi-ai", "type": "error", "data": _fatal(error)}
            frame = await serializer.serialize(OutputTransportMessageFrame(refusal))
            assert isinstance(frame, bytes)
            with suppress(WebSocketDisconnect):
                await websocket.send_bytes(frame)
                await websocket.close(1008)

    async def offer(
        self, request: Request, user: Caller, body: Annotated[dict[str, Any], Body()]
    ) -> dict[str, str]:
        """Start a call over WebRTC: send `sdp` and `type`, with any options in `requestData`."""
        from pipecat.transports.smallwebrtc.connection import IceServer, SmallWebRTCConnection
        from pipecat.transports.smallwebrtc.request_handler import (
            SmallWebRTCRequest,
            SmallWebRTCRequestHandler,
        )
        from pipecat.transports.smallwebrtc.transport import SmallWebRTCTransport

        asked = body.get("requestData") or body.get("request_data") or {}
        if not isinstance(asked, dict) or "m=audio" not in str(body.get("sdp")):
            raise SettingError("Send a WebRTC offer that has an audio track.")
        options = self._options(request, user, {**request.query_params, **asked})
        servers = [IceServer(urls=self._stun_url)] if self._stun_url else []
        self._peers = self._peers or SmallWebRTCRequestHandler(ice_servers=servers)

        async def call(peer: SmallWebRTCConnection) -> None:
            failed: list[bool] = []
            peer.add_event_handler("failed", lambda _: failed.append(True))
            transport = SmallWebRTCTransport(peer, TransportParams(**AUDIO))
            try:
                await self._switchboard.connect(transport, options, dropped=lambda: bool(failed))
            except AnnieError as error:
                log.warning("A WebRTC call was refused: %s", error)
            finally:
                await peer.disconnect()

        async def start(peer: SmallWebRTCConnection) -> None:
            self._calls.add(task := asyncio.create_task(call(peer)))
            task.add_done_callback(self._calls.discard)

        offer = SmallWebRTCRequest(
            body["sdp"], body.get("type", "offer"), body.get("pc_id"), body.get("restart_pc")
        )
        try:
            return dict(await self._peers.handle_web_request(offer, start))
        except (ValueError, TypeError, AssertionError, IndexError, AttributeError) as error:
            raise SettingError(f"The WebRTC offer cannot be read: {error}") from None

    async def candidates(self, body: Annotated[dict[str, Any], Body()]) -> dict[str, str]:
        """Add ICE `candidates` to the WebRTC call `pc_id`."""
        from pipecat.transports.smallwebrtc.request_handler import (
            IceCandidate,
            SmallWebRTCPatchRequest,
        )

        if not self._peers:
            raise HTTPException(404, "Peer connection not found")
        try:
            candidates = [IceCandidate(**candidate) for candidate in body["candidates"]]
            await self._peers.handle_patch_request(
                SmallWebRTCPatchRequest(body["pc_id"], candidates)
            )
        except (KeyError, ValueError, TypeError, AssertionError) as error:
            raise SettingError(f"The ICE candidates cannot be read: {error!r}") from None
        return {"status": "success"}

    def _options(
        self, connection: HTTPConnection, user: str, asked: Mapping[str, Any]
    ) -> CallOptions:
        given = connection.headers.get("authorization", "").encode()
        trusted = secrets.compare_digest(given, f"Bearer {self._token}".encode())
        if not trusted and asked.get("user", user) != user:
            raise SettingError("Only `annie talk` can choose the user of a call.")
        try:
            return CallOptions.model_validate({"user": user, **asked})
        except ValidationError as error:
            problem = error.errors()[0]
            raise SettingError(f"{problem['loc'][0]}: {problem['msg']}") from None


def _fatal(error: AnnieError) -> dict[str, Any]:
    return {"error": str(error), "fatal": True}
