"""What curated memory adds to a briefing."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from zoneinfo import ZoneInfo

from context_engine.language.en.words import bare_words
from context_engine.language.text import clip
from context_engine.memory.records import Kind, Note
from context_engine.memory.selection import RULES
from context_engine.recall.saved import memory_hit, overtaken
from context_engine.store.history import Said
from context_engine.store.queries import Connection, Row, sql
from transcripts.records import Address

FACTS = "What the user has told you, newest first:"
NOTES = "Your notes:"
PROCEDURES = "Ways that have worked:"

BRIEFED = {"fact": 300, "procedure": 5}
LINE_CHARS, NOTE_CHARS = 500, 3000


@dataclass(frozen=True)
class SectionItem:
    """A memory or a note as one line. `short` stands in if that does not fit."""

    id: str
    line: str
    short: str | None = None
    #: The messages that say the same, so that neither it nor they need be shown twice.
    copies: Collection[Address] = ()
    #: The ids of any other memories that the line holds.
    others: Collection[str] = ()


@dataclass(frozen=True)
class Section:
    """Standing knowledge, such as rules, notes or facts. Earlier items matter more."""

    heading: str
    items: Sequence[SectionItem]


@dataclass
class RecentSession:
    """A session in which someone spoke, with its last messages."""

    id: str
    last_at: datetime
    zone: ZoneInfo
    size: int
    title: str | None
    summary: str | None
    mood: str | None
    language: str
    messages: list[Said] = field(default_factory=list)
    #: By id, what to write before each message that no longer holds.
    marks: dict[str, str] = field(default_factory=dict)


async def standing(
    connection: Connection,
    user: str,
    scope: str | None,
    files: list[Note],
    talks: list[RecentSession],
    now: datetime,
    *,
    rules: bool,
) -> list[Section]:
    """The briefing's sections of curated memory, the most needed first."""
    said = {
        (talk.id, m.id): bare_words(m.text)
        for talk in talks
        for m in talk.messages
        if m.id not in talk.marks
    }

    language = talks[0].language if talks else "en"

    def item(row: Row) -> SectionItem:
        if row["kind"] == "rule":
            return SectionItem(row["id"], f"- {row['text']}")
        hit, words = memory_hit(row, now, language), bare_words(row["text"])
        hit.text = clip(hit.text, LINE_CHARS)
        copies = [a for a in map(Address.parse, row["sources"]) if said.get(a) == words]
        return SectionItem(hit.id, f"- {hit.line(now)}", copies=copies)

    async def section(heading: str, kind: Kind) -> Section:
        limit = BRIEFED.get(kind)
        found = sql.list_in_force(connection, user_id=user, scope=scope, kind=kind, limit=limit)
        return Section(heading, [item(row) async for row in found if not row["agenda"]])

    notes = [
        SectionItem(n.id, f"- {n.path}: {_flat(n.text or '')}", f"- {n.path} (view it if needed)")
        for n in sorted(files, key=lambda note: note.at, reverse=True)
    ]
    return [
        *([await section(RULES, "rule")] if rules else []),
        Section(NOTES, notes),
        await section(FACTS, "fact"),
        await section(PROCEDURES, "procedure"),
    ]


def _flat(text: str) -> str:
    flat = " / ".join(filter(str.strip, text[:NOTE_CHARS].splitlines()))
    return flat + " … (view it for the rest)" * (len(text) > NOTE_CHARS)


async def mark_talks(
    connection: Connection, user: str, scope: str | None, talks: list[RecentSession]
) -> None:
    """Mark the messages that no longer hold."""
    said = [Address(talk.id, m.id) for talk in talks for m in talk.messages if m.role == "user"]
    ended = await overtaken(connection, user, scope, said, None)
    for talk in talks:
        for message in talk.messages:
            if why := ended.get(Address(talk.id, message.id)):
                talk.marks[message.id] = why.mark
                talk.summary = talk.title = None  # they may repeat the old value, unmarked
