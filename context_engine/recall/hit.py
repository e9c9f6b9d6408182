"""A message, a memory or a note that a search found."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from context_engine.language.dating import dated, day
from transcripts.records import Address, Role


class Hit(BaseModel):
    """`at` is in the asker's zone, and scores compare only within one search.

    A memory or a note has an empty `session`. Its role is `user` if the words are the user's own.
    """

    session: str
    id: str
    at: datetime
    role: Role
    speaker: str | None
    text: str
    score: float
    kind: Literal["message", "memory", "note"] = "message"
    remark: str | None = None
    """What must be read with the text: that it no longer holds, say, or when it is due."""
    spans: list[tuple[int, int]] = Field([], exclude=True)
    """The character ranges of `text` that match the question, in order and without overlap."""
    memory_kind: str | None = Field(None, exclude=True)
    said_at: datetime | None = Field(None, exclude=True)
    """On the speaker's own calendar, if the text has relative dates that can be read."""

    @property
    def address(self) -> Address:
        return Address(self.session, self.id)

    @property
    def source(self) -> str:
        """Its name in traces and the audit log."""
        return str(self.address) if self.session else self.id

    def line(self, now: datetime, who: str = "the user") -> str:
        """One dated line for a prompt, with relative dates spelt out. `who` said a message."""
        text = " ".join(self.text.split())
        if self.said_at:
            text = dated(text, self.said_at, now.astimezone(self.said_at.tzinfo).date())
        remark = f" ({self.remark})" if self.remark else ""
        if self.session or self.role == "user":
            return f'On {day(self.said_at or self.at)}, {who} said: "{text}"{remark}'
        return f"Saved on {day(self.said_at or self.at)}: {text}{remark}"
