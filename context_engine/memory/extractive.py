"""Choosing what matters from what was said, with no model. All that comes out is quotation."""

import re
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from typing import Literal

from pydantic import BaseModel, Field

from context_engine.language.en.dates import find_dates
from context_engine.language.en.topics import (
    WEIGHED_CHARS,
    sentences,
    shorten,
    topics,
    worth,
)
from context_engine.language.text import clip
from context_engine.store.history import TITLE_CHARS, Said
from transcripts.phrases import fold
from transcripts.records import Role

SUMMARY_CHARS = 600
MAX_LOOPS = 8
LOOP_CHARS = 200
#: A loop ages out this long after it was said, or, if it names a date, after that date.
LOOP_LIFE, DATED_LOOP_LIFE = timedelta(30), timedelta(3)


class Loop(BaseModel):
    """A promise or an open question, in the words of the message that holds it."""

    kind: Literal["promise", "question"]
    id: str
    at: datetime
    role: Role
    speaker: str | None
    text: str

    @classmethod
    def quoting(cls, kind: Literal["promise", "question"], message: Said, text: str) -> "Loop":
        return cls.model_validate(dict(message) | {"kind": kind, "text": clip(text, LOOP_CHARS)})


class SessionSummary(BaseModel):
    """A session in brief."""

    title: str
    text: str
    mood: str | None = None
    loops: list[Loop] = []
    extractive: bool = True
    #: What a model offers as the user's lasting facts. Nothing has checked them yet.
    facts: list[str] = Field([], exclude=True)


def ranked(messages: Sequence[Said]) -> list[Said]:
    """What people said that is about something, best first, without repeats.

    The user comes before others, and of two equals the later one, which may be a correction.
    """
    latest = {
        message.text.casefold(): (message.role == "user", worth(message.text), n)
        for n, message in enumerate(messages)
        if message.role != "assistant"
    }
    return [messages[n] for _, value, n in sorted(latest.values(), reverse=True) if value]


def is_quote_of(quote: str, sentence: str) -> bool:
    """Whether a model has copied at least half of the sentence, and added only its speaker."""
    whole = _letters(sentence)
    copies = (_letters(quote), _letters(re.sub(r"^[^:]{1,60}: ", "", quote)))
    return any(copy and copy in whole and 2 * len(copy) >= len(whole) for copy in copies)


def _letters(text: str) -> str:
    return re.sub(r"\[[^\[\]]*\]|\W", "", fold(text))


def find_loops(messages: Sequence[Said]) -> list[Loop]:
    """A last question that got no reply. The user's promises are on the agenda."""
    for last in messages[-1:]:
        question = "".join(sentences(last.text[-WEIGHED_CHARS:])[-1:])
        if last.role == "user" and question.endswith(("?", "？")) and topics(question):
            return [Loop.quoting("question", last, question)]
    return []


def extract(messages: Sequence[Said]) -> SessionSummary:
    """A title and a summary in the speakers' own words."""
    best = ranked(messages) or [message for message in messages if message.role != "assistant"][:1]
    quotes, left = {}, SUMMARY_CHARS
    for message in best[:30]:
        quote = f"“{shorten(message.text, SUMMARY_CHARS // 3)}”"
        if message.role == "other":
            quote = f"{clip(message.speaker or 'Someone', 40)}: {quote}"
        if len(quote) < left:
            quotes[message.id] = quote
            left -= len(quote) + 1
    kept = [message for message in messages if message.id in quotes]
    opening = sentences(kept[0].text[:WEIGHED_CHARS]) if kept else []
    return SessionSummary(
        title=clip(max(opening, key=worth, default=""), TITLE_CHARS),
        text=" ".join(quotes[message.id] for message in kept),
        loops=find_loops(messages),
    )


def lapsed(loop: str, said: datetime, today: date) -> bool:
    """Whether a passing promise or question has aged out."""
    due = [m.last for m in find_dates(loop, said, ahead=True) if m.last >= said.date()]
    return (max(due) + DATED_LOOP_LIFE if due else said.date() + LOOP_LIFE) < today
