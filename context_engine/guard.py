"""Keeping other sites and other machines out of a server that asks for no password."""

import ipaddress
import re
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose


class Guard:
    """Refuses a foreign `Host` (DNS rebinding) or `Origin` (another site's page), sockets too.

    `public_url` lists the origins of reverse proxies, which count as Annie's own.
    """

    def __init__(self, app: ASGIApp, public_url: str | None = None) -> None:
        self.app = app
        self._public = public_url.split(",") if public_url else []

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = scope["type"] != "lifespan" and _refusal(Headers(scope=scope), self._public)
        if not refusal:
            await self.app(scope, receive, send)
        elif scope["type"] == "websocket":
            await WebSocketClose(1008, refusal)(scope, receive, send)
        else:
            await JSONResponse({"detail": refusal}, 403)(scope, receive, send)


def _refusal(headers: Headers, public: list[str]) -> str | None:
    hosts = [host.lower() for host in headers.getlist("host")]
    try:
        address = urlsplit(f"//{hosts[0]}")
        local = address.netloc == hosts[0] and "@" not in hosts[0] and is_loopback(address.hostname)
    except (IndexError, ValueError):
        local = False
    if len(hosts) != 1 or not (local or any(_names(hosts[0], origin) for origin in public)):
        return "Annie answers only at localhost, a loopback address or ANNIE_PUBLIC_URL."
    # Another port on this machine is another site. A proxy may or may not pass its own Host on.
    own = [*public, f"http://{hosts[0]}", f"https://{hosts[0]}"] if local else public
    foreign = any(origin.lower() not in own for origin in headers.getlist("origin"))
    # An image or script tag sends no Origin, but the browser still says where it came from.
    embedded = headers.get("sec-fetch-dest", "document") != "document"
    if foreign or (embedded and headers.get("sec-fetch-site") in ("cross-site", "same-site")):
        return "Annie answers only her own page. Behind a proxy, set ANNIE_PUBLIC_URL."
    return None


def _names(host: str, origin: str) -> bool:
    """Whether a `Host` header names the origin's host. Proxies add and drop ports."""
    return re.sub(r":\d+$", "", host) == re.sub(r"^https?://|:\d+$", "", origin)


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
