"""The HTTP API."""

import json
import secrets
from datetime import datetime
from importlib.metadata import version
from typing import Annotated
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Depends, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, Response
from pydantic import BaseModel, Field
from starlette.requests import HTTPConnection

from context_engine.briefing.answer import Answer
from context_engine.briefing.compose import Briefing
from context_engine.engine import MAX_HITS, Engine
from context_engine.errors import (
    AnnieError,
    LimitError,
    MemoryUnavailableError,
    NotFoundError,
    SettingError,
)
from context_engine.http.guard import Guard
from context_engine.http.metrics import Metrics
from context_engine.http.reference import reference_page
from context_engine.http.refusals import Refusals
from context_engine.language.period import period
from context_engine.memory.gate import RefusedError
from context_engine.models.asking import ModelError
from context_engine.recall.hit import Hit
from context_engine.store import audit
from context_engine.store.history import SessionInfo, Transcript
from context_engine.store.usage import Day

_STATUS = {
    SettingError: 400,
    NotFoundError: 404,
    RefusedError: 422,
    LimitError: 429,
    ModelError: 502,
    MemoryUnavailableError: 503,
}


async def _engine(connection: HTTPConnection) -> Engine:
    audit.reader.set(("api", None))  # for this request's task alone
    engine: Engine = connection.app.state.engine
    return engine


async def _caller(connection: HTTPConnection) -> str:
    """Whose memory a request reaches, as the guard has decided."""
    return str(connection.state.grant.user)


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


def _problem(detail: object, status: int) -> Response:
    # Escaped, since a message may quote half of a surrogate pair, which UTF-8 cannot hold.
    return Response(json.dumps({"detail": detail}), status, media_type="application/json")


def create_app(engine: Engine, user: str = "default") -> FastAPI:
    """The engine's routes behind the guard. While no token exists, requests act as `user`."""
    from context_engine.http import (
        digest,
        forget,
        mcp,
        memory,
        people,
        transfer,  # which imports this module
    )
    from context_engine.http import influence as influence_routes

    # The stock documentation pages load their scripts from another site.
    app = FastAPI(title="Annie", version=version("annie-voice"), docs_url=None, redoc_url=None)
    app.state.engine, app.state.refusals = engine, Refusals()
    app.state.credential = secrets.token_hex(32)
    app.add_middleware(Guard, engine.people, user, engine.settings.public_url, app.state.credential)
    app.include_router(people.router)
    app.include_router(router)
    app.include_router(digest.router)
    app.include_router(memory.router)
    app.include_router(forget.router)
    app.include_router(mcp.router)
    app.include_router(influence_routes.router)
    app.include_router(transfer.router)

    @app.exception_handler(AnnieError)
    async def explain(_: Request, error: AnnieError) -> Response:
        status = next((code for kind, code in _STATUS.items() if isinstance(error, kind)), 500)
        return _problem(str(error), status)

    @app.exception_handler(RequestValidationError)
    async def point_out(_: Request, error: RequestValidationError) -> Response:
        # Without the input, which may be a token, or a value such as NaN that JSON cannot hold.
        wrong = [{key: one[key] for key in ("type", "loc", "msg")} for one in error.errors()]
        return _problem(wrong, 422)

    app.state.metrics, app.state.draining = Metrics(engine), False
    app.add_api_route("/metrics", app.state.metrics.scrape, response_class=Response)

    @app.get("/healthz")
    async def healthz(response: Response) -> dict[str, str]:
        """200 while Annie takes calls. Calls go on without the database, so it is not asked."""
        if app.state.draining:
            response.status_code = 503
            return {"status": "draining"}
        return {"status": "ok"}

    @app.get("/docs", include_in_schema=False)
    async def docs() -> HTMLResponse:
        return HTMLResponse(reference_page(app.openapi()))

    return app
