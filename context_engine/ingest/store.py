"""Turning chunks of journals into rows, inside the caller's transaction."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from context_engine.ingest.tailer import Chunk, ParsedLine, Reject, digest
from context_engine.memory.influence_uses import record_uses
from context_engine.recall.index import Indexable, index_messages, index_summary
from context_engine.store.queries import Connection, rows, sql
from transcripts.records import Address, End, Forgotten, Message, Session, Summary, Tool, Trace

MAX_REJECTS_SHOWN = 20


@dataclass
class Ingested:
    """What was new in a run. `rejects` holds the first few of the `rejected` lines."""

    sessions: int = 0
    messages: int = 0
    rejected: int = 0
    rejects: list[Reject] = field(default_factory=list)

    def __add__(self, other: "Ingested") -> "Ingested":
        return Ingested(
            self.sessions + other.sessions,
            self.messages + other.messages,
            self.rejected + other.rejected,
            (self.rejects + other.rejects)[:MAX_REJECTS_SHOWN],
        )


@dataclass(slots=True)
class _Stored:
    """The winning revision of a record."""

    type: str
    rev: int
    digest: int
    position: int = 0
    heard: bool = False


@dataclass(slots=True)
class _Progress:
    """A session's row, as this batch will leave it."""

    session_id: str
    last_at: datetime
    ended_at: datetime | None
    end_reason: str | None
    messages: int
    heard: int
    last_position: int
    revision: int


class _Plan:
    """Decides, record by record, what a batch changes."""

    def __init__(
        self,
        sessions: dict[str, _Progress],
        stored: dict[Address, _Stored],
        forgotten: set[Address],
    ) -> None:
        self.sessions = sessions
        self.stored = stored
        self.forgotten = forgotten
        self.writes: dict[Address, ParsedLine] = {}
        self.added: set[Address] = set()
        self.erasures: list[Address] = []
        self.rejects: list[Reject] = []

    def take(self, chunk: Chunk) -> None:
        self.rejects += chunk.rejects
        for entry in chunk.entries:
            record, session = entry.record, self.sessions.get(entry.session_id)
            # A session has no row if it was erased after its header was read.
            if session is None or isinstance(record, Session):
                continue
            if isinstance(record, End):
                session.ended_at, session.end_reason = record.at, record.reason
            elif (key := Address(entry.session_id, record.id)) in self.forgotten:
                continue
            elif isinstance(record, Forgotten):
                self.forgotten.add(key)
                self.erasures.append(key)
            elif conflict := self._revise(session, record, entry):
                line = entry.line
                self.rejects.append(Reject(chunk.path, line.number, conflict, line.raw, *key))
        session = self.sessions.get(chunk.cursor.session_id or "")
        if chunk.abandoned and session and not session.ended_at:
            session.ended_at, session.end_reason = session.last_at, "abandoned"

    def _revise(
        self, session: _Progress, record: Message | Tool | Summary | Trace, entry: ParsedLine
    ) -> str | None:
        """Plan to write the record if it is the latest revision. Return any conflict's reason."""
        key = Address(entry.session_id, record.id)
        content = digest(record.model_dump_json(exclude_defaults=True).encode())
        stored = self.stored.get(key)
        if stored is None:
            stored = self.stored[key] = _Stored(record.type, record.rev, content)
        elif stored.type != record.type:
            return f"conflict: a {stored.type} of this session has the same id"
        elif record.rev == stored.rev and content != stored.digest:
            return "conflict: this id and rev are stored with other content; raise rev to revise"
        elif record.rev <= stored.rev:
            return None
        stored.rev, stored.digest = record.rev, content
        self.writes[key] = entry

        if isinstance(record, Message):
            if not stored.position:
                self.added.add(key)
                session.last_position += 1
                session.messages += 1
                session.ended_at = session.end_reason = None
                stored.position = session.last_position
            heard = record.role != "assistant"
            session.heard += heard - stored.heard
            stored.heard = heard
            session.last_at = max(session.last_at, record.at)
            session.revision += 1
        return None


def _columns(names: str, table: Iterable[Sequence[Any]]) -> dict[str, Sequence[Any]]:
    """Rows as one array for each column, which is how a statement takes many at once."""
    columns = list(zip(*table, strict=True)) or [()] * len(names.split())
    return dict(zip(names.split(), columns, strict=True))


def _attributes(names: str, things: Iterable[object]) -> dict[str, Sequence[Any]]:
    return _columns(names, ([getattr(thing, name) for name in names.split()] for thing in things))


