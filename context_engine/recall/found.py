"""The texts behind ranked entries. They are read afresh, so that none is stale."""

from collections.abc import Collection, Container, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from context_engine.language.dating import speakers_zone
from context_engine.language.terms import is_english, terms
from context_engine.recall.excerpts import highlights
from context_engine.recall.hit import Hit
from context_engine.recall.saved import Overtaken, memory_hit, overtaken
from context_engine.recall.shortlist import Filter
from context_engine.store.queries import Connection, Row, rows, sql
from context_engine.store.sealing import Seal
from transcripts.records import Address


@dataclass
class Found:
    """Rows by their entries' numbers, as far as they still exist and the scope may see them."""

    messages: dict[int, Row]
    memories: dict[int, Row] = field(default_factory=dict)
    notes: dict[int, Row] = field(default_factory=dict)
    overtaken: dict[Address, Overtaken] = field(default_factory=dict)

    @classmethod
    async def read(
        cls,
        connection: Connection,
        user: str,
        only: Filter,
        seqs: Collection[int],
        now: datetime,
        *,
        remarks: bool,
    ) -> Self:
        among = {"user": user, "scope": only.scope}
        said = await rows(sql.list_found_messages(connection, seqs=[*seqs], **among))
        self = cls({row["seq"]: row for row in said})
        if rest := [seq for seq in seqs if seq not in self.messages]:
            memories = sql.list_found_memories(connection, seqs=rest, all=only.saved, **among)
            self.memories = {row["seq"]: row async for row in memories}
            if len(self.memories) < len(rest):
                notes = sql.list_found_notes(connection, seqs=rest, **among)
                self.notes = {row["seq"]: row async for row in notes}
        if remarks:
            addresses = [Address(row["session"], row["id"]) for row in said]
            self.overtaken = await overtaken(connection, user, only.scope, addresses, now.tzinfo)
        return self

    def hits(
        self,
        scores: Mapping[int, float],
        wanted: Container[str],
        only: Filter,
        now: datetime,
        language: str,
        seal: Seal,
    ) -> list[Hit]:
        """Best first. A memory that only repeats a message is left to that message."""
        said = {f"{row['session']}/{row['id']}": row["text"] for row in self.messages.values()}
        present = set(map("/".join, only.exclude))
        hits = []
        for seq, score in scores.items():
            spoken, score = language, round(score, 3)
            if row := self.messages.get(seq):
                hit, spoken = self._message(row, now, score), row["language"]
            elif row := self.notes.get(seq):
                hit = _note(row, seal.open(row["text"]), now, score)
            elif (row := self.memories.get(seq)) and not _repeats(row, said, present, language):
                hit = memory_hit(row, now, language, score)
            else:
                continue
            hit.spans = highlights(hit.text, wanted, spoken)
            hits.append(hit)
        return hits

    def _message(self, row: Row, now: datetime, score: float) -> Hit:
        why = self.overtaken.get(Address(row["session"], row["id"]))
        said_at = row["at"].astimezone(speakers_zone(row["timezone"], now.tzinfo))
        return Hit(
            **dict(row) | {"at": row["at"].astimezone(now.tzinfo)},
            score=score,
            remark=why.remark if why else None,
            said_at=said_at if is_english(row["language"]) else None,
        )


def _note(row: Row, text: str, now: datetime, score: float) -> Hit:
    return Hit(
        session="",
        id=row["id"],
        at=row["at"].astimezone(now.tzinfo),
        role="assistant",
        speaker=None,
        text=text,
        score=score,
        kind="note",
        remark=f"in {row['path']}",
    )


def _repeats(memory: Row, said: Mapping[str, str], present: set[str], language: str) -> bool:
    """Whether a fact has no word that its source lacks, and that is found or in the prompt."""
    if memory["kind"] == "procedure" or memory["due_at"] or memory["worded"]:
        return False
    if memory["origin"] in ("user", "extraction") and len(memory["sources"]) == 1:
        return memory["sources"][0] in present or memory["sources"][0] in said
    own = set(terms(memory["text"], language))
    texts = (said[source] for source in memory["sources"] if source in said)
    return any(own.issubset(terms(text, language)) for text in texts)
