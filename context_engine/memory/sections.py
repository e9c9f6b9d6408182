"""What curated memory adds to a briefing."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from zoneinfo import ZoneInfo

from context_engine.language.en.words import bare_words
from context_engine.memory.extractive import Loop, find_loops
from context_engine.memory.records import Kind, Memory, Note
from context_engine.memory.selection import OUTDATED, RULES, drawn_from, has_lapsed, in_force, line
from context_engine.store.history import Said
from context_engine.store.queries import Connection
from transcripts.records import Address

FACTS = "What the user has told you, newest first:"
LOOPS = "Still to do:"
NOTES = "Your notes:"
PROCEDURES = "Ways that have worked:"
DONE = "[since done] "

BRIEFED = {"fact": 300, "loop": 40, "procedure": 5}
NOTE_CHARS = 3000


@dataclass(frozen=True)
class SectionItem:
    """A memory or a note as one line. `short` stands in if that does not fit."""

    id: str
    line: str
    short: str | None = None
    #: The messages that say the same, so that neither it nor they need be shown twice.
    copies: Collection[Address] = ()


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
    loops: list[Loop] | None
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

    def item(memory: Memory) -> SectionItem:
        if memory.kind == "rule":
            return SectionItem(memory.id, f"- {memory.text}")
        copies = [a for a in memory.addresses if said.get(a) == bare_words(memory.text)]
        return SectionItem(memory.id, f"- {line(memory, now)}", copies=copies)

    async def section(heading: str, kind: Kind) -> Section:
        found = await in_force(connection, user, scope, kind, BRIEFED.get(kind))
        return Section(heading, [item(memory) for memory in found if not has_lapsed(memory, now)])

    notes = [
        SectionItem(n.id, f"- {n.path}: {_flat(n.text or '')}", f"- {n.path} (view it if needed)")
        for n in sorted(files, key=lambda note: note.at, reverse=True)
    ]
    return [
        *([await section(RULES, "rule")] if rules else []),
        await section(LOOPS, "loop"),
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
    """Mark the messages that no longer hold, and drop the promises that are tracked as loops."""
    said = [Address(talk.id, m.id) for talk in talks for m in talk.messages if m.role == "user"]
    said += [Address(talk.id, loop.id) for talk in talks for loop in talk.loops or ()]
    drawn = await drawn_from(connection, user, scope, said)
    tracked = {address for address, memory, _ in drawn if memory.kind == "loop"}
    ended = {address: memory for address, memory, _ in drawn if memory.valid_to}
    for talk in talks:
        if any(session == talk.id for session, _ in tracked):
            loops = find_loops(talk.messages) if talk.loops is None else talk.loops
            talk.loops = [loop for loop in loops if (talk.id, loop.id) not in tracked]
        for message in talk.messages:
            if memory := ended.get(Address(talk.id, message.id)):
                talk.marks[message.id] = DONE if memory.kind == "loop" else OUTDATED
                talk.summary = talk.title = None  # they may repeat the old value, unmarked
