"""The ledger of what was forgotten: ids and salted hashes, in a file beside the user's journals.

An erasure is written here before anything is erased, and marked done afterwards. It holds all that
is needed to do the work again, on any copy of the data.
"""

import json
import os
import re
import secrets
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path

from pydantic import AwareDatetime, BaseModel, Field, TypeAdapter, ValidationError

from transcripts import locks
from transcripts.disk import sync_folder
from transcripts.phrases import Phrase, legible, plain, salted, wording
from transcripts.records import Address, End, Forgotten, Message, Record, Session, Summary
from transcripts.writer import journal_path, make_user_folder

FILE_NAME = "forgotten.ledger"
#: A reply or a summary that was under way at the erasure may be dated this much later.
GRACE = timedelta(minutes=2)

_ID = re.compile(rb'"id"\s*:\s*("(?:[^"\\]|\\.){1,1200}")')


class Erasure(BaseModel):
    """One act of forgetting."""

    id: str = Field(default_factory=lambda: f"e{secrets.token_hex(8)}")
    at: AwareDatetime
    salt: str = Field(pattern="^[0-9a-f]{32}$")
    #: Whether the sessions went for their age. Their files are then removed too.
    expired: bool = False
    #: Sessions that go whole, records by session, and sessions that lose their title.
    sessions: list[str] = []
    records: dict[str, list[str]] = {}
    titles: list[str] = []
    memories: list[str] = []
    #: Hashes of messages with their times, memories, notes' lines, and lines that are no record.
    hashes: list[str] = []
    phrases: list[Phrase] = []
    #: Sessions in which the phrases may still turn up, and live ones that had read the words.
    watched: list[str] = []
    exposed: list[str] = []


class _Done(BaseModel):
    done: str


_LINE = TypeAdapter[Erasure | _Done](Erasure | _Done)


def message_print(at: datetime, text: str) -> str:
    """What identifies a message under any id: its words, and the second in which they were said."""
    return f"{int(at.timestamp())} {plain(text)}"


class Erased:
    """Tests of what some erasures cover. They need no file, and are safe in any thread."""

    def __init__(
        self, erasures: Iterable[Erasure] = (), done: Iterable[str] = (), *, sweep: bool = False
    ) -> None:
        """`sweep` looks for the phrases in every session, and not only in those that are named."""
        self.erasures = {erasure.id: erasure for erasure in erasures}
        self.done = set(done)
        self.sessions: set[str] = set()
        self.expired: set[str] = set()
        self.records: set[Address] = set()
        self.titles: set[str] = set()
        self.memories: set[str] = set()
        self._hashes: defaultdict[str, set[str]] = defaultdict(set)
        self._watching: defaultdict[str, list[Erasure]] = defaultdict(list)
        for erasure in self.erasures.values():
            self.sessions.update(erasure.sessions)
            self.expired.update(erasure.sessions if erasure.expired else ())
            self.records.update(Address(s, id) for s, ids in erasure.records.items() for id in ids)
            self.titles.update(erasure.titles)
            self.memories.update(erasure.memories)
            if erasure.hashes:
                self._hashes[erasure.salt].update(erasure.hashes)
            for session in {*erasure.watched, *erasure.exposed}:
                self._watching[session].append(erasure)
        self._sweeping = [e for e in self.erasures.values() if sweep and e.phrases]
        #: Every session that an erasure names.
        self.named = self.sessions | self.titles | {s for s, _ in self.records} | {*self._watching}

    def __bool__(self) -> bool:
        return bool(self.erasures)

    def is_forgotten(self, address: tuple[str, str]) -> bool:
        return address[0] in self.sessions or address in self.records

    def holds(self, text: str, at: datetime | None = None) -> bool:
        """Whether the text holds a forgotten phrase; with `at`, one forgotten since that time."""
        return _holds(text, (e for e in self.erasures.values() if at is None or at <= e.at))

    def covers(self, text: str, at: datetime) -> bool:
        """Whether a text from that time was forgotten. What is said again afterwards is new."""
        later = [erasure for erasure in self.erasures.values() if at <= erasure.at]
        hashed = (salted(e.salt, plain(text)) in self._hashes.get(e.salt, ()) for e in later)
        return any(hashed) or _holds(text, later)

    def screen(self, session: str, record: Record) -> Record:
        """The record itself if it may stay, or else what is left of it."""
        if isinstance(record, End | Forgotten):
            return record
        if isinstance(record, Session):
            untitled = record.title and self.is_untitled(record)
            return record.model_copy(update={"title": None}) if untitled else record
        gone = self.is_forgotten((session, record.id)) or (
            isinstance(record, Message) and self._knows(message_print(record.at, record.text))
        )
        spoken = isinstance(record, Message) and record.role != "assistant"
        for erasure in self._watching.get(session, []) + self._sweeping:
            if not gone and record.at <= erasure.at + (timedelta() if spoken else GRACE):
                gone = (isinstance(record, Summary) and session in erasure.exposed) or (
                    bool(erasure.phrases) and _holds(wording(record.model_dump()), [erasure])
                )
        return Forgotten(id=record.id) if gone else record

    def is_untitled(self, header: Session) -> bool:
        """Whether a session loses its title."""
        later = (erasure for erasure in self._sweeping if header.started_at <= erasure.at)
        named = header.id in self.titles or header.id in self.sessions
        return named or _holds(header.title or "", later)

    def condemns(self, session: str | None, raw: bytes) -> bool:
        """Whether a line that is no record has to go: it may be a torn copy of one that did."""
        if not raw.strip():
            return False
        if session in self.sessions or self._knows(raw.strip()):
            return True
        with suppress(ValueError):
            if (id := _ID.search(raw)) and (session, json.loads(id[1])) in self.records:
                return True
        watching = self._watching.get(session or "", []) + self._sweeping
        return bool(watching and _holds(legible(raw), watching))

    def concerns(self, session: str | None, raw: bytes) -> bool:
        """A quick test, true of every line that an erasure found when it was made."""
        return bool(self._sweeping) or session in self.named or self._knows(raw.strip())

    def _knows(self, data: str | bytes) -> bool:
        return any(salted(salt, data) in hashes for salt, hashes in self._hashes.items())


