"""The routes that explain replies and memories."""

from typing import Annotated, Literal

from fastapi import APIRouter, Body, Depends

from context_engine.http.dependencies import AppEngine, Asking
from context_engine.language.period import period
from context_engine.memory.influence import Chain, Link, Ranked, Window
from context_engine.memory.influence_uses import MAX_USES_A_TRACE, Use

router = APIRouter(prefix="/api/influence")


async def _window(
    engine: AppEngine,
    asker: Asking,
    since: str | None = None,
    until: str | None = None,
    limit: int = 50,
    offset: int = 0,
) -> Window:
    start, end = period(since, until, asker.now())
    window = Window(since=start, until=end, limit=limit, offset=offset)
    await engine.catch_up(asker.user)  # a reply is asked about as soon as it ends
    return window


Uses = Annotated[Window, Depends(_window)]


@router.get("/why")
async def why(engine: AppEngine, asker: Asking, id: str, window: Uses) -> list[Link]:
    """What influenced a reply (`session/id`), a memory, or a note (its path)."""
    return await engine.influence.why(asker, id, window)


@router.get("/impact")
async def impact(engine: AppEngine, asker: Asking, id: str, window: Uses) -> list[Link]:
    """What a message, a memory or a note has influenced."""
    return await engine.influence.impact(asker, id, window)


@router.get("/top")
async def top(engine: AppEngine, asker: Asking, window: Uses) -> list[Ranked]:
    """What has been used most."""
    return await engine.influence.top(asker, window)


@router.get("/chain")
async def chain(
    engine: AppEngine,
    asker: Asking,
    id: str,
    window: Uses,
    depth: int = 4,
    direction: Literal["why", "impact", "both"] = "both",
) -> list[Chain]:
    """Paths of influence across several steps."""
    return await engine.influence.chain(asker, id, window, depth=depth, direction=direction)


@router.post("/resolve")
async def resolve(
    engine: AppEngine, asker: Asking, uses: Annotated[list[Use], Body(max_length=MAX_USES_A_TRACE)]
) -> list[Link]:
    """The text, date and session of each of a trace's `uses`."""
    return await engine.influence.resolve(asker, uses)
