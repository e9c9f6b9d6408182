"""Adding what was imported to a user's journals, so that nothing is ever there twice."""

import hashlib
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta, tzinfo
from pathlib import Path
from typing import BinaryIO

from transcripts import locks
from transcripts.importers.conversation import Conversation, Turn, UnreadableError, When, plain
from transcripts.importers.journal import Journal
from transcripts.ledger import Ledger
from transcripts.reader import MAX_LINE_BYTES, BadLineError, lines, parse
from transcripts.records import (
    End,
    Forgotten,
    Message,
    Record,
    Session,
    Summary,
    Tool,
    Trace,
    encode,
    latest,
)
from transcripts.writer import journal_path, make_user_folder

#: Calls often start with the same few words, so it takes this many turns to tell them apart.
OPENING_TURNS = 4
LOCK_SECONDS = 5.0


@dataclass(slots=True)
class Saved:
    """What saving one conversation changed, and what it left out."""

    created: bool = False
    messages: int = 0
    revised: int = 0
    erased: int = 0
    problems: list[str] = field(default_factory=list)
    session: str = field(default="", compare=False)


@dataclass(slots=True)
class _Held:
    """What a journal holds already."""

    header: Session | None = None
    records: dict[str, Message | Tool | Summary | Trace] = field(default_factory=dict)
    #: The text of each message, by revision.
    texts: dict[str, dict[int, str]] = field(default_factory=dict)
    forgotten: set[str] = field(default_factory=set)
    ended: bool = False


