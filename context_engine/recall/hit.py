"""A message that a search found."""

from datetime import datetime

from pydantic import BaseModel, Field

from transcripts.records import Address, Role


class Hit(BaseModel):
    """One message. `at` is in the asker's zone, and scores compare only within one search."""

    session: str
    id: str
    at: datetime
    role: Role
    speaker: str | None
    text: str
    score: float
    spans: list[tuple[int, int]] = Field([], exclude=True)
    """The character ranges of `text` that match the question, in order and without overlap."""

    @property
    def address(self) -> Address:
        return Address(self.session, self.id)
