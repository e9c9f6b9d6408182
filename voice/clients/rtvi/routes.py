"""The routes that carry calls: `/ws` and WebRTC."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Body, HTTPException, Request, WebSocket, WebSocketDisconnect
from pipecat.frames.frames import OutputTransportMessageFrame
from pipecat.transports.base_transport import TransportParams
from pipecat.transports.websocket.fastapi import FastAPIWebsocketParams, FastAPIWebsocketTransport
from pydantic import ValidationError
from starlette.types import Message

from context_engine.errors import AnnieError, SettingError
from context_engine.http import links
from context_engine.http.dependencies import AppEngine, Caller
from voice.call.protocol import Serializer
from voice.call.switchboard import CallOptions, Switchboard
from voice.settings import Settings

log = logging.getLogger(__name__)

HANG_UP_CODES = (1000, 1001, 1005)  # any other close is a link that dropped
AUDIO: dict[str, Any] = {"audio_in_enabled": True, "audio_out_enabled": True}
#: WebRTC asks its peer about every 5 seconds, and gives up after this many silences in a row.
CONSENT_FAILURES = 4
Json = Annotated[dict[str, Any], Body()]


class CallRoutes:
    """Hands each connection to the switchboard."""

    def __init__(self, switchboard: Switchboard, settings: Settings) -> None:
        self._switchboard, self._settings = switchboard, settings
        # A handler for each user, so that another's `pc_id` finds nothing.
        self._peers: dict[str, Any] = {}
        self._calls: set[asyncio.Task[None]] = set()
        self.router = APIRouter(tags=["calls"])
        self.router.add_api_websocket_route("/ws", self.socket)
        self.router.add_api_route("/api/offer", self.offer, methods=["POST"])
        self.router.add_api_route("/api/offer", self.candidates, methods=["PATCH"])
        self.router.add_api_route("/api/calls", self.calls)

    async def calls(self, user: Caller, listening: bool = False) -> list[str]:
        """The ids of your sessions that have a client now. `listening` leaves out typed chats."""
        return await self._switchboard.connected(user, listening=listening)

    async def socket(self, websocket: WebSocket, engine: AppEngine, user: Caller) -> None:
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
        # The link has limits of its own, and this one costs a task for each frame.
        params = params.model_copy(update={"audio_out_write_timeout_secs": None})
        try:
            await self._switchboard.connect(
                FastAPIWebsocketTransport(websocket, params),
                _options(user, websocket.query_params),
                dropped=lambda: dropped and engine.people.holds(websocket.state.grant),
            )
        except AnnieError as error:
            refusal = {"label": "rtvi-ai", "type": "error", "data": _fatal(error)}
            frame = await serializer.serialize(OutputTransportMessageFrame(refusal))
            assert isinstance(frame, bytes)
            with suppress(WebSocketDisconnect):
                await websocket.send_bytes(frame)
                await websocket.close(1008)

    async def offer(
        self, request: Request, engine: AppEngine, user: Caller, body: Json
    ) -> dict[str, str]:
        """Start a call over WebRTC: send `sdp` and `type`, with any options in `requestData`."""
        from aioice import ice
        from pipecat.transports.smallwebrtc.connection import SmallWebRTCConnection
        from pipecat.transports.smallwebrtc.request_handler import (
            SmallWebRTCRequest,
            SmallWebRTCRequestHandler,
        )
        from pipecat.transports.smallwebrtc.transport import SmallWebRTCTransport

        ice.CONSENT_FAILURES = CONSENT_FAILURES
        asked = body.get("requestData") or body.get("request_data") or {}
        sdp = body.get("sdp")
        if not (isinstance(asked, dict) and isinstance(sdp, str) and "m=audio" in sdp):
            raise SettingError("Send a WebRTC offer that has an audio track.")
        options = _options(user, {**request.query_params, **asked})
        if user not in self._peers:
            self._peers[user] = SmallWebRTCRequestHandler(ice_servers=ice_servers(self._settings))
        if not (options.resume or body.get("pc_id")):
            self._switchboard.check_room(user)

        async def call(peer: SmallWebRTCConnection) -> None:
            failed: list[bool] = []
            peer.add_event_handler("failed", lambda _: failed.append(True))
            transport = SmallWebRTCTransport(peer, TransportParams(**AUDIO))
            unanswered = asyncio.create_task(give_up(peer))
            try:
                # The call outlives the request, and with it the guard's watch.
                async with engine.people.watching(request.state.grant, peer.disconnect):
                    await self._switchboard.connect(transport, options, lambda: bool(failed))
            except AnnieError as error:
                log.warning("A WebRTC call was refused: %s", error)
            finally:
                unanswered.cancel()
                await peer.disconnect()

        async def give_up(peer: SmallWebRTCConnection) -> None:
            await asyncio.sleep(links.DEAD_SECONDS)
            if peer.pc.connectionState in ("new", "connecting"):
                await peer.disconnect()

        async def start(peer: SmallWebRTCConnection) -> None:
            self._calls.add(task := asyncio.create_task(call(peer)))
            task.add_done_callback(self._calls.discard)

        offer = SmallWebRTCRequest(
            body["sdp"], body.get("type", "offer"), body.get("pc_id"), body.get("restart_pc")
        )
        try:
            return dict(await self._peers[user].handle_web_request(offer, start))
        except (ValueError, TypeError, AssertionError, IndexError, AttributeError) as error:
            raise SettingError(f"The WebRTC offer cannot be read: {error}") from None

    async def candidates(self, user: Caller, body: Json) -> dict[str, str]:
        """Add ICE `candidates` to the WebRTC call `pc_id`."""
        from pipecat.transports.smallwebrtc.request_handler import (
            IceCandidate,
            SmallWebRTCPatchRequest,
        )

        if user not in self._peers:
            raise HTTPException(404, "Peer connection not found")
        try:
            candidates = [IceCandidate(**candidate) for candidate in body["candidates"]]
            await self._peers[user].handle_patch_request(
                SmallWebRTCPatchRequest(body["pc_id"], candidates)
            )
        except (KeyError, ValueError, TypeError, AssertionError) as error:
            raise SettingError(f"The ICE candidates cannot be read: {error!r}") from None
        return {"status": "success"}


def ice_servers(settings: Settings) -> list[Any]:
    """The STUN and TURN servers that Annie's end of a WebRTC call uses."""
    from aiortc import RTCIceServer

    servers = [RTCIceServer(settings.stun_url)] if settings.stun_url else []
    if settings.turn_url and settings.turn_password:
        password = settings.turn_password.get_secret_value()
        servers.append(RTCIceServer(settings.turn_url, settings.turn_username, password))
    return servers


def _options(user: str, asked: Mapping[str, Any]) -> CallOptions:
    if asked.get("user", user) != user:
        raise SettingError("Only `annie talk` can choose the user of a call.")
    try:
        return CallOptions.model_validate({"user": user, **asked})
    except ValidationError as error:
        problem = error.errors()[0]
        raise SettingError(f"{problem['loc'][0]}: {problem['msg']}") from None


def _fatal(error: AnnieError) -> dict[str, Any]:
    return {"error": str(error), "fatal": True}
