"""The digest's route."""

from fastapi import APIRouter

from context_engine.api import Caller, Memory, Zone
from context_engine.digest.gather import Digest, Span, gather

router = APIRouter(prefix="/api")


@router.get("/digest")
async def digest(
    engine: Memory, user: Caller, zone: Zone, span: Span = "day", on: str | None = None
) -> Digest:
    """The sessions of the day `on` (today by default) or of its week, and the open promises."""
    return await gather(engine, user, span, on, zone)
