"""All that the database holds of one user, read at one moment."""

from dataclasses import dataclass
from typing import Any, Self

from context_engine.language.en.topics import topics
from context_engine.store.database import Database
from context_engine.store.queries import Row, rows, sql
from context_engine.store.sealing import Seal
from transcripts.records import Address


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

    def terms(self, message: Row) -> set[str]:
        """A message's English terms: the index's, if it has them."""
        return (
            topics(message["text"]) if message["terms"] is None else set(message["terms"].split())
        )

    @classmethod
    async def read(cls, database: Database, user: str, seal: Seal) -> Self:
        async with (
            database.connection(user) as connection,
            connection.transaction(isolation="repeatable_read", readonly=True),
        ):
            return cls(
                {r[0]: r async for r in sql.held_sessions(connection, user_id=user)},
                {Address(r[0], r[1]): r async for r in sql.held_messages(connection, user_id=user)},
                {
                    Address(r[0], r[1]): {**r, "body": seal.open_record(r["body"])}
                    async for r in sql.held_records(connection, user_id=user)
                },
                {r[0]: r async for r in sql.held_memories(connection, user_id=user)},
                [
                    {**r, "text": seal.open(r["text"])}
                    async for r in sql.held_notes(connection, user_id=user)
                ],
                await rows(sql.held_rejects(connection, user_id=user)),
                seal,
            )
