"""What can be asked to be forgotten, and the account of what would go."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field, InstanceOf
from pydantic.json_schema import SkipJsonSchema

from context_engine.asker import Asker
from transcripts.ledger import Erasure
from transcripts.records import Address

_NOUNS = {
    "sessions": ("conversation", "conversations"),
    "messages": ("message", "messages"),
    "memories": ("memory", "memories"),
    "notes": ("note", "notes"),
}


class Target(BaseModel):
    """What to forget. Whatever repeats it or was drawn from it goes too."""

    #: Literal words.
    matching: str | None = None
    whole_words: bool = False
    #: A subject: the user's messages and memories that have all of its words, in any form.
    about: str | None = None
    messages: list[Address] = []
    #: The messages from the first of these times until the second.
    during: tuple[datetime, datetime] | None = None
    sessions: list[str] = []
    memory: str | None = None
    everything: bool = False
    expired: bool = False
    #: The message that asks for it in a call. Annie's answer to that says what goes, and goes too.
    asked: Address | None = None


class Counts(BaseModel):
    """`records` are tool calls, compaction summaries and traces; `other`, titles and bad lines."""

    sessions: int = 0
    messages: int = 0
    records: int = 0
    memories: int = 0
    notes: int = 0
    other: int = 0


class Item(BaseModel):
    """One thing that would go. Of a note, only the lines that would."""

    kind: Literal["session", "message", "memory", "note", "tool", "summary", "trace", "title"]
    id: str
    at: datetime
    text: str


class Plan(BaseModel):
    """What would be erased, or has been. It is false if that is nothing."""

    counts: Counts = Counts()
    preview: list[Item] = []
    erased: bool = False
    user: str = Field("", exclude=True)
    target: Target = Field(Target(), exclude=True)
    erasure: Erasure | None = Field(None, exclude=True)
    asker: SkipJsonSchema[InstanceOf[Asker] | None] = Field(None, exclude=True)

    def __bool__(self) -> bool:
        return any(dict(self.counts).values())

    def describe(self) -> str:
        """The counts in words that can be spoken, and that quote nothing."""
        counts = dict(self.counts)
        parts = [f"{n:,} {_NOUNS[k][n > 1]}" for k in _NOUNS if (n := counts[k])]
        if not parts and (rest := self.counts.records + self.counts.other):
            return f"{rest:,} other record{'s' * (rest > 1)}"
        return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]])) or "nothing"
