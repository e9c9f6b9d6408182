"""Appending to a journal, durably."""

import os
import secrets
from collections.abc import Iterable
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

from transcripts import locks
from transcripts.disk import sync_folder
from transcripts.records import USER_NAME, Record, Session, encode


def new_session_id(started_at: datetime) -> str:
    return f"{started_at:%Y%m%dT%H%M%S}-{secrets.token_hex(3)}"


def journal_path(folder: Path, user: str, session_id: str) -> Path:
    """Where a session's journal goes, under the folder that holds every user's journals."""
    if not USER_NAME.fullmatch(user):
        raise ValueError(f"{user!r} is not a user name: use a-z, 0-9, _ and -, 63 at most.")
    return folder / user / f"{session_id}.jsonl"


def make_user_folder(path: Path) -> None:
    """Make the private folders for a user's journal or ledger."""
    path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(mode=0o700, exist_ok=True)


class JournalWriter:
    """Writes one new journal, and holds the shared lock that marks its session as live.

    Calls block, and must not overlap. The file appears with the first `append`.
    """

    def __init__(self, folder: Path, session: Session) -> None:
        self.path = journal_path(folder, session.user, session.id)
        #: What is not yet synced, and how much of it has been written.
        self._held, self._written, self._in_doubt = bytearray(encode(session)), 0, False
        self._fd: int | None = None
        self._lock = ExitStack()

    def append(self, records: Iterable[Record] = ()) -> None:
        """Write and sync the records. On `OSError` they are held, and go out with the next call."""
        self._held += b"".join(map(encode, records))
        if self._fd is None:
            self._fd = self._create()
        if self._in_doubt:
            # After a failed sync the kernel may drop the bytes, and still pass the next sync.
            os.ftruncate(self._fd, max(0, os.fstat(self._fd).st_size - self._written))
            self._written, self._in_doubt = 0, False
        while self._written < len(self._held):
            # A short write leaves half a line, which the next write completes.
            self._written += os.write(self._fd, self._held[self._written :])
        self._in_doubt = True
        os.fsync(self._fd)
        self._held, self._written, self._in_doubt = bytearray(), 0, False

    def whole(self) -> bytes:
        """The journal as it would stand if all that is held had been written."""
        stored = self.path.read_bytes() if self._fd is not None else b""
        return stored[: len(stored) - self._written] + self._held

    def close(self) -> None:
        self._fd = None
        self._lock.close()

    def _create(self) -> int:
        make_user_folder(self.path)
        with ExitStack() as lock:
            fd = lock.enter_context(locks.shared(self.path))
            sync_folder(self.path.parent)
            self._lock = lock.pop_all()
        return fd
