"""A chat's turns, and finding them again in the journals once the server has forgotten them."""

import hashlib
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from transcripts.records import Message, Record, Session, Trace
from voice.clients.openai.history import History, digest
from voice.clients.openai.shapes import MAX_MESSAGES
from voice.context import Entry
from voice.conversation.resume import read_records
from voice.skills.skill import Result

#: A chat is looked for in this many of a user's latest journals.
JOURNALS = 200

Calls = Mapping[str, tuple[str, object]]


@dataclass
class Exchange:
    """A turn as the client has it, and what it takes to answer it again."""

    asked: bytes
    entry: Entry = None
    before: Result | None = None
    """What "that" meant until this turn."""
    done: Result | None = None
    """What a skill changed for it."""
    acted: bool = False
    said: str = ""
    """The words of all its responses."""
    words: str = ""
    calls: Calls = field(default_factory=dict)
    """With `words`, its last response."""
    handed: set[str] = field(default_factory=set)
    reply: bytes = digest("")
    ours: bool = True
    """False if only the client's history tells of it."""


class Mark(BaseModel):
    """What a turn's trace says of its chat. The words are in the journal's messages alone."""

    key: str
    at: int = Field(ge=0, le=MAX_MESSAGES)
    after: str
    """The `hint` of the turn before it, which may not be recorded."""
    acted: bool
    handed: list[str]
    resends: bool
    whole: bool


@dataclass
class Past:
    """A chat as its journals have it. The default is a new one."""

    turns: list[Exchange] = field(default_factory=list)
    session: str | None = None
    resends: bool = False
    """Whether its client is known to send the history."""
    whole: bool = True
    """Whether its journals hold just the turns that the client has."""
    age: float = 0
    latest: bool = False
    """Whether the user has said nothing since."""


def key_of(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=8).hexdigest()


def hint(asked: bytes) -> str:
    """Enough of a digest to tell two turns apart, and too little to guess their words from."""
    return asked[:2].hex()


def recorded(folder: Path, key: str, history: History, within: float) -> list[Past]:
    """The chats with this key in a user's folder, of the last `within` seconds. Blocks."""
    ages, now = {}, time.time()
    for path in folder.glob("*.jsonl"):
        with suppress(OSError):
            ages[path] = max(0, now - path.stat().st_mtime)
    recent = [path for path in sorted(ages, key=ages.__getitem__) if ages[path] < within]
    journals = []
    for path in recent[:JOURNALS]:
        with suppress(OSError):
            if key.encode() in path.read_bytes() and (records := list(read_records(path))):
                journals += [(records[0], records)] if isinstance(records[0], Session) else []
    chats: dict[str | None, Past] = {}
    for header, records in sorted(journals, key=lambda journal: journal[0].started_at):
        past = chats.pop(header.continues, None) or Past()
        for trace, mark, asked, replies in _turns(records):
            _take(past, mark, asked, replies, history)
            past.session, past.age = header.id, max(0, now - trace.at.timestamp())
        chats[past.session] = past
    for past in chats.values():
        past.latest = all(past.age <= other.age for other in chats.values() if other.turns)
    return [past for past in chats.values() if past.turns]


def _turns(records: Iterable[Record]) -> Iterator[tuple[Trace, Mark, str | None, list[str]]]:
    """Each answer's trace and mark, with its question and replies as they then stood."""
    texts: dict[str, str] = {}
    question_of: dict[str, str] = {}
    replies: dict[str, list[str]] = {}
    question = ""
    for record in records:
        if isinstance(record, Message):
            texts[record.id] = record.text
            if record.role == "user":
                question = record.id
            elif record.id not in question_of:
                question_of[record.id] = question
                replies.setdefault(question, []).append(record.id)
        elif isinstance(record, Trace) and (fields := getattr(record, "chat", None)):
            its = question_of.get(record.reply or "", question)
            with suppress(ValidationError):
                said = [texts[id] for id in replies.get(its, ())]
                yield record, Mark.model_validate(fields), texts.get(its), said


def _take(past: Past, mark: Mark, asked: str | None, replies: list[str], history: History) -> None:
    turns, at, earlier = past.turns, mark.at, history.earlier
    # The client's history fills in the turns that were never recorded.
    same = 0 < at <= len(earlier) and hint(earlier[at - 1][0]) == mark.after
    for missing in range(len(turns), at):
        its_asked, its_reply = earlier[missing] if same else (b"", b"")
        turns.append(Exchange(its_asked, reply=its_reply, ours=False))
    # A reply that was made anew in a later session has no question beside it.
    question = digest(asked) if asked else turns[at].asked if at < len(turns) else b""
    said = " ".join(replies)
    turn = Exchange(question, handed=set(mark.handed), reply=digest(said))
    if mark.acted and replies:
        turn.acted, turn.words = True, replies[-1] if mark.handed else said
    turns[at:] = [turn]
    past.resends, past.whole = mark.resends, mark.whole
