"""The shapes of curated memory, going in and coming out."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import AwareDatetime, BaseModel, Field, computed_field

from context_engine.asker import USER
from transcripts.records import Address

Kind = Literal["fact", "rule", "loop", "procedure"]
Status = Literal["active", "pending", "rejected"]
Topic = Literal["name", "home", "work", "people", "health", "tastes"]
Outcome = Literal["saved", "merged", "pending", "refused"]
#: `user` is a request spoken in a call, and `tool` is the outcome of a call that a model made.
Writer = Literal["cli", "api", "import", "user", "extraction", "model", "tool", "mcp"]

MAX_TEXT_CHARS = 4000
#: A procedure is promoted by this many verified successes with no failure between them.
PROVEN = 2


def new_id(prefix: Literal["f", "n"]) -> str:
    return prefix + secrets.token_hex(6)


@dataclass(frozen=True)
class Origin:
    """Where a write came from. Code fills it in; no model has a say."""

    by: Writer
    session: str | None = None
    #: What the user has said in the call, and the id of the last of it.
    said: Sequence[str] = ()
    message: str | None = None
    #: Whether the call has taken in an outside tool's result.
    tainted: bool = False
    incognito: bool = False
    #: Why a model's write has to wait for approval, as one of the gate's reasons.
    doubt: str | None = None


@dataclass(frozen=True)
class Draft:
    """A memory on its way to the gate."""

    text: str
    kind: Kind = "fact"
    subject: str = USER
    key: str | None = None
    object: str | None = None
    scope: str | None = None
    #: When it was said, in the speaker's zone. By default, now.
    at: datetime | None = None
    sources: Sequence[Address] = ()
    #: The id of a memory that this one ends.
    replaces: str | None = None
    #: Other words that should find it.
    about: str = ""
    topic: Topic | None = None
    #: Whether a model wrote the text, which is then no quotation.
    worded: bool = False


class Written(BaseModel):
    """What the gate made of a write. `reason` is a fixed word, and `message` a sentence."""

    outcome: Outcome
    id: str | None = None
    reason: str | None = None
    message: str


class Memory(BaseModel):
    """A fact, rule, loop or procedure. Sources are messages, as `session/id`."""

    id: str
    kind: Kind
    text: str
    subject: str
    key: str | None
    object: str | None
    scope: str | None
    status: Status
    origin: Writer
    reason: str | None
    valid_from: AwareDatetime
    said_at: AwareDatetime
    timezone: str | None
    valid_to: AwareDatetime | None
    superseded_by: str | None
    successes: int = Field(ge=0, lt=2**31)
    failures: int = Field(ge=0, lt=2**31)
    sources: list[str]
    topic: Topic | None = None
    worded: bool = False

    @computed_field  # type: ignore[prop-decorator]
    @property
    def current(self) -> bool:
        return self.status == "active" and self.valid_to is None

    @property
    def addresses(self) -> list[Address]:
        return list(map(Address.parse, self.sources))


class Note(BaseModel):
    """One version of a file. The version that deleted it has no text."""

    id: str
    path: str
    scope: str | None
    version: int
    text: str | None
    origin: Writer
    at: datetime
    source: str | None


class Pending(BaseModel):
    """A write that waits for approval."""

    id: str
    kind: Kind | Literal["note"]
    text: str
    scope: str | None
    origin: Writer
    reason: str | None
    #: The reason in words.
    why: str = ""
    #: The text of the memory that approving it would end.
    ends: str | None = None
    at: datetime
