"""What routes ask for: the engine, who is asking, and a page."""

from typing import Annotated
from zoneinfo import ZoneInfo

from fastapi import Depends, HTTPException, Query
from starlette.requests import HTTPConnection

from context_engine.asker import Asker
from context_engine.engine import Engine
from context_engine.limits import MAX_OFFSET


async def _engine(connection: HTTPConnection) -> Engine:
    engine: Engine = connection.app.state.engine
    return engine


async def _caller(connection: HTTPConnection) -> str:
    """Whose memory a request reaches, as the guard has decided.

    A browser's tabs share one cookie, so each says with `as` whom it takes itself for.
    """
    user = str(connection.state.grant.user)
    if connection.query_params.get("as", user) != user:
        raise HTTPException(401, "Someone else has signed in.", {"WWW-Authenticate": "Bearer"})
    return user


AppEngine = Annotated[Engine, Depends(_engine)]
Caller = Annotated[str, Depends(_caller)]


async def _asker(
    engine: AppEngine, user: Caller, timezone: Annotated[str | None, Query(max_length=64)] = None
) -> Asker:
    return await engine.asker(user, timezone=timezone, actor="api")


Asking = Annotated[Asker, Depends(_asker)]


async def _zone(asker: Asking) -> ZoneInfo:
    return asker.zone


Zone = Annotated[ZoneInfo, Depends(_zone)]


async def _page(
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    offset: Annotated[int, Query(ge=0, le=MAX_OFFSET)] = 0,
) -> dict[str, int]:
    return {"limit": limit, "offset": offset}


Page = Annotated[dict[str, int], Depends(_page)]
