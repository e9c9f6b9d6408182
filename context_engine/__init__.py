"""Everything after the journal: ingest, search, briefings and curated memory."""

from typing import TYPE_CHECKING, Any

from context_engine import aliases
from context_engine.errors import AnnieError, MemoryUnavailableError, NotFoundError, SettingError

if TYPE_CHECKING:
    from context_engine.engine import Engine

__all__ = ["AnnieError", "Engine", "MemoryUnavailableError", "NotFoundError", "SettingError"]

aliases.install()


def __getattr__(name: str) -> Any:
    # On first use, so that reading settings does not import the database driver.
    if name != "Engine":
        raise AttributeError(f"module 'context_engine' has no attribute {name!r}")
    from context_engine.engine import Engine

    return Engine
