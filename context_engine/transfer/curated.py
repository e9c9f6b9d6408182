"""Where import and export meet curated memory and forgetting."""

from typing import Any

from context_engine.engine import Engine
from context_engine.errors import AnnieError
from transcripts.importers.detect import Curated


async def dump(engine: Engine, user: str) -> dict[str, Any]:
    """The user's notes and memories, as JSON."""
    return {}


async def load(engine: Engine, user: str, found: Curated) -> int:
    """Add notes and memories, and return how many were new."""
    raise AnnieError("holds notes or memories, which this version of Annie cannot load.")