async def store(connection: Connection, user: str, chunks: list[Chunk]) -> Ingested:
    """Write the chunks' records, rejects and cursors. The caller has locked the user."""
    entries = [entry for chunk in chunks for entry in chunk.entries]
    created: set[str] = set()
    if headers := [entry.record for entry in entries if isinstance(entry.record, Session)]:
        names = "id started_at timezone timezone_assumed source title scope continues language"
        columns = _attributes(names, headers)
        created = {row[0] async for row in sql.add_sessions(connection, user_id=user, **columns)}

    touched = {entry.session_id for entry in entries}
    touched |= {c.cursor.session_id for c in chunks if c.abandoned and c.cursor.session_id}
    found = await rows(sql.find_progress(connection, user_id=user, session_id=list(touched)))
    plan = _Plan({row[0]: _Progress(*row) for row in found}, {}, set())
    async for row in sql.find_forgotten(connection, user_id=user, session_id=list(touched)):
        plan.forgotten.add(Address(row[0], row[1]))
    if keys := {
        (entry.session_id, entry.record.id)
        for entry in entries
        if entry.session_id not in created and not isinstance(entry.record, End | Session)
    }:
        columns = _columns("session_id id", keys)
        async for row in sql.find_revisions(connection, user_id=user, **columns):
            plan.stored[Address(row[0], row[1])] = _Stored(*row[2:])
    for chunk in chunks:
        plan.take(chunk)

    await _write(connection, user, plan)
    if titled := created & {header.id for header in headers if header.title}:
        await index_summary(connection, user, sorted(titled))
    rejects = await _set_aside(connection, user, chunks, plan.rejects)
    if plan.erasures:
        await erase(connection, user, plan.erasures)
    cursors = [chunk.cursor for chunk in chunks]
    await sql.save_cursors(
        connection,
        user_id=user,
        path=[chunk.path for chunk in chunks],
        **_attributes("session_id offset_bytes line checksum signature state", cursors),
    )
    return Ingested(len(created), len(plan.added - plan.forgotten), len(rejects), rejects)


async def _write(connection: Connection, user: str, plan: _Plan) -> None:
    messages, indexable, others = [], [], []
    for key, entry in plan.writes.items():
        record, stored = entry.record, plan.stored[key]
        if isinstance(record, Message):
            said = (record.at, record.role, record.speaker, record.text, record.interrupted)
            messages.append((*key, stored.rev, stored.digest, stored.position, *said))
            indexable.append(Indexable(*key, record.at, record.text, record.role))
        elif isinstance(record, Tool | Summary | Trace):
            body = json.dumps(record.model_dump(mode="json", exclude_none=True))
            found = (entry.line.number, record.at, record.type, body)
            others.append((*key, stored.rev, stored.digest, *found))

    if plan.sessions:
        names = "session_id last_at ended_at end_reason messages heard last_position revision"
        columns = _attributes(names, plan.sessions.values())
        await sql.save_progress(connection, user_id=user, **columns)
    if others:
        columns = _columns("session_id id rev digest line at type body", others)
        await sql.save_records(connection, user_id=user, **columns)
        written = ((entry.session_id, entry.record) for entry in plan.writes.values())
        await record_uses(connection, user, [(s, r) for s, r in written if isinstance(r, Trace)])
    if messages:
        names = "session_id id rev digest position at role speaker text interrupted"
        await sql.save_messages(connection, user_id=user, **_columns(names, messages))
        await index_messages(connection, user, indexable)


async def _set_aside(
    connection: Connection, user: str, chunks: list[Chunk], rejects: list[Reject]
) -> list[Reject]:
    """Replace the rejects of the lines that were read, and return those that are new."""
    columns = _attributes("path after_line", chunks)
    known = {row[0] async for row in sql.clear_rejects(connection, user_id=user, **columns)}
    by_digest = {
        digest(f"{reject.session_id or reject.path}:{reject.line}:".encode() + reject.raw): reject
        for reject in rejects
    }
    if not by_digest:
        return []
    columns = _attributes("path line session_id id reason raw", by_digest.values())
    saved = sql.save_rejects(connection, user_id=user, digest=list(by_digest), **columns)
    added = {row["digest"] async for row in saved if row["added"]} - known
    return [reject for value, reject in by_digest.items() if value in added]


async def erase(connection: Connection, user: str, keys: Sequence[Address]) -> None:
    """Remove records for good, with what was drawn from them. The caller has locked the user."""
    columns, sources = _columns("session_id id", keys), list(map("/".join, keys))
    await sql.erase_drawn_memories(connection, user_id=user, **columns)
    await sql.erase_uses(connection, user_id=user, source=sources, session_id=[])
    await sql.erase_records(connection, user_id=user, **columns)
    await index_summary(connection, user, sorted({session for session, _ in keys}))
