"""Choosing what matters from what was said, with no model. All that comes out is quotation."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from context_engine.language.en.vocabulary import FRAMING_WORDS, SMALL_TALK_WORDS
from context_engine.language.en.words import fold, stem, words
from context_engine.store.history import TITLE_CHARS, Said, clip
from transcripts.records import Role

SUMMARY_CHARS = 600
MAX_LOOPS = 8
LOOP_CHARS = 200
#: Of a long message, such as a pasted document, only this much is weighed.
WEIGHED_CHARS = 4000

_EMPTY_TERMS = frozenset(map(stem, FRAMING_WORDS | SMALL_TALK_WORDS))
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[DM]r\.)(?<!\bMrs\.)\s+(?![a-z])|(?<=[。！？])|\n")
_PERSONAL = re.compile(r"\b(?:I|my|we|our)\b", re.IGNORECASE)
_PROMISE = re.compile(
    r"\b(?:I(?: promised?| will(?! not)|['’]ll| must| (?:still )?(?:need|have) to)|remind me to"
    r"|(?:don['’]t|do not) let me forget)\b",
    re.IGNORECASE,
)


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


class Digest(BaseModel):
    """A session in brief."""

    title: str
    text: str
    mood: str | None = None
    loops: list[Loop] = []
    extractive: bool = True
    #: What a model offers as the user's lasting facts. Nothing has checked them yet.
    facts: list[str] = Field([], exclude=True)


def sentences(text: str) -> list[str]:
    return [" ".join(part.split()) for part in _SENTENCE_END.split(text) if part.strip()]


def topics(text: str) -> set[str]:
    """The terms of a text that are about something."""
    return {word.term for word in words(text)} - _EMPTY_TERMS


def worth(text: str) -> float:
    """How much a text tells about its speaker: nothing for small talk, little for a question."""
    count = min(len(topics(text[:300])), 6)
    personal = 3 if count and _PERSONAL.search(text[:300]) else 0
    return (count + personal) * (0.25 if text.rstrip().endswith(("?", "？")) else 1)


def shorten(text: str, chars: int) -> str:
    """The text on one line, or as many of its best sentences as fit."""
    if len(whole := " ".join(text[:WEIGHED_CHARS].split())) <= chars and len(text) <= WEIGHED_CHARS:
        return whole
    parts = sentences(text[:WEIGHED_CHARS]) or [""]
    ranked = sorted(range(len(parts)), key=lambda n: -worth(parts[n]))
    if len(parts[ranked[0]]) > chars:
        return clip(parts[ranked[0]], chars)
    kept, left = [], chars + 3
    for n in ranked:
        if len(parts[n]) + 3 <= left:
            kept.append(n)
            left -= len(parts[n]) + 3
    return " ".join(
        f"… {parts[n]}" if n != min(kept) and n - 1 not in kept else parts[n] for n in sorted(kept)
    )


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


def is_promise(sentence: str) -> bool:
    return bool(_PROMISE.search(sentence) and topics(_PROMISE.sub("", sentence)))


def is_quote_of(quote: str, sentence: str) -> bool:
    """Whether a model has copied at least half of the sentence, and added only its speaker."""
    whole = _letters(sentence)
    copies = (_letters(quote), _letters(re.sub(r"^[^:]{1,60}: ", "", quote)))
    return any(copy and copy in whole and 2 * len(copy) >= len(whole) for copy in copies)


def _letters(text: str) -> str:
    return re.sub(r"\[[^\[\]]*\]|\W", "", fold(text))


def find_loops(messages: Sequence[Said]) -> list[Loop]:
    """The user's promises, and a last question that got no reply."""
    loops = [
        Loop.quoting("promise", message, sentence)
        for message in messages
        if message.role == "user" and _PROMISE.search(message.text, 0, WEIGHED_CHARS)
        for sentence in sentences(message.text[:WEIGHED_CHARS])
        if is_promise(sentence)
        if not sentence.endswith("?") or "remind me to" in sentence.lower()
    ]
    for last in messages[-1:]:
        question = "".join(sentences(last.text[-WEIGHED_CHARS:])[-1:])
        if last.role == "user" and question.endswith(("?", "？")) and topics(question):
            loops.append(Loop.quoting("question", last, question))
    return loops[-MAX_LOOPS:]


def extract(messages: Sequence[Said]) -> Digest:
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
    return Digest(
        title=clip(max(opening, key=worth, default=""), TITLE_CHARS),
        text=" ".join(quotes[message.id] for message in kept),
        loops=find_loops(messages),
    )
