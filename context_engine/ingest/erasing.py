"""Erasing from memories and notes, by the same rules in the database and in the home's dumps."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Any

from context_engine.asker import USER
from context_engine.store.queries import Connection, Row, rows, sql
from context_engine.store.sealing import Seal
from transcripts.ledger import Erased
from transcripts.phrases import plain
from transcripts.records import Address

Fields = Row | Mapping[str, Any]

_EVER = datetime.min.replace(tzinfo=UTC)


def memory_wording(memory: Fields) -> str:
    """All the words of a memory."""
    subject = None if memory["subject"] == USER else memory["subject"]
    return "\n".join(filter(None, (memory["text"], subject, memory["key"], memory["object"])))


def memory_print(memory: Fields) -> str:
    """What identifies a memory under any id."""
    return plain(f"memory {memory_wording(memory)}")


def was_forgotten(memory: Fields, erased: Erased) -> bool:
    """Whether a memory from a file that has neither ids nor dates says what was forgotten."""
    return erased.covers(memory_print(memory), _EVER)


async def erase_stored(connection: Connection, user: str, erased: Erased, seal: Seal) -> list[str]:
    """Erase from the rows of a locked user, and return the ids that went whole."""
    held = await rows(sql.held_memories(connection, user_id=user))
    memories, notes = [row["id"] for row in held if _is_gone(row, erased)], []
    await sql.erase_memories(connection, user_id=user, id=memories)
    for id, text in _redacted(await rows(sql.held_notes(connection, user_id=user)), erased, seal):
        if text is None:
            notes.append(id)
        else:
            left = {"text": seal.close(text), "chars": len(text)}
            await sql.redact_note(connection, user_id=user, id=id, **left)
    await sql.erase_notes(connection, user_id=user, id=notes)
    return memories + notes


def erase_dumped(dump: dict[str, Any], erased: Erased, seal: Seal) -> None:
    """Erase from a dump, in place."""

    def timed(row: dict[str, Any], field: str) -> Fields:
        return {**row, field: datetime.fromisoformat(row[field])}

    dump["memories"] = [m for m in dump["memories"] if not _is_gone(timed(m, "valid_from"), erased)]
    notes = {note["id"]: note for note in dump["notes"]}
    for id, text in _redacted([timed(note, "at") for note in notes.values()], erased, seal):
        if text is None:
            del notes[id]
        else:
            notes[id] |= {"text": seal.close(text), "chars": len(text)}
    dump["notes"] = list(notes.values())


def _is_gone(memory: Fields, erased: Erased) -> bool:
    def is_drawn_from(source: Address) -> bool:
        # Age takes a memory only with the last session that said it, and then names it.
        return source.session not in erased.expired and erased.is_forgotten(source)

    return (
        memory["id"] in erased.memories
        or any(is_drawn_from(Address.parse(source)) for source in memory["sources"])
        or erased.holds(memory_wording(memory), memory["valid_from"])
    )


def _redacted(
    notes: Iterable[Fields], erased: Erased, seal: Seal
) -> Iterator[tuple[str, str | None]]:
    """The versions that lose something, each with what is left, or None if it goes whole."""
    # Versions share most of their lines.
    ever = cache(lambda line: erased.covers(line, _EVER))
    for note in notes:
        at, text = note["at"], seal.open(note["text"]) or ""
        lines = text.splitlines(keepends=True)
        kept = "".join(line for line in lines if not (ever(line) and erased.covers(line, at)))
        if erased.covers(note["path"], at):
            yield note["id"], None
        elif kept != text:
            yield note["id"], kept if kept.strip() and note["status"] != "pending" else None
