"""The HTTP API, and serving it on a loopback port."""

import asyncio
import errno
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from importlib.metadata import version
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import uvicorn
from fastapi import APIRouter, Depends, FastAPI, Query, Request
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel, Field
from starlette.requests import HTTPConnection

from context_engine.distill.answer import Answer
from context_engine.distill.model import ModelError
from context_engine.engine import MAX_HITS, Engine
from context_engine.errors import AnnieError, MemoryUnavailableError, NotFoundError, SettingError
from context_engine.guard import Guard, is_loopback
from context_engine.history import SessionInfo, Transcript
from context_engine.period import period
from context_engine.recall.briefing import Briefing
from context_engine.recall.hit import Hit
from context_engine.reference import reference_page
from context_engine.usage import Day

__all__ = ["Caller", "Memory", "Zone", "create_app", "listen", "serving"]

STOP_SECONDS = 3
_STATUS = {SettingError: 400, NotFoundError: 404, ModelError: 502, MemoryUnavailableError: 503}


async def _engine(connection: HTTPConnection) -> Engine:
    engine: Engine = connection.app.state.engine
    return engine


async def _caller(connection: HTTPConnection) -> str:
    """The one place that decides whose memory a request reaches."""
    return str(connection.app.state.user)


Memory = Annotated[Engine, Depends(_engine)]
Caller = Annotated[str, Depends(_caller)]


async def _zone(
    engine: Memory, timezone: Annotated[str | None, Query(max_length=64)] = None
) -> ZoneInfo:
    return engine.settings.zone(timezone)


Zone = Annotated[ZoneInfo, Depends(_zone)]

router = APIRouter(prefix="/api")


class Found(Hit):
    """A hit. `spans` gives the matching words as ranges of code points, if they were asked for."""

    spans: list[tuple[int, int]] = Field([])


class Question(BaseModel):
    question: str
    scope: str | None = None


@router.get("/search", response_model_exclude_unset=True)
async def search(
    engine: Memory,
    user: Caller,
    zone: Zone,
    q: str,
    limit: Annotated[int, Query(ge=1, le=MAX_HITS)] = 10,
    since: str | None = None,
    until: str | None = None,
    scope: str | None = None,
    spans: bool = False,
) -> list[Found]:
    """Ranked messages. `since` and `until` are days, both included, or instants."""
    start, end = period(since, until, datetime.now(zone))
    hits = await engine.search(user, q, limit=limit, since=start, until=end, scope=scope, zone=zone)
    return [Found(**(dict(hit) if spans else hit.model_dump())) for hit in hits]


@router.post("/ask")
async def ask(engine: Memory, user: Caller, zone: Zone, asked: Question) -> Answer:
    """An answer from what was said, with its sources."""
    return await engine.ask(user, asked.question, scope=asked.scope, zone=zone)


@router.get("/sessions")
async def sessions(
    engine: Memory,
    user: Caller,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> list[SessionInfo]:
    """Sessions, newest first."""
    return await engine.sessions(user, limit=limit, offset=offset)


@router.get("/sessions/{id}")
async def show(engine: Memory, user: Caller, id: str) -> Transcript:
    """One transcript."""
    return await engine.show(user, id)


@router.get("/sessions/{id}/trace")
async def trace(engine: Memory, user: Caller, id: str) -> list[dict[str, object]]:
    """Each turn's timings, tokens, context edits, tool calls and errors."""
    return await engine.trace(user, id)


@router.get("/briefing")
async def briefing(engine: Memory, user: Caller, zone: Zone, scope: str | None = None) -> Briefing:
    """What the next call would start with."""
    return await engine.briefing(user, scope=scope, zone=zone)


@router.get("/usage")
async def usage(
    engine: Memory, user: Caller, days: Annotated[int | None, Query(ge=1, le=36_500)] = None
) -> list[Day]:
    """Tokens, speech minutes and estimated cost by day, newest first."""
    return await engine.usage(user, days=days)


def create_app(engine: Engine, user: str = "default") -> FastAPI:
    """The engine's routes behind the guard, which also covers any route added later."""
    from context_engine.digest import routes as digest
    from context_engine.forget import routes as forget
    from context_engine.memory import influence_routes
    from context_engine.transfer import routes as transfer  # which imports this module

    # The stock documentation pages load their scripts from another site.
    app = FastAPI(title="Annie", version=version("annie-voice"), docs_url=None, redoc_url=None)
    app.state.engine, app.state.user = engine, user
    app.add_middleware(Guard, public_url=engine.settings.public_url)
    app.include_router(router)
    app.include_router(digest.router)
    app.include_router(forget.router)
    app.include_router(influence_routes.router)
    app.include_router(transfer.router)

    @app.exception_handler(AnnieError)
    async def explain(_: Request, error: AnnieError) -> JSONResponse:
        status = next((code for kind, code in _STATUS.items() if isinstance(error, kind)), 500)
        return JSONResponse({"detail": str(error)}, status)

    @app.get("/healthz")
    async def healthz() -> dict[str, str]:
        """200 once Annie is ready. Calls go on without the database, so it is not asked."""
        return {"status": "ok"}

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return HTMLResponse(reference_page(app.openapi()))

    return app


def listen(host: str, port: int) -> socket.socket:
    """A listening socket on a loopback address. Port 0 takes any free port."""
    host = host.strip("[]").lower()
    if not is_loopback(host):
        raise SettingError(
            f"--host {host} would let other machines read your memory. Use 127.0.0.1 or ::1."
        )
    if not 0 <= port <= 65535:
        raise SettingError("--port should be from 0 to 65535.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=512)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise AnnieError(
                f"Port {port} is in use. Stop what holds it, perhaps another Annie, or pass --port."
            ) from None
        raise AnnieError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    # Connections inherit this. Without it, small audio frames wait for each other.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@asynccontextmanager
async def serving(app: FastAPI, listener: socket.socket, **options: Any) -> AsyncIterator[str]:
    """Serve until the block ends, and yield the address. `options` are uvicorn's."""
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,  # a search's address holds the user's words
        lifespan="off",
        timeout_graceful_shutdown=STOP_SECONDS,
        **options,
    )
    # Not `Server.serve`, which takes the signals away from the caller.
    server = uvicorn.Server(config)
    config.load()
    server.lifespan = config.lifespan_class(config)
    await server.startup([listener])
    ticking = asyncio.create_task(server.main_loop())
    host, port = listener.getsockname()[:2]
    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{port}"
    finally:
        server.should_exit = True
        await ticking
        await server.shutdown([listener])
