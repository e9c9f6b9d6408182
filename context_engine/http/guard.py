"""The one place that decides whether a request gets in, and as whom."""

import asyncio
import ipaddress
import logging
import re
import secrets
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from context_engine.http.refusals import Refusals, is_openai, problem
from context_engine.people.grant import Grant
from context_engine.people.tokens import People
from context_engine.retry import describe
from transcripts.records import USER_NAME

log = logging.getLogger(__name__)

COOKIE = "annie"
MAX_BODY_BYTES = 2**20
WRONG_TOKEN = "That token or link is wrong, used up or revoked."
REVOKED = "Sign in again: the token was revoked, or one is needed now."

_KEY_PROTOCOL = "openai-insecure-api-key."
_TOKEN = re.compile(r"annie_[0-9a-f]{64}")
_OPEN = re.compile(r"/|/healthz|/api/sign-(in|out)|/static/.*")
#: Posts that a read-only token may make. `/mcp` refuses its writing tools itself.
_READING_POSTS = {"/api/ask", "/api/influence/resolve", "/mcp"}
#: Routes that keep a limit of their own on the body.
_UPLOADS = {"/api/import"}
#: A whole history, and a recording with the form around it.
_LARGER_BODIES = {"/v1/chat/completions": 16 * 2**20, "/v1/audio/transcriptions": 26 * 2**20}


