"""Annie's own journals, from an export, a backup or another program."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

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
    journal, chars = None, 0
    for value in values:
        if isinstance(value, Skipped):
            yield value
            continue
        if matches(value.data) and journal:
            yield journal
            journal, chars = None, 0
        if (chars := chars + value.chars) > _MAX_JOURNAL_CHARS:
            raise UnreadableError(f"a session is over {_MAX_JOURNAL_CHARS >> 20} MB")
        try:
            raw = json.dumps(value.data).encode()
            record = parse(Line(raw=raw, oversize=value.chars > MAX_LINE_BYTES))
        except BadHeaderError as error:
            raise UnreadableError(f"{value.where}: {error}") from None
        except BadLineError as error:
            yield Skipped(value.where, str(error))
            continue
        if isinstance(record, Session):
            journal = Journal(record)
        elif record is None:
            yield Skipped(value.where, f"its type, {value.data['type'][:40]!r}, is not known")
        elif journal:
            journal.records.append(record)
    if journal:
        yield journal
