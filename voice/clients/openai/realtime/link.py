"""The socket of a Realtime call, and the items of which its client has been told."""

import json
import secrets
from contextlib import suppress
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from context_engine.errors import AnnieError, LimitError, SettingError

#: Older items can no longer be retrieved or truncated.
KEPT_ITEMS = 500


class EventError(SettingError):
    """An event cannot be followed. The call goes on."""

    def __init__(self, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.code, self.param = code, param

    @staticmethod
    def of(error: AnnieError) -> "EventError":
        if isinstance(error, EventError):
            return error
        code = "rate_limit_exceeded" if isinstance(error, LimitError) else "invalid_value"
        return EventError(code, str(error))


def new_id(kind: str) -> str:
    return f"{kind}_{secrets.token_hex(10)}"


class Link:
    def __init__(self, socket: WebSocket) -> None:
        self.socket = socket
        self.items: dict[str, dict[str, Any]] = {}

    @property
    def last_item(self) -> str | None:
        return next(reversed(self.items), None)

    async def send(self, type: str, /, **fields: object) -> None:
        """A client that has gone is noticed by whoever reads from it."""
        with suppress(WebSocketDisconnect, RuntimeError):
            event = {"type": type, "event_id": new_id("event"), **fields}
            await self.socket.send_text(json.dumps(event))

    async def refuse(self, error: EventError, event_id: str | None = None) -> None:
        fields = {"code": error.code, "message": str(error), "param": error.param}
        await self.send(
            "error", error={"type": "invalid_request_error", "event_id": event_id, **fields}
        )

    async def add(self, item: dict[str, Any], *, done: bool = True) -> None:
        """Put an item at the end of the conversation."""
        item |= {"object": "realtime.item", "status": "completed" if done else "in_progress"}
        self.items.pop(item["id"], None)
        previous, self.items[item["id"]] = self.last_item, item
        if len(self.items) > KEPT_ITEMS:
            del self.items[next(iter(self.items))]
        await self.send("conversation.item.added", previous_item_id=previous, item=item)
        if done:
            await self.send("conversation.item.done", previous_item_id=previous, item=item)

    async def close(self, code: int = 1000) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):
            await self.socket.close(code)