def _holds(text: str, erasures: Iterable[Erasure]) -> bool:
    phrases = {(phrase, erasure.salt) for erasure in erasures for phrase in erasure.phrases}
    text = plain(text) if phrases else ""
    return any(phrase.is_in(text, salt) for phrase, salt in phrases)


class Ledger:
    """One user's ledger, under the folder that holds every user's journals. Calls block."""

    def __init__(self, folder: Path, user: str) -> None:
        self.path = journal_path(folder, user, "").with_name(FILE_NAME)
        self._known: tuple[object, Erased] = (None, Erased())
        self._told: set[str] = set()

    def read(self) -> Erased:
        """All that was forgotten. While the file stays as it is, this costs one `stat`."""
        try:
            stat = self.path.stat()
            signature = (stat.st_ino, stat.st_size, stat.st_ctime_ns)
            if signature != self._known[0]:
                self._known = (signature, _parse(self.path.read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            self._known = (None, Erased())
        return self._known[1]

    def news(self) -> Erased | None:
        """The erasures that have been added since the last time of asking, if any."""
        erasures = self.read().erasures
        fresh = erasures.keys() - self._told
        self._told |= fresh
        return Erased(erasures[id] for id in fresh) if fresh else None

    def salt(self) -> str:
        """One salt serves all of a user's erasures, so that a message is hashed only once."""
        return next((e.salt for e in self.read().erasures.values()), secrets.token_hex(16))

    def add(self, erasures: Iterable[Erasure]) -> None:
        """Record, durably, those that the ledger lacks."""
        known = self.read().erasures
        self._append(erasure for erasure in erasures if erasure.id not in known)

    def merge(self, other: Path | bytes) -> None:
        """Take in another ledger's erasures. They are carried out when journals are next read."""
        self.add(_parse(other.read_bytes() if isinstance(other, Path) else other).erasures.values())

    def finish(self, ids: Iterable[str]) -> None:
        """Note that these erasures have reached every file."""
        self._append(_Done(done=id) for id in set(ids) - self.read().done)

    def _append(self, entries: Iterable[BaseModel]) -> None:
        data = "".join(f"{e.model_dump_json(exclude_defaults=True)}\n" for e in entries).encode()
        if not data:
            return
        make_user_folder(self.path)
        with locks.exclusive(self.path) as fd, os.fdopen(fd, "ab", closefd=False) as file:
            size = os.fstat(fd).st_size
            torn = size and os.pread(fd, 1, size - 1) != b"\n"
            file.write(b"\n" + data if torn else data)
            file.flush()
            os.fsync(fd)
        sync_folder(self.path.parent)


def _parse(data: bytes) -> Erased:
    entries = []
    for line in data.removeprefix(b"\xef\xbb\xbf").splitlines():
        # A torn line was never acted on, and a damaged one comes back from the database.
        with suppress(ValidationError):
            entries.append(_LINE.validate_json(line))
    return Erased(
        (entry for entry in entries if isinstance(entry, Erasure)),
        (entry.done for entry in entries if isinstance(entry, _Done)),
    )
