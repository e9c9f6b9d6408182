"""What a conversation tells its client."""

from dataclasses import dataclass
from typing import Any

from transcripts.records import Message


@dataclass(frozen=True)
class Words:
    """The next part of the reply."""

    text: str


@dataclass(frozen=True)
class Flush:
    """Play out the words so far, and tell the conversation what was `played` before going on."""


@dataclass(frozen=True)
class Hold:
    """The answer is known to be some way off."""


@dataclass(frozen=True)
class Notice:
    """Fixed words, which are neither recorded nor shown to the model."""

    text: str
    ends: str | None = None
    """The reason, if these are the conversation's last words."""


@dataclass(frozen=True)
class Recorded:
    """A message has been recorded or revised."""

    message: Message


@dataclass(frozen=True)
class Traced:
    """A turn has ended, or work between turns has. The fields are its trace record's."""

    fields: dict[str, Any]


#: What an answer is made of, in order.
Part = Words | Flush | Hold | Notice
#: What may come at any time.
News = Notice | Recorded | Traced
