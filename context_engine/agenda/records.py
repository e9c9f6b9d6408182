"""The shapes of the agenda, going in and coming out."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from context_engine.language.when import When
from context_engine.memory.records import Written
from transcripts.records import Address

#: An `item` is a line of a list, and is not on the agenda itself.
Kind = Literal["timer", "reminder", "event", "loop", "item"]
State = Literal["open", "rang", "missed", "done", "cancelled"]


@dataclass(frozen=True)
class Plan:
    """An item on its way to the gate. Timers and reminders ring; events and loops never do."""

    text: str
    kind: Kind = "reminder"
    when: When | None = None
    #: The list that an item is on, or what a timer is called.
    name: str | None = None
    #: A timer's length. With no `when`, it runs from now.
    seconds: float | None = None
    #: When it was said. By default, now.
    at: datetime | None = None
    #: By default, the message that the origin names.
    sources: Sequence[Address] = ()


class Item(BaseModel):
    """Something on the agenda. `due_at` is its next time, or midnight if it takes all day."""

    id: str
    kind: Kind
    text: str
    due_at: datetime | None
    all_day: bool
    repeat: str | None
    state: State
    name: str | None = Field(None, exclude=True)
    seconds: float | None = Field(None, exclude=True)
    said_at: datetime | None = Field(None, exclude=True)
    #: When it last had to ring.
    rang_at: datetime | None = Field(None, exclude=True)
    #: The id of the item that took its place.
    moved_to: str | None = Field(None, exclude=True)

    @property
    def when(self) -> When | None:
        return When(self.due_at, self.all_day, self.repeat) if self.due_at else None


class Added(Written):
    """What the gate made of a plan. `item` is what is stored, unless it was refused."""

    item: Item | None = None


class ListItem(BaseModel):
    id: str
    text: str


class NamedList(BaseModel):
    """A list and its open items, oldest first."""

    name: str
    items: list[ListItem]
