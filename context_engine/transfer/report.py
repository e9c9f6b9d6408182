"""What an import did, for a program and for a person."""

from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel, Field

from transcripts.importers.store import Saved

#: Each list stops at this length. The counts go on.
MAX_LISTED = 100
Outcome = Literal["added", "changed", "known", "forgotten"]


class Remark(BaseModel):
    file: str
    reason: str

    def __str__(self) -> str:
        return f"{self.file}: {self.reason}"


class Imported(BaseModel):
    """What became of one conversation. `speakers` are given if none of them is the user."""

    session: str
    title: str | None = None
    outcome: Outcome
    speakers: list[str] = []


class Report(BaseModel):
    """The counts are of what was new."""

    sessions: int = 0
    messages: int = 0
    rejected: int = Field(0, description="Files and records that were skipped.")
    ok: bool = Field(True, description="False if a file was damaged, or a path held nothing known.")
    revised: int = Field(0, description="Messages whose text or role changed.")
    memories: int = Field(0, description="Notes and memories.")
    known: int = Field(0, description="Conversations that were already here in full.")
    erased: int = Field(0, description="Messages that were left out because they were forgotten.")
    ignored: int = Field(0, description="Attachments and other files beside the conversations.")
    formats: dict[str, int] = Field({}, description="Conversations found, by format.")
    conversations: list[Imported] = Field([], description="The first of each outcome.")
    skipped: list[Remark] = []
    ignored_files: list[Remark] = []
    notes: list[Remark] = Field([], description="What was assumed, such as a date.")

    def list_conversation(self, saved: Saved, title: str | None, speakers: list[str]) -> None:
        outcome: Outcome = "forgotten" if saved.erased else "known"
        if saved.created or saved.messages or saved.revised:
            outcome = "added" if saved.created else "changed"
        if sum(other.outcome == outcome for other in self.conversations) < MAX_LISTED:
            one = Imported(session=saved.session, outcome=outcome)
            if not saved.erased:  # or its title could bring back what was forgotten
                one.title = title and _unicode(title[:200])
                one.speakers = list(map(_unicode, speakers))
            self.conversations.append(one)

    def skip(self, file: str, reason: str) -> None:
        self.rejected += 1
        _add(self.skipped, file, reason)

    def ignore(self, file: str, reason: str) -> None:
        self.ignored += 1
        _add(self.ignored_files, file, reason)

    def note(self, file: str, reason: str) -> None:
        _add(self.notes, file, reason)

    def remarks(self) -> Iterator[str]:
        yield from (f"Skipped {remark}." for remark in self.skipped)
        if more := self.rejected - len(self.skipped):
            yield f"Skipped {more:,} more."
        yield from (f"{remark}." for remark in self.notes)
        if self.ignored:
            names = ", ".join(remark.file for remark in self.ignored_files[:5])
            more = max(self.ignored - 5, 0)
            yield f"Other files passed over: {names}{f' and {more:,} more' if more else ''}."

    def summary(self) -> str:
        found = ", ".join(f"{count:,} {name}" for name, count in self.formats.items())
        counts = {
            "Conversations found": found or "none",
            "New sessions": f"{self.sessions:,}",
            "New messages": f"{self.messages:,}",
            "Already here": self.known and f"{self.known:,}",
            "Revised": self.revised and f"{self.revised:,}",
            "Notes and memories": self.memories and f"{self.memories:,}",
            "Left out as forgotten": self.erased and f"{self.erased:,}",
            "Skipped": self.rejected and f"{self.rejected:,}",
        }
        return " ".join(f"{name}: {count}." for name, count in counts.items() if count)


def _unicode(text: str) -> str:
    """A file's name or content need not be Unicode, but JSON must be."""
    return text.encode(errors="replace").decode()


def _add(remarks: list[Remark], file: str, reason: str) -> None:
    file, reason = _unicode(file), _unicode(reason)
    if len(remarks) < MAX_LISTED and (remark := Remark(file=file, reason=reason)) not in remarks:
        remarks.append(remark)
