"""Reading on from where a file was left. Calls block, and touch no database."""

import hashlib
import os
import time
import zlib
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO, Literal

from context_engine.errors import AnnieError
from transcripts import locks
from transcripts.reader import BadHeaderError, BadLineError, Line, lines, parse
from transcripts.records import End, Message, Record, Session

#: An unlocked journal without an `end` counts as ended after this long.
ABANDONED_SECONDS = 300
# File times are coarse: a change this soon after another can leave them as they were.
_TICK_NS = 20_000_000


class UnreadableFolderError(AnnieError):
    """A folder of journals or its ledger cannot be read; those of other users may be."""


@dataclass(frozen=True, slots=True)
class Cursor:
    """How far a file has been read: a row of `journals`."""

    session_id: str | None = None
    offset_bytes: int = 0
    line: int = 0
    checksum: int = 0
    signature: str | None = None
    state: Literal["behind", "open", "finished"] = "behind"


@dataclass(frozen=True, slots=True)
class ParsedLine:
    """A line's record, in its session."""

    session_id: str
    line: Line
    record: Record


@dataclass(frozen=True, slots=True)
class Reject:
    """A line that was set aside."""

    path: str
    line: int
    reason: str
    raw: bytes = field(default=b"", repr=False)
    session_id: str | None = None
    id: str | None = None

    def __str__(self) -> str:
        return f"{self.path}, line {self.line}: {self.reason}"


@dataclass(slots=True)
class Chunk:
    """What one visit to a file found, and the cursor to commit with it."""

    path: str
    #: The number of the last line before this chunk.
    after_line: int
    cursor: Cursor
    entries: list[ParsedLine] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    abandoned: bool = False


@dataclass(slots=True)
class Allowance:
    """What is left of a batch. Small ones keep memory flat, and transactions short."""

    lines: int = 1000
    bytes: int = 2**20

    def __bool__(self) -> bool:
        return self.lines > 0 and self.bytes > 0


def digest(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), signed=True)


def key(path: str) -> str:
    """The path as the database holds it, since a file's name need not be UTF-8."""
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")


def signature(stat: os.stat_result) -> str | None:
    """A value that differs after any change to the file, or None if it is too soon to tell."""
    if abs(time.time_ns() - stat.st_ctime_ns) < _TICK_NS:
        return None
    return f"{stat.st_ino}:{stat.st_size}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"


def is_stale(path: str, stat: os.stat_result, known: str | None, state: str) -> bool:
    """Whether a visit could find anything, given the cursor's signature and state."""
    if state == "behind" or known is None or known != signature(stat):
        return True
    return state == "open" and _is_abandoned(path, stat)


def read(path: str, user: str, cursor: Cursor, allowance: Allowance) -> Chunk | None:
    """The next chunk of a file, or None if the file has gone."""
    try:
        if not Path(path).is_file():  # a pipe with a journal's name would hold this thread for ever
            return None
        with Path(path).open("rb") as file:
            return _read(file, path, user, cursor, allowance)
    except FileNotFoundError:
        return None
    except OSError as error:
        reject = Reject(key(path), cursor.line + 1, f"cannot be read ({error.strerror or error})")
        retry = replace(cursor, signature=None, state="open")
        return Chunk(key(path), cursor.line, retry, rejects=[reject])


def _read(file: BinaryIO, path: str, user: str, cursor: Cursor, allowance: Allowance) -> Chunk:
    stat = os.fstat(file.fileno())
    now = signature(stat)
    if (now is None or now != cursor.signature) and not _still_holds(file, cursor):
        cursor = Cursor()
    chunk = Chunk(key(path), cursor.line, cursor)
    session, last = cursor.session_id, Line(cursor.line, cursor.offset_bytes, cursor.checksum)
    state: Literal["behind", "open", "finished"]
    state = "finished" if cursor.state == "finished" else "open"
    abandoned = _is_abandoned(path, stat)

    with closing(lines(file, last)) as rest:
        for line in rest:
            # An abandoned file's last line will never get its ending, so it is read as it is.
            if not line.complete and not abandoned:
                state = "open"
                break
            if not allowance:
                state = "behind"
                break
            allowance.lines -= 1
            allowance.bytes -= len(line.raw)
            try:
                if record := parse(line):
                    session = _session_of(record, session, user)
                    chunk.entries.append(ParsedLine(session, line, record))
                    if isinstance(record, End | Session | Message):
                        state = "finished" if isinstance(record, End) else "open"
            except BadLineError as error:
                stop = isinstance(error, BadHeaderError) or session is None
                reason = f"{error}; nothing after it was read" if stop else str(error)
                chunk.rejects.append(Reject(chunk.path, line.number, reason, line.raw, session))
                if stop:
                    break
            if line.complete:
                last = line

    if abandoned and state == "open":
        chunk.abandoned, state = True, "finished"
    chunk.cursor = Cursor(session, last.end, last.number, last.checksum, now, state)
    return chunk


def _session_of(record: Record, current: str | None, user: str) -> str:
    if isinstance(record, Session):
        if record.user != user:
            raise BadHeaderError(f"the session names another user than its folder, {user}")
        return record.id
    if current is None:
        raise BadHeaderError("a journal starts with a session record (`annie import` reads others)")
    return current


def _still_holds(file: BinaryIO, cursor: Cursor) -> bool:
    """Whether the file still starts with the bytes that were read.

    All of them are checked, because forgetting changes lines in the middle and keeps the size.
    """
    left, checksum = cursor.offset_bytes, 0
    while left and (block := file.read(min(left, 2**20))):
        left, checksum = left - len(block), zlib.crc32(block, checksum)
    return not left and checksum == cursor.checksum


def _is_abandoned(path: str, stat: os.stat_result) -> bool:
    # A program can set a file's modification time to the future, but not its change time.
    idle = time.time() - min(stat.st_mtime, stat.st_ctime)
    try:
        return idle > ABANDONED_SECONDS and not locks.is_held(Path(path))
    except OSError:
        return False