class Store:
    """One user's journals. Calls block; any number of processes may save at once."""

    def __init__(self, folder: Path, user: str) -> None:
        self._folder, self.user = folder, user
        self.ledger = Ledger(folder, user)

    def save(
        self, conversation: Conversation, *, date: datetime, zone: tzinfo, me: str | None = None
    ) -> Saved:
        """`date` is used if the conversation has none, and `zone` for times without one."""
        turns = conversation.joined()
        ids = _message_ids(turns)
        mine = {turn.speaker for turn in turns if is_me(turn, me)}
        session = self._session_id(conversation, dict(zip(ids, turns, strict=True)))
        moments = [conversation.started, *(turn.when for turn in turns), date]
        start = _place(next(m for m in moments if isinstance(m, datetime)), date, date, zone)
        header = Session(
            id=session,
            user=self.user,
            started_at=start,
            source=conversation.source,
            title=conversation.title,
        )

        def plan(held: _Held) -> Iterator[Record]:
            # A date that was only assumed must not move with the next copy of the file.
            at = began = (held.header or header).started_at
            for id, turn in zip(ids, turns, strict=True):
                at, role = _place(turn.when, began, at, zone), turn.role
                if mine and turn.speaker and role != "assistant":
                    role = "user" if turn.speaker in mine else "other"
                message = Message(
                    id=id,
                    at=at,
                    role=role,
                    text=turn.text,
                    speaker=turn.speaker,
                    interrupted=turn.interrupted,
                )
                yield _revision(message, held, new_roles=bool(mine))
            yield End(at=at, reason="import")

        return self._append(header, plan)

    def restore(self, journal: Journal) -> Saved:
        """Add a journal's records under their own ids, whoever's it was."""
        header = journal.header.model_copy(update={"user": self.user})
        return self._append(header, lambda _: iter(journal.records))

    def _path(self, session: str) -> Path:
        return journal_path(self._folder, self.user, session)

    def _session_id(self, conversation: Conversation, turns: dict[str, Turn]) -> str:
        """The hash of the source's id, or else of as many turns as set this conversation apart."""
        source = conversation.source
        if conversation.key:
            return f"{source}-{_digest(source, conversation.key)}"
        whole = _chain(conversation, conversation.turns)
        # Captions are a last resort for telling chats apart, since the next export may lack them.
        steady = [turn for turn in conversation.turns if not turn.caption]
        chain = whole if len(steady) == len(whole) else _chain(conversation, steady)
        names, heard, erased = chain | whole, False, self.ledger.read().sessions
        for session, turn in names.items():
            # An erased call that was only a greeting says nothing about other calls.
            if (heard := heard or turn.role != "assistant") and session in erased:
                return session
        # It may have been shorter when it was first imported, so every length is tried.
        taken = {session for session in names if self._path(session).exists()}
        for session in reversed(names):
            if session in taken and _agrees(_read(self._path(session)), turns, conversation.stamps):
                return session
        opening = conversation.turns[0]
        depth = 1 if opening.key or isinstance(opening.when, datetime) else OPENING_TURNS
        if conversation.stamps:
            depth = min(len(chain), OPENING_TURNS)
        free = (session for session in list(chain)[depth - 1 :] if session not in taken)
        return next(free, next(reversed(whole)))

    def _append(self, header: Session, plan: Callable[[_Held], Iterator[Record]]) -> Saved:
        path = self._path(header.id)
        # A first look without the lock lets a live call's journal be found to need nothing.
        saved, data = self._additions(header, plan, _read(path))
        if not data:
            return saved
        make_user_folder(path)
        with _locked(path) as file:
            held = _read(path)
            saved, data = self._additions(header, plan, held)
            if data and held.header is None:
                _clear_torn_header(file, path)
            elif data and os.pread(file.fileno(), 1, file.seek(0, os.SEEK_END) - 1) != b"\n":
                data = b"\n" + data  # a crash tore the last line
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        return saved

    def _additions(
        self, header: Session, plan: Callable[[_Held], Iterator[Record]], held: _Held
    ) -> tuple[Saved, bytes]:
        """The lines that the journal lacks."""
        records, erased = list(plan(held)), self.ledger.read()
        if header.id in erased.sessions:
            messages = sum(isinstance(record, Message) for record in records)
            return Saved(erased=messages, session=header.id), b""
        saved, added, end = Saved(session=header.id), [], None
        gone = held.forgotten | {record.id for record in records if isinstance(record, Forgotten)}
        revs = {id: record.rev for id, record in held.records.items()}
        for record in records:
            if isinstance(record, End | Session):
                end = record
            elif isinstance(record, Forgotten):
                # An import only adds. It keeps an erased id from returning, but erases nothing.
                if record.id not in revs and record.id not in held.forgotten:
                    added.append(encode(record))
            elif record.rev <= revs.get(record.id, -1):
                texts = held.texts.get(record.id, {})
                if (
                    isinstance(record, Message)
                    and texts.get(record.rev, record.text) != record.text
                ):
                    saved.problems.append(f"{record.id} is stored with other text; raise its rev")
            elif record.id in gone or isinstance(erased.screen(header.id, record), Forgotten):
                saved.erased += isinstance(record, Message)
            elif len(line := encode(record)) > MAX_LINE_BYTES:
                saved.problems.append(f"a {record.type} is over {MAX_LINE_BYTES >> 20} MB")
            else:
                if isinstance(record, Message):
                    saved.messages += record.id not in revs
                    saved.revised += record.id in held.records
                revs[record.id] = record.rev
                added.append(line)
        if held.header is None:
            if not added and (saved.erased or saved.problems):
                return saved, b""
            saved.created = True
            added.insert(0, encode(erased.screen(header.id, header)))
        if end and (saved.created or saved.messages or not held.ended):
            added.append(encode(end))
        return saved, b"".join(added)


def is_me(turn: Turn, me: str | None) -> bool:
    """Whether `--me` names this turn's speaker. "Speaker 0" also answers to "0"."""
    if not me or not turn.speaker or turn.role == "assistant":
        return False
    name = plain(me).casefold()
    return plain(turn.speaker).casefold() in (name, f"speaker {name}")


def _digest(*parts: object) -> str:
    text = "\0".join(map(str, parts))
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=10).hexdigest()


def _chain(conversation: Conversation, turns: list[Turn]) -> dict[str, Turn]:
    """For each turn, the session id that hashes it and all before it."""
    chain, link = {}, conversation.source
    for turn in turns:
        moment = turn.when
        if isinstance(moment, datetime) and moment.tzinfo:
            moment = timedelta(seconds=moment.timestamp())
        key = None if conversation.stamps else turn.key
        link = _digest(link, key or plain(f"{moment}|{turn.speaker}|{turn.text}"))
        chain[f"{conversation.source}-{link}"] = turn
    return chain


def _keyed_id(key: str) -> str:
    return _digest(key)[:12]