class Guard:
    """Covers every route and socket, whatever is added later.

    While no token exists, requests from this machine act as `user`. `public_url` lists the origins
    of reverse proxies. Whoever has `credential` may act as anyone, from this machine.
    """

    def __init__(
        self, app: ASGIApp, people: People, user: str, public_url: str | None, credential: str
    ) -> None:
        self.app, self._people, self._user, self._credential = app, people, user, credential
        self._public = public_url.split(",") if public_url else []
        # A page's stale cookie is counted apart, so that it cannot bar signing in again.
        self._stale_cookies = Refusals()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self.app(scope, receive, send)
        connection = HTTPConnection(scope)
        try:
            grant = await self._admit(connection)
            if scope["type"] == "http" and scope["path"] not in _UPLOADS:
                receive = await _read_body(connection, receive)
            if grant and not self._people.holds(grant):  # the body may have been slow to come
                raise unauthorised(REVOKED)
        except HTTPException as refusal:
            return await _answer(refusal, scope)(scope, receive, send)
        connection.state.grant = grant
        started = False

        async def noting(message: Message) -> None:
            nonlocal started
            started = True
            await send(message)

        try:
            if grant is None:
                return await self.app(scope, receive, noting)
            serve = self._socket if scope["type"] == "websocket" else self._request
            return await serve(grant, scope, receive, noting)
        except HTTPException as refusal:
            failure = refusal
        except Exception as error:  # the server would log its message, which may quote speech
            log.error("A request failed: %s", describe(error))
            failure = HTTPException(500, "Annie failed. Her log says where.")
        # With an answer begun, the server drops the link, so that half is not taken for all of it.
        return None if started else await _answer(failure, scope)(scope, receive, send)

    async def _admit(self, connection: HTTPConnection) -> Grant | None:
        """The request's grant, or None if its route needs none. Raises `HTTPException`."""
        method, path = connection.scope.get("method"), connection.scope["path"]
        _check_site(connection.headers, self._public, any_host=self._people.closed)
        if method and _OPEN.fullmatch(path):
            return None
        grant = await self._identify(connection)
        reads = method in ("GET", "HEAD") or (method == "POST" and path in _READING_POSTS)
        if grant.read_only and not reads:
            raise HTTPException(403, "This token is read-only.")
        return grant

    async def _identify(self, connection: HTTPConnection) -> Grant:
        people = self._people
        scheme, _, bearer = connection.headers.get("authorization", "").partition(" ")
        bearer = bearer.strip() if scheme.lower() == "bearer" else ""  # Basic is a proxy's affair
        for offered in connection.scope.get("subprotocols", ()):  # a socket that can set no header
            if offered.startswith(_KEY_PROTOCOL) and not bearer:
                bearer = offered.removeprefix(_KEY_PROTOCOL)
        local = is_loopback((connection.scope.get("server") or [None])[0])
        if bearer and local and secrets.compare_digest(bearer.encode(), self._credential.encode()):
            if not USER_NAME.fullmatch(user := connection.query_params.get("user", self._user)):
                raise HTTPException(400, "A user's name is made of a-z, 0-9, _ and -.")
            return people.stand_in(user)
        # OpenAI's clients insist on a key, so theirs may be anything until a token exists.
        any_key = is_openai(connection.scope["path"]) and not _TOKEN.fullmatch(bearer)
        if (any_key or not bearer) and not people.closed:
            if people.unasked:
                await people.try_refresh()
            if local and not people.closed:
                return Grant(self._user, by="default")
        if not (secret := bearer or connection.cookies.get(COOKIE)):
            raise unauthorised("Sign in, or send a token. `annie users add NAME` makes one.")
        if not people.grant(secret):
            (connection.app.state.refusals if bearer else self._stale_cookies).count(connection)
            await people.try_refresh()  # it may have been made on another host a moment ago
        if not (grant := people.grant(secret)):
            raise unauthorised(WRONG_TOKEN)
        return grant

    async def _request(self, grant: Grant, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve a request, and cut it off if its grant lapses."""

        async def cut_off() -> None:
            lease.reschedule(0)

        try:
            async with asyncio.timeout(None) as lease, self._people.watching(grant, cut_off):
                await self.app(scope, receive, send)
        except TimeoutError:
            if lease.expired():
                raise unauthorised(REVOKED) from None
            raise

    async def _socket(self, grant: Grant, scope: Scope, receive: Receive, send: Send) -> None:
        """Serve a socket, and close it if its grant lapses. The route sees the client leave."""
        closed = False

        async def unless_closed(message: Message) -> None:
            nonlocal closed
            if not closed:
                closed = message["type"] == "websocket.close"
                await send(message)

        async def close() -> None:
            with suppress(OSError, RuntimeError):  # the client has just gone
                await unless_closed({"type": "websocket.close", "code": 1008, "reason": REVOKED})

        async with self._people.watching(grant, close):
            await self.app(scope, receive, unless_closed)


def unauthorised(detail: str) -> HTTPException:
    return HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})


def _answer(refusal: HTTPException, scope: Scope) -> ASGIApp:
    if scope["type"] == "websocket" and not is_openai(scope["path"]):
        return WebSocketClose(1008, refusal.detail)
    return problem(scope["path"], refusal.detail, refusal.status_code, refusal.headers)


async def _read_body(connection: HTTPConnection, receive: Receive) -> Receive:
    """Take in the body, and return a `receive` that gives it again. A long one is refused."""
    most = _LARGER_BODIES.get(connection.scope["path"], MAX_BODY_BYTES)
    too_large = HTTPException(413, f"A request holds {most >> 20} MB at most.")
    if float(connection.headers.get("content-length") or 0) > most:
        raise too_large
    body = bytearray()
    message: Message = {"more_body": True}
    while message.get("more_body"):
        message = await receive()
        body += message.get("body", b"")
        if len(body) > most:
            raise too_large
    if message["type"] == "http.disconnect":
        raise HTTPException(400, "The request was cut off.")
    unread = [{"type": "http.request", "body": bytes(body)}]

    async def again() -> Message:
        return unread.pop() if unread else await receive()

    return again


def _check_site(headers: Headers, public: list[str], *, any_host: bool) -> None:
    """Refuse a foreign `Host` (DNS rebinding) or `Origin` (another site's page).

    Once tokens are needed any `Host` will do, since a rebound name is sent no cookie.
    """
    hosts = [host.lower() for host in headers.getlist("host")]
    try:
        address = urlsplit(f"//{hosts[0]}")
        direct = address.netloc == hosts[0] and "@" not in hosts[0]
        direct &= any_host or is_loopback(address.hostname)
    except (IndexError, ValueError):
        direct = False
    proxied = len(hosts) == 1 and any(_names(hosts[0], origin) for origin in public)
    if len(hosts) != 1 or not (direct or proxied):
        raise HTTPException(
            403, "Annie answers only at localhost, a loopback address or ANNIE_PUBLIC_URL."
        )
    # Another port on this machine is another site. A proxy may or may not pass its own Host on.
    own = [*public, f"http://{hosts[0]}", f"https://{hosts[0]}"] if direct else public
    foreign = any(origin.lower() not in own for origin in headers.getlist("origin"))
    # An image or script tag sends no Origin, but the browser still says where it came from.
    embedded = headers.get("sec-fetch-dest", "document") != "document"
    if foreign or (embedded and headers.get("sec-fetch-site") in ("cross-site", "same-site")):
        raise HTTPException(
            403, "Annie answers only her own page. Behind a proxy, set ANNIE_PUBLIC_URL."
        )


def _names(host: str, origin: str) -> bool:
    """Whether a `Host` header names the origin's host. Proxies add and drop ports."""
    return re.sub(r":\d+$", "", host) == re.sub(r"^https?://|:\d+$", "", origin)


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
