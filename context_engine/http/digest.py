"""The digest's route."""

from fastapi import APIRouter

from context_engine.briefing.digest import Digest, Span, gather
from context_engine.http.app import Caller, Memory, Zone

router = APIRouter(prefix="/api")


@router.get("/digest")
async def digest(
    engine: Memory, user: Caller, zone: Zone, span: Span = "day", on: str | None = None
) -> Digest:
    """The sessions of the day `on` (today by default) or of its week, and the open promises."""
    return await gather(engine, user, span, on, zone)
