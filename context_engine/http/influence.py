"""The routes that explain replies and memories."""

from datetime import datetime
from typing import Annotated, Literal

from fastapi import APIRouter, Body, Depends

from context_engine.http.app import Caller, Memory, Zone
from context_engine.language.period import period
from context_engine.memory.influence import Chain, Link, Ranked, Window
from context_engine.memory.influence_uses import MAX_USES_A_TRACE, Use

router = APIRouter(prefix="/api/influence")


async def _window(
    engine: Memory,
    user: Caller,
    zone: Zone,
    since: str | None = None,
    until: str | None = None,
    limit: int = 50,
    offset: int = 0,
) -> Window:
    start, end = period(since, until, datetime.now(zone))
    window = Window(since=start, until=end, limit=limit, offset=offset)
    await engine.ingester.catch_up(user, glance=True)  # a reply is asked about as soon as it ends
    return window


Page = Annotated[Window, Depends(_window)]


@router.get("/why")
async def why(engine: Memory, user: Caller, id: str, page: Page) -> list[Link]:
    """What influenced a reply (`session/id`), a memory, or a note (its path)."""
    return await engine.influence.why(user, id, page)


@router.get("/impact")
async def impact(engine: Memory, user: Caller, id: str, page: Page) -> list[Link]:
    """What a message, a memory or a note has influenced."""
    return await engine.influence.impact(user, id, page)


@router.get("/top")
async def top(engine: Memory, user: Caller, page: Page) -> list[Ranked]:
    """What has been used most."""
    return await engine.influence.top(user, page)


@router.get("/chain")
async def chain(
    engine: Memory,
    user: Caller,
    id: str,
    page: Page,
    depth: int = 4,
    direction: Literal["why", "impact", "both"] = "both",
) -> list[Chain]:
    """Paths of influence across several steps."""
    return await engine.influence.chain(user, id, page, depth=depth, direction=direction)


@router.post("/resolve")
async def resolve(
    engine: Memory, user: Caller, uses: Annotated[list[Use], Body(max_length=MAX_USES_A_TRACE)]
) -> list[Link]:
    """The text, date and session of each of a trace's `uses`."""
    return await engine.influence.resolve(user, uses)
