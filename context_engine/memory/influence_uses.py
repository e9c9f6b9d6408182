"""Recording what each reply was given to read, from its trace, as the journal is ingested."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from context_engine.store.queries import Connection, sql
from transcripts.records import Trace

Kind = Literal["message", "memory", "note", "session"]

MAX_USES_A_TRACE = 2000


class Use(BaseModel):
    """One thing that the model read. A message's id is `session/id`."""

    kind: Kind
    id: str = Field(min_length=1, max_length=500)
    how: Literal["briefing", "recall", "tool"]
    score: float | None = Field(None, ge=-1e9, le=1e9)


def uses_in(trace: Mapping[str, Any]) -> list[Use]:
    """A trace's `uses`, or else its recalled ids. Any program may write a trace, in any shape."""
    listed, recall = trace.get("uses"), trace.get("recall")
    if not isinstance(listed, list):
        ids = recall.get("ids") if isinstance(recall, dict) else None
        ids = ids if isinstance(ids, list) else []
        listed = [{"kind": "message", "id": id, "how": "recall"} for id in ids]
    uses = {}
    for item in listed[:MAX_USES_A_TRACE]:
        with suppress(ValidationError):
            use = Use.model_validate(item)
            uses[use.id, use.how] = use
    return list(uses.values())


async def record_uses(
    connection: Connection, user: str, traces: Iterable[tuple[str, Trace]]
) -> None:
    """Save the uses of new or revised traces, each given with its session, after their rows."""
    table = []
    for session, trace in traces:
        if trace.rev:
            await sql.clear_uses(connection, user_id=user, session_id=session, trace_id=trace.id)
        if trace.reply and len(trace.reply) <= 200:
            table += [
                (session, trace.id, trace.reply, use.id, use.how, use.score, trace.at)
                for use in uses_in(trace.model_extra or {})
            ]
    if table:
        names = ("session_id", "trace_id", "reply_id", "source", "how", "score", "at")
        columns = dict(zip(names, zip(*table, strict=True), strict=True))
        await sql.add_uses(connection, user_id=user, **columns)
