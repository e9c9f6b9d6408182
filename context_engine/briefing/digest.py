"""Putting a digest together from summaries and the agenda. It calls no model."""

import asyncio
from datetime import date, datetime, time, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel

from context_engine.agenda.schedule import has_lapsed
from context_engine.asker import Asker
from context_engine.errors import SettingError
from context_engine.language.period import period
from context_engine.memory.extractive import extract
from context_engine.store.database import Database
from context_engine.store.history import SessionInfo, transcript
from context_engine.store.queries import Connection, Row, rows, sql
from transcripts.records import Role

Span = Literal["day", "week"]

MAX_SESSIONS = 500
MAX_LOOPS = 100


class Promise(BaseModel):
    """Something left open. One that was added by hand has no session or message id."""

    at: datetime
    text: str
    session: str | None
    id: str | None
    role: Role = "user"
    speaker: str | None = None


class Digest(BaseModel):
    """The days from `first` to `last`, both included. The lists run newest first."""

    first: date
    last: date
    sessions: list[SessionInfo]
    promises: list[Promise]


async def gather(database: Database, asker: Asker, span: Span, on: str | None) -> Digest:
    """The day `on`, today by default, or the week from Monday to Sunday that holds it."""
    user, zone, now = asker.user, asker.zone, asker.now()
    try:
        first = (period(on, None, now)[0] or now).astimezone(zone).date()
    except SettingError:
        raise SettingError("on should be a day, such as 2026-03-04 or yesterday.") from None
    first -= timedelta(first.weekday() if span == "week" else 0)
    after = first + timedelta(7 if span == "week" else 1)
    since, until = (datetime.combine(day, time(), zone) for day in (first, after))

    async with database.connection(user) as connection:
        found = await rows(
            sql.list_sessions_between(
                connection, user_id=user, since=since, until=until, limit=MAX_SESSIONS
            )
        )
        briefs = [await _brief(connection, user, row, zone) for row in found]
        loops = sql.list_open_loops(connection, user_id=user, until=until, limit=MAX_LOOPS)
        promises = [Promise(**row) async for row in loops if not has_lapsed(row, first)]
    for promise in promises:
        promise.at = promise.at.astimezone(zone)
    return Digest(
        first=first,
        last=after - timedelta(1),
        sessions=briefs,
        promises=sorted(promises, key=lambda promise: promise.at, reverse=True),
    )


async def _brief(connection: Connection, user: str, row: Row, zone: ZoneInfo) -> SessionInfo:
    title, summary = row["summary_title"], row["summary"]
    if summary is None:
        said = await transcript(connection, user, row["session_id"], zone)
        quoted = await asyncio.to_thread(extract, said.messages)
        title, summary = quoted.title, quoted.text
    return SessionInfo(
        id=row["session_id"],
        started_at=row["started_at"].astimezone(zone),
        title=row["title"] or title,
        summary=summary,
        messages=row["messages"],
    )
