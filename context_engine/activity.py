"""Whether any call is live in a home, so that background work can give way to it."""

import os
import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from context_engine import locks

__all__ = ["Pace", "call_is_live", "live_call", "lower_priority"]

NICENESS = 5  # any lower, and a busy machine would starve ingest
#: Beside a call, bulk work rests this many times as long as it has worked, within these bounds.
REST_RATIO, REST_SECONDS = 9, (0.2, 3)


def live_call(home: Path) -> AbstractContextManager[object]:
    """Mark a call as live. The mark is a lock, so it goes with a process that is killed."""
    return locks.shared(home / "calls.lock")


def call_is_live(home: Path) -> bool:
    return locks.is_held(home / "calls.lock")


def lower_priority(pid: int) -> None:
    """Give a process a smaller share of a busy processor."""
    with suppress(OSError):  # it may have a smaller one already
        os.setpriority(os.PRIO_PROCESS, pid, NICENESS)
    # Linux may share time between sessions first, and then niceness counts only within one.
    with suppress(OSError):
        if os.getsid(pid) == pid:
            Path(f"/proc/{pid}/autogroup").write_text(str(NICENESS))


class Pace:
    """Slows bulk work while a call is live. No priority reaches the work that PostgreSQL does."""

    def __init__(self, home: Path) -> None:
        self._home, self._since = home, time.monotonic()

    def rest_seconds(self) -> float:
        """How long to sleep before the next step."""
        now, (least, most) = time.monotonic(), REST_SECONDS
        if (rest := min((now - self._since) * REST_RATIO, most)) < least:
            return 0
        rest = rest if call_is_live(self._home) else 0
        self._since = now + rest
        return rest
