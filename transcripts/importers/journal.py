"""Annie's own journals, from an export, a backup or another program."""

import json
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain

from transcripts.importers.conversation import MAX_CHARS, Skipped, UnreadableError
from transcripts.importers.values import Value
from transcripts.reader import MAX_LINE_BYTES, BadHeaderError, BadLineError, Line, parse
from transcripts.records import Record, Session

_MAX_JOURNAL_CHARS = 4 * MAX_CHARS


@dataclass(slots=True)
class Journal:
    header: Session
    records: list[Record] = field(default_factory=list)


def matches(record: object) -> bool:
    return isinstance(record, dict) and record.get("type") == "session"


def read(values: Iterable[Value | Skipped]) -> Iterator[Journal | Skipped]:
    """The sessions in a file, which may be several journals joined."""
    # Records take ten times the room of their lines, so a session waits as lines until it is whole.
    with tempfile.SpooledTemporaryFile(2**24) as waiting:
        size = 0
        for value in chain(values, [None]):
            if isinstance(value, Skipped):
                yield value
                continue
            if value is None or matches(value.data):
                waiting.seek(0)
                yield from _session(waiting)
                waiting.seek(size := 0)
                waiting.truncate()
            if value and (size := size + value.chars) > _MAX_JOURNAL_CHARS:
                raise UnreadableError(f"a session is over {_MAX_JOURNAL_CHARS >> 20} MB")
            if value and value.chars > MAX_LINE_BYTES:
                yield Skipped(value.where, f"longer than {MAX_LINE_BYTES:,} bytes")
            elif value:
                waiting.write(f"{value.where}\t{json.dumps(value.data)}\n".encode())


def _session(waiting: Iterable[bytes]) -> Iterator[Journal | Skipped]:
    journal = None
    for line in waiting:
        place, _, raw = line.partition(b"\t")
        where = place.decode()
        try:
            record = parse(Line(raw=raw))
        except BadHeaderError as error:
            raise UnreadableError(f"{where}: {error}") from None
        except BadLineError as error:
            yield Skipped(where, str(error))
            continue
        if isinstance(record, Session):
            journal = Journal(record)
        elif record is None:
            yield Skipped(where, f"its type, {json.loads(raw)['type'][:40]!r}, is not known")
        elif journal:
            journal.records.append(record)
        else:
            yield Skipped(where, "comes before any session's first line")
    if journal:
        yield journal
