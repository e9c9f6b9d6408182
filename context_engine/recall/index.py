"""Writing the keyword index, inside the transaction that writes the messages."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, tzinfo
from enum import IntEnum
from functools import partial
from typing import NamedTuple

from context_engine.language.en.dates import find_dates
from context_engine.language.en.vocabulary import OPENS_QUESTION, TIME_WORDS
from context_engine.language.en.words import terms
from context_engine.settings import zone
from context_engine.store.database import Database
from context_engine.store.queries import Connection, rows, sql

# A message about a whole season or year says little about any one day of it.
MAX_MENTION_DAYS = 31
MAX_MENTIONS = 8
_REBUILD_PAGE = 2000
# Characters above which a message takes longer to describe than to hand to a thread.
_LONG = 2000
_NAME = re.compile(r"[a-z] (?:[A-Z]\w|\d)")
_SENTENCE_END = re.compile(r"[.!。！]\s+\w|[。！]\w")


class Trait(IntEnum):
    """What ranking needs to know about the shape of a message, a bit each."""

    ASKS = 1
    ONLY_ASKS = 2
    TELLS_TIME = 4
    NAMES = 8


class Indexable(NamedTuple):
    """What the index reads of a message."""

    session: str
    id: str
    at: datetime
    text: str


async def index_messages(connection: Connection, user: str, messages: Sequence[Indexable]) -> None:
    """Make new or revised messages findable when the caller's transaction commits."""
    latest = {(message.session, message.id): message for message in messages}
    if not latest:
        return
    sessions, ids = zip(*latest, strict=True)
    calendars = {}
    for session, name in await rows(
        sql.list_session_zones(connection, user=user, sessions=list(set(sessions)))
    ):
        with suppress(ValueError):
            calendars[session] = name and zone(name)
    entries = []
    # A batch can take seconds, which neither calls nor other users' lines may wait out.
    for said in latest.values():
        describe = partial(_describe, said, calendars.get(said.session))
        entries.append(await asyncio.to_thread(describe) if len(said.text) > _LONG else describe())
        await asyncio.sleep(0)
    await sql.delete_message_entries(connection, user=user, sessions=sessions, ids=ids)
    await _insert(connection, user, entries)


async def index_summary(connection: Connection, user: str, sessions: Sequence[str]) -> None:
    """Index these sessions' titles and summaries as they now stand. Call it when any changes."""
    if not (sessions := sorted(set(sessions))):
        return
    await sql.lock_search_user(connection, user=user)
    entries = [
        _Entry(session, None, " ".join(dict.fromkeys(terms(text))), None, 0, len(text))
        for session, text in await rows(
            sql.list_session_topics(connection, user=user, sessions=sessions)
        )
        if text is not None
    ]
    await sql.delete_summary_entries(connection, user=user, sessions=sessions)
    await _insert(connection, user, entries)


async def rebuild(database: Database, user: str) -> None:
    """Index a user's messages again, leaving them to be embedded. Search works throughout."""
    async with database.connection(user) as connection:
        sessions = await rows(sql.list_indexable_sessions(connection, user=user))
    for (session,) in sessions:
        after: int | None = 0
        while after is not None:
            async with database.transaction(user) as connection:
                after = await _rebuild_page(connection, user, session, after)
    async with database.connection(user) as connection:
        await sql.renew_search_epoch(connection, user=user)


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
    messages = [Indexable(session, row["id"], row["at"], row["text"]) for row in page]
    await index_messages(connection, user, messages)
    if len(page) == _REBUILD_PAGE:
        return int(page[-1]["position"])
    await index_summary(connection, user, [session])
    return None


class _Entry(NamedTuple):
    session: str
    id: str | None
    terms: str
    days: str | None
    traits: int
    chars: int


def _describe(message: Indexable, calendar: tzinfo | None) -> _Entry:
    text, at = message.text, message.at
    with suppress(OverflowError):
        at = at.astimezone(calendar) if calendar else at
    mentions = find_dates(text, at, ahead=True)[:MAX_MENTIONS]
    days = {
        str(day)
        for mention in mentions
        if (mention.last - mention.first).days < MAX_MENTION_DAYS
        for day in range(mention.first.toordinal(), mention.last.toordinal() + 1)
    }
    found = terms(text)
    traits = Trait.TELLS_TIME if mentions or not TIME_WORDS.isdisjoint(found) else 0
    if _NAME.search(text):
        traits |= Trait.NAMES
    # A recogniser may give no punctuation at all.
    unmarked = text[-1:].isalnum() and OPENS_QUESTION.match(text)
    if unmarked or "?" in text or "？" in text:
        traits |= Trait.ASKS
        if (unmarked or text.rstrip()[-1] in "?？") and not _SENTENCE_END.search(text):
            traits |= Trait.ONLY_ASKS
    listed = " ".join(sorted(days)) or None
    return _Entry(message.session, message.id, " ".join(found), listed, traits, len(text))


async def _insert(connection: Connection, user: str, entries: list[_Entry]) -> None:
    if entries:
        names = ("sessions", "ids", "terms", "days", "traits", "chars")
        columns = dict(zip(names, zip(*entries, strict=True), strict=True))
        await sql.insert_search_entries(connection, user=user, **columns)
