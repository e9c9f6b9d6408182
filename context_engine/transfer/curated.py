"""Where import and export meet curated memory and forgetting."""

from typing import Any

from context_engine.database import rows, sql
from context_engine.engine import Engine
from context_engine.errors import AnnieError
from transcripts.importers.detect import Curated
from transcripts.importers.store import Erased


async def erased(engine: Engine, user: str) -> Erased:
    """A test, safe to call from a thread, of whether something was forgotten."""
    async with engine.database.connection() as connection:
        ids = {tuple(row) for row in await rows(sql.export_forgotten(connection, user_id=user))}
    return lambda session, record: (session, getattr(record, "id", None)) in ids


async def dump(engine: Engine, user: str) -> dict[str, Any]:
    """The user's notes and memories, as JSON."""
    return {}


async def load(engine: Engine, user: str, found: Curated) -> int:
    """Add notes and memories, and return how many were new."""
    raise AnnieError("holds notes or memories, which this version of Annie cannot load.")
