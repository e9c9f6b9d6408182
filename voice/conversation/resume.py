"""Reading back what an earlier session had in its context."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from context_engine.errors import NotFoundError
from transcripts import reader
from transcripts.records import (
    SESSION_ID,
    Address,
    Message,
    Record,
    Session,
    Summary,
    Tool,
    latest,
)
from transcripts.writer import journal_path


@dataclass
class Earlier:
    """A session's last summary, and the messages that came after it."""

    sessions: list[str] = field(default_factory=list)  # the latest first
    scope: str | None = None
    summary: str | None = None
    messages: list[tuple[Address, Message]] = field(default_factory=list)
    tools: set[str] = field(default_factory=set)  # the names of those that were called


def read_back(folder: Path, user: str, session_id: str) -> Earlier:
    """Follow a session back through the ones that it continues. Blocks."""
    chain: dict[str, list[Record]] = {}
    next_id: str | None = session_id
    scope = None
    while next_id and next_id not in chain and (records := _records(folder, user, next_id)):
        chain[next_id], header = records, records[0]
        assert isinstance(header, Session)
        scope, next_id = scope or header.scope, header.continues
    if not chain:
        raise NotFoundError(f"{user} has no session {session_id!r}. `annie sessions` lists them.")

    messages: dict[Address, Message] = {}
    summary, covered = None, 0
    for session, records in reversed(chain.items()):
        said = latest(records).values()
        messages |= {Address(session, one.id): one for one in said if isinstance(one, Message)}
        for record in records:
            if isinstance(record, Summary):
                summary = record.text
                earlier, _, last = (record.through or "").rpartition("/")
                with suppress(ValueError):
                    covered = list(messages).index(Address(earlier or session, last)) + 1
    tools = {one.name for records in chain.values() for one in records if isinstance(one, Tool)}
    return Earlier(list(chain), scope, summary, list(messages.items())[covered:], tools)


def read_records(path: Path) -> Iterator[Record]:
    """A journal's readable records. Blocks."""
    with suppress(OSError), path.open("rb") as file:
        for line in reader.lines(file):
            with suppress(reader.BadLineError):
                yield from filter(None, [reader.parse(line)])


def _records(folder: Path, user: str, session_id: str) -> list[Record]:
    if not SESSION_ID.fullmatch(session_id):
        return []
    usual = journal_path(folder, user, session_id)
    # A journal is known by its header, so a renamed one is still found.
    for path in [usual] if usual.exists() else sorted(usual.parent.glob("*.jsonl")):
        records = read_records(path)
        if isinstance(header := next(records, None), Session) and header.id == session_id:
            return [header, *records]
    return []
