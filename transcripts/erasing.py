"""Overwriting journals in place. No line changes its length, so offsets and writers stay valid."""

import json
import os
import time
from collections.abc import Iterator, Set
from contextlib import closing, suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

from transcripts import locks
from transcripts.ledger import Erased
from transcripts.reader import BadHeaderError, BadLineError, Line, fields, lines, parse
from transcripts.records import Record, Session, encode

#: What stays of a header that loses its title. Other programs' keys may hold anything, so they go.
HEADER_KEPT = Session.model_fields.keys() - {"title"}
#: A file up to this size is read at once, to see which sessions it holds.
SKIMMED_BYTES = 2**22
SETTLED_SECONDS = 1


class Place(NamedTuple):
    """A line, whole however long it is, and the session that it falls in."""

    session: str | None
    line: Line

    def record(self) -> Record | None:
        """None for a broken line, or one of an unknown type."""
        with suppress(BadLineError):
            return parse(self.line)
        return None


def journals(folder: Path, sessions: Set[str] | None = None) -> list[Path]:
    """A user's journals, with the copies that editors and sync tools leave beside them.

    With `sessions`, only the files that may hold one of those.
    """

    def wanted(entry: os.DirEntry[str]) -> bool:
        if sessions is None:
            return True
        with suppress(OSError):  # which whoever opens it next reports
            stat = entry.stat()
            # A file's times are too coarse to tell one change from the next in the same moment.
            settled = time.time() - stat.st_ctime > SETTLED_SECONDS
            if settled and stat.st_size <= SKIMMED_BYTES:
                version = stat.st_ino, stat.st_size, stat.st_ctime_ns
                return not sessions.isdisjoint(_sessions_in(entry.path, version))
        return True

    if not folder.is_dir():
        return []
    with os.scandir(folder) as entries:
        files = [one for one in entries if ".jsonl" in one.name.lower() and one.is_file()]
    return sorted(Path(entry.path) for entry in files if wanted(entry))


@lru_cache(2**16)
def _sessions_in(path: str, _version: object) -> tuple[str, ...]:
    with open(path, "rb") as file:  # noqa: PTH123 (a Path costs as much as the reading)
        raws = file.read().splitlines(keepends=True)
    headers = (
        Place(None, Line(number, raw=raw)).record()
        for number, raw in enumerate(raws, 1)
        if b'"session"' in raw
    )
    return tuple(header.id for header in headers if isinstance(header, Session))


def is_live(file: BinaryIO) -> bool:
    """Whether a writer holds the file."""
    return locks.is_held(Path(file.name))


def walk(file: BinaryIO) -> Iterator[Place]:
    """Every line of a journal. Only headers are parsed, which keeps a walk quick."""
    session, start = None, 0
    with closing(lines(file)) as found:
        for line in found:
            if line.oversize:
                line = replace(line, raw=os.pread(file.fileno(), line.end - start, start))
            elif b'"session"' in line.raw:
                try:
                    session = header.id if isinstance(header := parse(line), Session) else session
                except BadLineError as error:
                    session = None if isinstance(error, BadHeaderError) else session
            start = line.end
            yield Place(session, line)


def overwrite(path: Path, erased: Erased, *, thorough: bool = False) -> None:
    """Erase from one file all that the erasures cover. Raises `OSError`.

    `thorough` also reads the sessions that they don't name, for copies under other ids.
    """
    edits, sessions = [], set()
    with path.open("rb") as file:
        live = is_live(file)
        for place in walk(file):
            line = place.line
            sessions.add(place.session)
            # Half a line would be completed after its overwriting. It is erased when it is read.
            if live and not line.complete:
                continue
            if thorough or erased.concerns(place.session, line.raw):
                room = len(line.raw.rstrip(b"\r\n"))
                if (left := _left_of(place, erased)) is not None:
                    fitting = left if len(left) <= room else b""
                    edits.append((line.end - len(line.raw), fitting.ljust(room)))
        read = os.fstat(file.fileno())
    if edits:
        with path.open("r+b") as file:
            if not os.path.samestat(read, os.fstat(file.fileno())):  # replaced meanwhile
                return overwrite(path, erased, thorough=thorough)
            for offset, data in edits:
                file.seek(offset)
                file.write(data)
            file.flush()
            os.fsync(file.fileno())
    if sessions and sessions <= erased.expired and not live:
        path.unlink(missing_ok=True)
    return None


def _left_of(place: Place, erased: Erased) -> bytes | None:
    """What takes a line's place, or None if it stays."""
    record = place.record()
    if record is None or place.session is None:
        return b"" if erased.condemns(place.session, place.line.raw) else None
    if isinstance(record, Session):
        if not erased.is_untitled(record):
            return None
        # The values keep their own spelling, so that the line surely fits.
        header = fields(place.line.raw) or {}
        kept = {k: v for k, v in header.items() if k in HEADER_KEPT}
        line = json.dumps(kept, ensure_ascii=False, separators=(",", ":"))
        return None if kept == header else line.encode(errors="backslashreplace")
    left = erased.screen(place.session, record)
    return None if left is record else encode(left).rstrip()
