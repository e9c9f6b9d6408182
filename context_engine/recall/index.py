"""Writing the keyword index, inside the transaction that writes the messages."""

import asyncio
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from context_engine.recall.entries import Description, describe, describe_summary
from context_engine.recall.entries import Trait as Trait  # released here
from context_engine.store.database import Database
from context_engine.store.queries import Connection, rows, sql

_REBUILD_PAGE = 2000
_REFRESH_PAGE = 500
# Characters above which a message takes longer to describe than to hand to a thread.
_LONG = 600


class Indexable(NamedTuple):
    """What the index reads of a message."""

    session: str
    id: str
    at: datetime
    text: str
    role: str = "user"


async def index_messages(connection: Connection, user: str, messages: Sequence[Indexable]) -> None:
    """Make new or revised messages findable when the caller's transaction commits."""
    latest = {(message.session, message.id): message for message in messages}
    if not latest:
        return
    sessions, ids = zip(*latest, strict=True)
    found = sql.list_session_ways(connection, user=user, sessions=list(set(sessions)))
    ways = {session: (zone, language) async for session, zone, language in found}
    entries = [
        await _gently(
            partial(describe, said.text, said.at, *ways[said.session], own=said.role == "user"),
            len(said.text),
        )
        for said in latest.values()
    ]
    await sql.delete_message_entries(connection, user=user, sessions=sessions, ids=ids)
    await sql.insert_search_entries(
        connection, user=user, sessions=sessions, ids=ids, **_columns(entries)
    )


async def index_summary(connection: Connection, user: str, sessions: Sequence[str]) -> None:
    """Index these sessions' titles and summaries as they now stand. Call it when any changes."""
    if not (sessions := sorted(set(sessions))):
        return
    await sql.lock_search_user(connection, user=user)
    entries = await _summaries(connection, user, sessions)
    await sql.delete_summary_entries(connection, user=user, sessions=sessions)
    if entries:
        columns = _columns(list(entries.values()))
        await sql.insert_search_entries(
            connection, user=user, sessions=list(entries), ids=[None] * len(entries), **columns
        )


async def rebuild(database: Database, user: str) -> None:
    """Index a user's messages again, leaving them to be embedded. Search works throughout."""
    async with database.connection(user) as connection:
        sessions = await rows(sql.list_indexable_sessions(connection, user=user))
    for (session,) in sessions:
        after: int | None = 0
        while after is not None:
            async with database.transaction(user) as connection:
                after = await _rebuild_page(connection, user, session, after)
    async with database.transaction(user) as connection:
        await sql.lock_search_user(connection, user=user)
        await sql.enter_saved(connection, user=user)
        await sql.renew_search_epoch(connection, user=user)


async def refresh(connection: Connection, user: str) -> list[int]:
    """Read the next entries again by today's rules, if any wait for that, and return their numbers.

    They keep their vectors. The caller has locked the user.
    """
    page = await rows(sql.list_entries_to_refresh(connection, user=user, count=_REFRESH_PAGE))
    titled = [row["session_id"] for row in page if row["text"] is None]
    summaries = await _summaries(connection, user, titled)
    entries = [
        summaries[session]
        if text is None
        else await _gently(partial(describe, text, at, zone, language, own=own), len(text))
        for _, session, text, at, own, zone, language in page
    ]
    if seqs := [row["seq"] for row in page]:
        await sql.refresh_entries(connection, user=user, seqs=seqs, **_columns(entries))
    last = seqs[-1] if len(page) == _REFRESH_PAGE else None
    await sql.mark_refreshed(connection, user=user, seq=last)
    return seqs


async def unembedded(connection: Connection, user: str) -> int:
    """How many of the user's messages wait for their vectors."""
    return int(await sql.count_unembedded(connection, user=user))


async def _rebuild_page(connection: Connection, user: str, session: str, after: int) -> int | None:
    await sql.lock_search_user(connection, user=user)
    page = await rows(
        sql.list_indexable_messages(
            connection, user=user, session=session, after=after, count=_REBUILD_PAGE
        )
    )
    messages = [Indexable(session, row["id"], row["at"], row["text"], row["role"]) for row in page]
    await index_messages(connection, user, messages)
    if len(page) == _REBUILD_PAGE:
        return int(page[-1]["position"])
    await index_summary(connection, user, [session])
    return None


async def _summaries(
    connection: Connection, user: str, sessions: Sequence[str]
) -> dict[str, Description]:
    found = sql.list_session_topics(connection, user=user, sessions=sessions)
    return {session: describe_summary(text, language) async for session, text, language in found}


async def _gently(work: Callable[[], Description], chars: int) -> Description:
    """A batch can take seconds, which neither calls nor other users' lines may wait out."""
    await asyncio.sleep(0)
    return await asyncio.to_thread(work) if chars > _LONG else work()


def _columns(entries: list[Description]) -> dict[str, Any]:
    return dict(zip(Description._fields, zip(*entries, strict=True), strict=True))