def _message_ids(turns: Sequence[Turn]) -> list[str]:
    """Never a hash of the text, which would let a guess at an erased message be confirmed."""
    ids: dict[str, None] = {}
    for number, turn in enumerate(turns, 1):
        id = _keyed_id(turn.key) if turn.key else None
        ids[id if id and id not in ids else f"m{number}"] = None
    return list(ids)


def _place(when: When, start: datetime, previous: datetime, zone: tzinfo) -> datetime:
    if isinstance(when, timedelta):
        return start + when
    return previous if when is None else when.replace(tzinfo=when.tzinfo or zone)


def _revision(message: Message, held: _Held, *, new_roles: bool) -> Message:
    """The message as it should stand. An older export of it reverts nothing."""
    if not isinstance(last := held.records.get(message.id), Message):
        return message
    new = plain(message.text)
    changes: dict[str, object] = {}
    if not any(plain(text).startswith(new) for text in held.texts[message.id].values()):
        changes |= {"text": message.text, "interrupted": message.interrupted}
    if new_roles and message.role != last.role:
        changes["role"] = message.role
    return last.model_copy(update=changes | {"rev": last.rev + 1}) if changes else last


def _agrees(held: _Held, turns: dict[str, Turn], stamps: list[str]) -> bool:
    """Whether a journal and these turns are one conversation, of which either may be longer."""
    ends = {next(reversed(turns)), next(reversed(held.records), None)}
    if stamps and not _runs_along(held, turns, stamps):
        return False
    for id, turn in turns.items():
        stored = held.records.get(id)
        if isinstance(stored, Message) and (
            not turn.key or (stamps and _is_unedited(held, id, turn))
        ):
            shorter, longer = sorted(
                (plain(m.text).rstrip("\ufffd") for m in (stored, turn)), key=len
            )
            if shorter != longer and not (id in ends and longer.startswith(shorter)):
                return False
    return True


def _runs_along(held: _Held, turns: dict[str, Turn], stamps: list[str]) -> bool:
    """Whether the chat reaches the journal's last message, or has nothing that it lacks."""
    messages = [record for record in held.records.values() if isinstance(record, Message)]
    if not messages or max(reversed(messages), key=lambda m: m.at).id in map(_keyed_id, stamps):
        return True
    return all(
        id in held.records or id in held.forgotten or turn.caption for id, turn in turns.items()
    )


def _is_unedited(held: _Held, id: str, turn: Turn) -> bool:
    """Whether no edit explains a difference between the turn and the stored message."""
    return not turn.edited and turn.text not in held.texts[id].values()


def _read(path: Path) -> _Held:
    held, records = _Held(), []
    with suppress(FileNotFoundError), path.open("rb") as file:
        for line in lines(file):
            with suppress(BadLineError):
                records.append(parse(line))
    held.records = latest(filter(None, records))
    for record in records:
        if isinstance(record, Session):
            held.header = held.header or record
        elif isinstance(record, End):
            held.ended = True
        elif isinstance(record, Forgotten):
            held.forgotten.add(record.id)
        elif isinstance(record, Message):
            held.texts.setdefault(record.id, {}).setdefault(record.rev, record.text)
            held.ended &= record.rev > 0
    return held


def _clear_torn_header(file: BinaryIO, path: Path) -> None:
    """Empty a journal whose first line was never finished. Any other file is not ours to clear."""
    file.seek(0)
    start = file.readline(MAX_LINE_BYTES)
    if b"\n" in start or not b'{"type":"session"'.startswith(start[:17]):
        raise UnreadableError(f"{path} is in the way, and is no journal; move it")
    file.truncate(0)


@contextmanager
def _locked(path: Path) -> Iterator[BinaryIO]:
    """The journal, made if need be, for appending while nothing else writes or erases in it."""
    deadline = time.monotonic() + LOCK_SECONDS
    while time.monotonic() < deadline:
        with ExitStack() as stack:
            try:
                fd = stack.enter_context(locks.exclusive(path, wait=False))
            except BlockingIOError:
                time.sleep(0.02)
                continue
            if os.fstat(fd).st_nlink:  # else it was removed just before the lock
                yield stack.enter_context(os.fdopen(fd, "a+b", closefd=False))
                return
    raise UnreadableError(f"session {path.stem} is in use; import it again when it has ended")
