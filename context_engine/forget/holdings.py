"""What the database holds of one user, read at one moment."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from context_engine.language.en.topics import topics
from context_engine.store.database import STATEMENT_SECONDS, Database
from context_engine.store.queries import Row, rows, sql
from context_engine.store.sealing import Seal
from transcripts.records import Address

#: Each term may cost a pass over the index. Beyond this many, reading everything is quicker.
MAX_LOOKED_UP = 200


class TooWideError(Exception):
    """A choice needs all of the user's sessions."""


def terms_of(message: Row) -> set[str]:
    """A message's English terms: the index's, if it has them."""
    return topics(message["text"]) if message["terms"] is None else set(message["terms"].split())


@dataclass(frozen=True)
class Holdings:
    """Accents, escapes and word forms are beyond SQL, so the rows are searched in Python."""

    sessions: dict[str, Row]
    #: In the order of each session.
    messages: dict[Address, Row]
    #: Bodies and notes are decrypted.
    records: dict[Address, dict[str, Any]]
    memories: dict[str, Row]
    #: Each file's versions, oldest first.
    notes: list[dict[str, Any]]
    rejects: list[Row]
    seal: Seal
    #: The sessions whose messages and records are here, or None for all.
    within: frozenset[str] | None
    #: Those of some terms that people have said in the other sessions. It blocks.
    said_elsewhere: Callable[[set[str]], set[str]]

    @classmethod
    async def read(
        cls, database: Database, user: str, seal: Seal, within: frozenset[str] | None = None
    ) -> Self:
        loop = asyncio.get_running_loop()
        among = {"user_id": user, "within": None if within is None else list(within)}

        async def find(terms: set[str]) -> set[str]:
            async with database.connection(user) as connection:
                found = sql.list_said_elsewhere(connection, terms=list(terms), **among)
                return {row[0] async for row in found}

        def said_elsewhere(terms: set[str]) -> set[str]:
            if within is None or not terms:
                return set()
            if len(terms) > MAX_LOOKED_UP:
                raise TooWideError
            return asyncio.run_coroutine_threadsafe(find(terms), loop).result(STATEMENT_SECONDS)

        async with database.transaction(user, snapshot=True) as connection:
            return cls(
                {r[0]: r async for r in sql.held_sessions(connection, user_id=user)},
                {Address(r[0], r[1]): r async for r in sql.held_messages(connection, **among)},
                {
                    Address(r[0], r[1]): {**r, "body": seal.open_record(r["body"])}
                    async for r in sql.held_records(connection, **among)
                },
                {r[0]: r async for r in sql.held_memories(connection, user_id=user)},
                [
                    {**r, "text": seal.open(r["text"])}
                    async for r in sql.held_notes(connection, user_id=user)
                ],
                await rows(sql.held_rejects(connection, user_id=user)),
                seal,
                within,
                said_elsewhere,
            )
