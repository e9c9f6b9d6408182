"""The HTTP API."""

import asyncio
import secrets
from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, Response
from starlette.exceptions import HTTPException

from context_engine.engine import Engine
from context_engine.errors import (
    AnnieError,
    ConflictError,
    LimitError,
    MemoryUnavailableError,
    NotFoundError,
    SettingError,
)
from context_engine.http import (
    agenda,
    browsing,
    forget,
    history,
    influence,
    mcp,
    memory,
    people,
    transfer,
)
from context_engine.http.guard import Guard
from context_engine.http.metrics import Metrics
from context_engine.http.reference import reference_page
from context_engine.http.refusals import Refusals, problem
from context_engine.memory.gate import RefusedError
from context_engine.models.asking import ModelError

_STATUS = {
    SettingError: 400,
    NotFoundError: 404,
    ConflictError: 409,
    RefusedError: 422,
    LimitError: 429,
    ModelError: 502,
    MemoryUnavailableError: 503,
}


def create_app(engine: Engine, user: str = "default") -> FastAPI:
    """The engine's routes behind the guard. While no token exists, requests act as `user`."""
    # The stock documentation pages load their scripts from another site.
    app = FastAPI(title="Annie", version=version("annie-voice"), docs_url=None, redoc_url=None)
    app.state.engine, app.state.refusals = engine, Refusals()
    app.state.tested = {}  # when each user may next test their addresses
    app.state.credential = secrets.token_hex(32)
    app.state.closing = asyncio.Event()  # which ends the answers that would not end by themselves
    app.add_middleware(Guard, engine.people, user, engine.settings.public_url, app.state.credential)
    for routes in (people, history, browsing, memory, agenda, forget, mcp, influence, transfer):
        app.include_router(routes.router)

    @app.exception_handler(AnnieError)
    async def explain(request: Request, error: AnnieError) -> Response:
        status = next((code for kind, code in _STATUS.items() if isinstance(error, kind)), 500)
        return problem(request.scope["path"], str(error), status)

    @app.exception_handler(HTTPException)
    async def refuse(request: Request, error: HTTPException) -> Response:
        return problem(request.scope["path"], error.detail, error.status_code, error.headers)

    @app.exception_handler(RequestValidationError)
    async def point_out(request: Request, error: RequestValidationError) -> Response:
        # Without the input, which may be a token, or a value such as NaN that JSON cannot hold.
        wrong = [{key: one[key] for key in ("type", "loc", "msg")} for one in error.errors()]
        return problem(request.scope["path"], wrong, 422)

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
