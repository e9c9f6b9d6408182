"""Overwriting journals in place. No line changes its length, so offsets and writers stay valid."""

import json
import os
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

from transcripts import locks
from transcripts.ledger import Erased
from transcripts.reader import BadHeaderError, BadLineError, Line, fields, lines, parse
from transcripts.records import Record, Session, encode

#: What stays of a header that loses its title. Other programs' keys may hold anything, so they go.
HEADER_KEPT = Session.model_fields.keys() - {"title"}


class Place(NamedTuple):
    """A line, whole however long it is, and the session that it falls in."""

    session: str | None
    line: Line

    def record(self) -> Record | None:
        """None for a broken line, or one of an unknown type."""
        with suppress(BadLineError):
            return parse(self.line)
        return None


def journals(folder: Path) -> list[Path]:
    """A user's journals, with the copies that editors and sync tools leave beside them."""
    paths = folder.iterdir() if folder.is_dir() else ()
    return sorted(path for path in paths if ".jsonl" in path.name.lower() and path.is_file())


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
