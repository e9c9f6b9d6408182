"""An ended session, as code and models read it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Self

from context_engine.asker import Asker
from context_engine.language.catalogue import base
from context_engine.language.dating import speakers_zone
from context_engine.language.en import statements
from context_engine.language.en.topics import topics
from context_engine.store.history import Said
from context_engine.store.queries import Row
from transcripts.records import Address

#: Dates outside these years cannot be reckoned with.
YEARS = range(1901, 2990)


@dataclass(frozen=True)
class Talk:
    """`asker` is its user, with the session's own scope and time zone."""

    id: str
    asker: Asker
    messages: Sequence[Said]
    #: Orders and errands in an import were meant for somebody else, at some other time.
    to_annie: bool = True

    @classmethod
    def of(cls, user: Asker, session: Row, messages: Sequence[Said]) -> Self:
        zone = speakers_zone(session["timezone"], user.zone)
        asker = replace(user, scope=session["scope"], zone=zone)
        return cls(session["session_id"], asker, messages, session["source"] in (None, "voice"))

    @property
    def english(self) -> bool:
        return base(self.asker.language) == "en"

    @cached_property
    def own(self) -> dict[str, list[str]]:
        """For each of the user's messages, the sentences that are in their own voice."""
        own, announced = {}, False
        for message in self.from_user():
            said = statements.own_sentences(message.text, english=self.english)
            own[message.id] = [] if announced else list(said)
            announced = self.english and statements.announces_text(message.text)
        return own

    @property
    def tells_something(self) -> bool:
        """Whether the user did more than ask, on days that can be reckoned with."""
        said = (sentence for own in self.own.values() for sentence in own)
        return all(message.at.year in YEARS for message in self.messages) and any(
            topics(sentence) and ("," in sentence or not sentence.endswith("?"))
            for sentence in said
        )

    def from_user(self) -> Iterator[Said]:
        return (message for message in self.messages if message.role == "user")

    def time_of(self, message: Said) -> datetime:
        return message.at.astimezone(self.asker.zone)

    def address(self, message: Said) -> Address:
        return Address(self.id, message.id)
