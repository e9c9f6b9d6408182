"""The journal's records, format 1: one definition for every writer and reader."""

import json
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AwareDatetime, BaseModel, Field

VERSION = 1
USER_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,62}")
SESSION_ID = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._:+@=-]{0,199}")

Role = Literal["user", "assistant", "other"]
SessionId = Annotated[str, Field(pattern=f"^{SESSION_ID.pattern}$")]
RecordId = Annotated[str, Field(min_length=1, max_length=200)]


class Address(NamedTuple):
    """Where a record is. As text it is `session/id`; only the id may hold a slash."""

    session: str
    id: str

    def __str__(self) -> str:
        return f"{self.session}/{self.id}"

    @classmethod
    def parse(cls, text: str) -> Self:
        """Without a slash, the text names a session and the id is empty."""
        return cls(*text.partition("/")[::2])


class Session(BaseModel):
    """The first line of a journal."""

    type: Literal["session"] = "session"
    v: int = VERSION
    id: SessionId
    user: str
    started_at: AwareDatetime
    timezone: str | None = None
    language: str | None = None
    timezone_assumed: bool = False
    source: str | None = None
    title: str | None = None
    scope: str | None = None
    continues: SessionId | None = None


class _Revisable(BaseModel):
    type: str
    id: RecordId
    at: AwareDatetime
    rev: int = Field(0, ge=0, lt=2**31)


class Message(_Revisable):
    """Something that was said or typed."""

    type: Literal["message"] = "message"
    role: Role
    text: str
    speaker: str | None = None
    interrupted: bool = False


class Tool(_Revisable):
    """A tool call and its result."""

    type: Literal["tool"] = "tool"
    name: str
    input: Any = None
    output: Any = None
    error: bool = False


class Summary(_Revisable):
    """What stood in for the messages up to `through` once they left the model's context."""

    type: Literal["summary"] = "summary"
    origin: str = "compaction"
    through: str | None = None
    text: str
    block: dict[str, Any] | None = None


class Trace(_Revisable, extra="allow"):
    """How one turn went: timings, token counts, context edits, recalled ids and errors."""

    type: Literal["trace"] = "trace"
    reply: str | None = None


class End(BaseModel):
    """The last line of a finished session."""

    type: Literal["end"] = "end"
    at: AwareDatetime
    reason: str | None = None


class Forgotten(BaseModel):
    """What is left, in place, of an erased record."""

    type: Literal["forgotten"] = "forgotten"
    id: RecordId


Record = Session | Message | Tool | Summary | Trace | End | Forgotten


def latest(records: Iterable[Record]) -> dict[str, Message | Tool | Summary | Trace]:
    """One session's records by id, in order, each at its highest revision and none forgotten."""
    found: dict[str, Message | Tool | Summary | Trace] = {}
    forgotten = set()
    for record in records:
        if isinstance(record, Forgotten):
            forgotten.add(record.id)
        elif (
            isinstance(record, _Revisable) and record.rev > found.setdefault(record.id, record).rev
        ):
            found[record.id] = record
    return {id: record for id, record in found.items() if id not in forgotten}


def _timestamp(moment: datetime) -> str:
    # RFC 3339 has no offsets with seconds, which some zones had until 1972.
    if (moment.utcoffset() or timedelta()) % timedelta(minutes=1):
        moment = moment.astimezone(UTC)
    return moment.isoformat(timespec="milliseconds")


def encode(record: Record) -> bytes:
    """The record as one line, without the optional keys that are empty."""
    fields = {
        key: _timestamp(value) if isinstance(value, datetime) else value
        for key, value in record.model_dump(exclude_none=True).items()
        if value or key not in ("rev", "interrupted", "error", "timezone_assumed")
    }
    line = json.dumps(fields, ensure_ascii=False, separators=(",", ":"), default=str)
    # A lone surrogate has no UTF-8 form; its backslash escape is the JSON for it.
    return line.encode(errors="backslashreplace") + b"\n"
