"""From paths to journals, with a report. Calls block, and touch no database."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from functools import partial
from pathlib import Path

from context_engine.errors import AnnieError
from context_engine.transfer.report import Report
from transcripts.importers import detect, files, text
from transcripts.importers.conversation import (
    Conversation,
    Skipped,
    UnknownFormatError,
    UnreadableError,
)
from transcripts.importers.detect import Curated
from transcripts.importers.journal import Journal
from transcripts.importers.store import Saved, Store, is_me

# Files that exports hold beside their conversations. The name matters only once the content has
# turned out to be no conversation, and only for whether that is worth a warning.
_COMPANION = re.compile(
    r"(\.(html?|md|pdf|css|js|svg|vcf|png|jpe?g|gif|webp|heic|wav|mp[34]|m4a|ogg|opus|mov|webm)"
    r"|/(users?|user_settings|projects|memories|message_feedback|sora"
    r"|model_comparisons|shared_conversations|group_chats|shopping|export_manifest)\.json)$",
    re.IGNORECASE,
)
_TEXT_FILE = re.compile(r"\.(txt|vtt|srt|jsonl?)$", re.IGNORECASE)
_READABLE_COPY = re.compile(r"(.*/conversations)/\d{4}-\d\d-\d\d [^/]+\.md")
_DATE_IN_NAME = re.compile(
    r"(?<![\da-z])(GMT)?((?:19|20)\d\d)([-_.]?)(\d\d)\3(\d\d)"
    r"(?:(?:[-_ T]| at )(\d\d)[-_.:]?(\d\d)(?:[-_.:]?(\d\d))?)?(?!\d)"
)


@dataclass
class Converter:
    """One run of an import."""

    store: Store
    zone: tzinfo
    me: str | None = None
    encoding: str | None = None
    #: Called often, with the bytes read since the last call. What it raises ends the run.
    progress: Callable[[int], None] = lambda _: None
    report: Report = field(default_factory=Report)
    #: Notes and memories with their files' names, left for the caller to load.
    curated: list[tuple[str, Curated]] = field(default_factory=list)
    _recognised: int = 0

    def convert(self, path: Path, name: str) -> None:
        """Import a file, folder or zip, which the report calls `name`."""
        recognised, rejected = self._recognised, self.report.rejected
        for file in files.walk(path, name, self.progress):
            self._file(file)
        if self._recognised == recognised:
            self.report.ok = False
            if self.report.rejected == rejected:
                self.report.skip(name, "holds no conversations")

    def _file(self, file: files.File) -> None:
        report, doubts, created = self.report, list[str](), list[str]()
        try:
            blocks = text.decode(file.read, self.encoding, doubts.append)
            for found in detect.read(blocks):
                if isinstance(found, Skipped):
                    report.skip(file.name, f"{found.where}: {found.reason}")
                    continue
                self._recognised += 1
                if not isinstance(found, Curated):
                    if (saved := self._save(file, found)) and saved.created:
                        created.append(saved.session)
                elif found.format == "ledger":
                    self.store.ledger.merge("\n".join(map(json.dumps, found.data)).encode())
                    report.note(file.name, "lists what was forgotten, which is forgotten here too")
                else:
                    self.curated.append((file.name, found))
        except (UnreadableError, *files.READ_ERRORS) as error:
            reason = _reason(error)
            companion = isinstance(error, UnreadableError) and _COMPANION.search(file.name)
            binary = isinstance(error, text.BinaryError) and not _TEXT_FILE.search(file.name)
            unknown = isinstance(error, UnknownFormatError)
            if unknown and (copy := _READABLE_COPY.fullmatch(file.name)):
                report.note(copy[1], "holds an export's copies for reading, which need no import")
            elif unknown and file.name.lower().endswith(".zip") and "office" not in reason:
                report.skip(file.name, "is damaged, or is no zip; fetch it again")
                report.ok = False
            elif file.found and (companion or binary):
                report.ignore(
                    file.name, "is no conversation" if companion and not binary else reason
                )
            else:
                report.skip(file.name, reason)
                report.ok &= unknown
        for doubt in doubts:
            report.note(file.name, doubt + self._undoing(created))

    def _undoing(self, sessions: list[str]) -> str:
        """Forgetting comes second, since it would keep out a good copy that has the same id."""
        if not sessions:
            return ""
        session = sessions[0] if len(sessions) == 1 else "ID"
        user = "" if self.store.user == "default" else f" --user {self.store.user}"
        return (
            ". If importing it again adds a new session, forget the garbled one with "
            f"`annie forget --session {session}{user}`"
        )

    def _save(self, file: files.File, found: Conversation | Journal) -> Saved | None:
        report = self.report
        try:
            if isinstance(found, Journal):
                source, saved = "journal", self.store.restore(found)
                title, speakers = found.header.title, []
            else:
                source, saved = found.source, self._conversation(file, found)
                title, speakers = found.title, self._strangers(found)
        except UnreadableError as error:
            report.ok = False
            report.skip(file.name, str(error))
            return None
        except OSError as error:
            raise AnnieError(
                f"Cannot write a journal: {error.strerror}. Mend that and import again; "
                "what was written will not be doubled."
            ) from None
        report.formats[source] = report.formats.get(source, 0) + 1
        report.sessions += saved.created
        report.messages += saved.messages
        report.revised += saved.revised
        report.erased += saved.erased
        report.known += saved == Saved()
        report.list_conversation(saved, title, speakers)
        for problem in saved.problems:
            report.skip(file.name, problem)
        return saved

    def _conversation(self, file: files.File, conversation: Conversation) -> Saved:
        turns, named = conversation.turns, _date_in(file.name.rpartition("/")[2])
        date = named or file.modified
        date = date.astimezone(self.zone) if date.tzinfo else date.replace(tzinfo=self.zone)
        saved = self.store.save(conversation, date=date, zone=self.zone, me=self.me)

        note = partial(self.report.note, file.name)
        for remark in conversation.notes:
            note(remark)
        times = [conversation.started, *(turn.when for turn in turns)]
        moments = [time for time in times if isinstance(time, datetime)]
        if saved.created and not moments:
            origin = "its name" if named else "when it was last changed"
            note(f"has no date, so it is dated {date:%Y-%m-%d %H:%M %Z}, from {origin}")
        if saved.created and any(moment.tzinfo is None for moment in moments):
            note(f"has times without a zone, which were read as {self.zone}")
        roles = {turn.role for turn in turns}
        if speakers := self._strangers(conversation):
            ask = f"has no speaker called {self.me}" if self.me else "does not say who you are"
            if saved.created or self.me:
                note(f"{ask}; import it again with --me and one of: {', '.join(speakers)}")
        elif saved.created and "other" in roles and not self._has_user(conversation):
            note("names no speakers, so none of it is taken as said by you")
        return saved

    def _has_user(self, conversation: Conversation) -> bool:
        return any(turn.role == "user" or is_me(turn, self.me) for turn in conversation.turns)

    def _strangers(self, conversation: Conversation) -> list[str]:
        """The first few speakers, if none of them is known to be the user."""
        others = (turn.speaker for turn in conversation.turns if turn.role == "other")
        return [] if self._has_user(conversation) else [*dict.fromkeys(filter(None, others))][:12]


def _reason(error: Exception) -> str:
    if isinstance(error, UnreadableError):
        return str(error)
    if isinstance(error, OSError):
        return f"cannot be read ({error.strerror or error})"
    return "is damaged in its zip; fetch the zip again"


def _date_in(name: str) -> datetime | None:
    """A year-first date in a file's name, as Zoom, Meet and most recorders write it."""
    for match in _DATE_IN_NAME.finditer(name):
        gmt, year, _, month, day, hour, minute, second = match.groups()
        # Noon keeps a bare date on its day in nearby zones.
        time = f"{hour or 12}:{minute or '00'}:{second or '00'}{'Z' if gmt else ''}"
        with suppress(ValueError):
            return datetime.fromisoformat(f"{year}-{month}-{day}T{time}")
    return None
