"""Where import and export meet curated memory and forgetting."""

from typing import Any

from context_engine.engine import Engine
from transcripts.importers.detect import Curated


async def dump(engine: Engine, user: str) -> dict[str, Any]:
    """The user's notes and memories, as JSON that a person can read. Empty if there are none."""
    data = await engine.memory.dump(user, decrypted=True)
    return data if any(data.values()) else {}


async def load(engine: Engine, user: str, found: Curated) -> int:
    """Add notes and memories, and return how many were new."""
    added = await engine.memory.restore(user, found.data)
    await engine.forgetting.enforce(user)  # the copy may be older than an erasure
    return sum(added.values())
