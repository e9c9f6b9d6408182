"""Keeping other sites and other machines out of a server that asks for no password."""

import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose


class Guard:
    """Refuses a foreign `Host` (DNS rebinding) or `Origin` (another site's page), sockets too."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = scope["type"] != "lifespan" and _refusal(Headers(scope=scope))
        if not refusal:
            await self.app(scope, receive, send)
        elif scope["type"] == "websocket":
            await WebSocketClose(1008, refusal)(scope, receive, send)
        else:
            await JSONResponse({"detail": refusal}, 403)(scope, receive, send)


def _refusal(headers: Headers) -> str | None:
    hosts = [host.lower() for host in headers.getlist("host")]
    try:
        address = urlsplit(f"//{hosts[0]}")
        local = address.netloc == hosts[0] and "@" not in hosts[0] and is_loopback(address.hostname)
    except (IndexError, ValueError):
        local = False
    if not local or len(hosts) > 1:
        return "Annie answers only at localhost or a loopback address."
    # Another port on this machine is another site.
    own = (f"http://{hosts[0]}", f"https://{hosts[0]}")
    foreign = any(origin.lower() not in own for origin in headers.getlist("origin"))
    # An image or script tag sends no Origin, but the browser still says where it came from.
    embedded = headers.get("sec-fetch-dest", "document") != "document"
    if foreign or (embedded and headers.get("sec-fetch-site") in ("cross-site", "same-site")):
        return "Annie answers only her own page, not one from another origin."
    return None


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
