"""Sessions and their transcripts, as the commands and the API show them."""

from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import BaseModel, Field

from context_engine.errors import NotFoundError
from context_engine.language.text import clip
from context_engine.store.queries import Connection, Row, rows, sql
from transcripts.records import SESSION_ID, Role

TITLE_CHARS = 60
IfAny = Annotated[str | None, Field(exclude_if=lambda value: value is None)]


class SessionInfo(BaseModel):
    """A session in a list. Until it has a title, its first words stand in."""

    id: str
    started_at: datetime
    title: str | None
    summary: str | None
    messages: int
    source: IfAny = None
    scope: IfAny = None


class Said(BaseModel):
    """A message in its latest revision."""

    id: str
    at: datetime
    role: Role
    speaker: str | None
    text: str
    interrupted: bool


class Transcript(BaseModel):
    """A session's messages, in order."""

    id: str
    started_at: datetime
    ended_at: datetime | None
    title: str | None
    summary: str | None
    scope: str | None
    continues: str | None
    messages: list[Said]
    source: IfAny = None


async def list_sessions(
    connection: Connection,
    user: str,
    zone: ZoneInfo,
    limit: int | None,
    offset: int,
    until: datetime | None = None,
) -> list[SessionInfo]:
    return [
        SessionInfo(
            id=row["session_id"],
            started_at=row["started_at"].astimezone(zone),
            title=row["title"] or (row["opening"] and clip(row["opening"], TITLE_CHARS)),
            summary=row["summary"],
            messages=row["messages"],
            source=row["source"],
            scope=row["scope"],
        )
        async for row in sql.list_sessions(
            connection, user_id=user, limit=limit, offset=offset, until=until
        )
    ]


async def find_session(connection: Connection, user: str, session: str) -> Row:
    if SESSION_ID.fullmatch(session):
        row: Row | None = await sql.find_session(connection, user_id=user, session_id=session)
        if row:
            return row
    raise NotFoundError(f"{user} has no session {session[:200]!r}. `annie sessions` lists them.")


async def transcript(connection: Connection, user: str, session: str, zone: ZoneInfo) -> Transcript:
    row = await find_session(connection, user, session)
    messages = await rows(sql.list_messages(connection, user_id=user, session_id=session))

    def local(row: Row) -> dict[str, object]:
        return {k: v.astimezone(zone) if isinstance(v, datetime) else v for k, v in row.items()}

    return Transcript.model_validate(local(row) | {"messages": list(map(local, messages))})
