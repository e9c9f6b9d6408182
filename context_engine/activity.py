"""Whether any call is live in a home, so that background work can give way to it."""

from contextlib import AbstractContextManager
from pathlib import Path

from context_engine import locks

__all__ = ["call_is_live", "live_call"]


def live_call(home: Path) -> AbstractContextManager[object]:
    """Mark a call as live. The mark is a lock, so it goes with a process that is killed."""
    return locks.shared(home / "calls.lock")


def call_is_live(home: Path) -> bool:
    return locks.is_held(home / "calls.lock")
