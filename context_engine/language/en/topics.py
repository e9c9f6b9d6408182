"""What an English text is about, and which of its sentences tell most."""

import re

from context_engine.language.en.vocabulary import FRAMING_WORDS, OPENS_QUESTION, SMALL_TALK_WORDS
from context_engine.language.en.words import stem, words
from context_engine.language.text import clip

#: Of a long message, such as a pasted document, only this much is weighed.
WEIGHED_CHARS = 4000

_FRAMING_TERMS = frozenset(map(stem, FRAMING_WORDS))
_EMPTY_TERMS = _FRAMING_TERMS.union(map(stem, SMALL_TALK_WORDS))
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[DM]r\.)(?<!\bMrs\.)\s+(?![a-z])|(?<=[。！？])|\n")
_PERSONAL = re.compile(r"\b(?:I|my|we|our)\b", re.IGNORECASE)
_OWN = re.compile(r"\b(?:my|our|I['’](?:m|ve))\b", re.IGNORECASE)
_ASKS = re.compile(r"[?？]$|^(?:tell|give|show) me\b", re.IGNORECASE)
PROMISE = re.compile(
    r"\b(?:I(?: promised?| will(?! not)|['’]ll| must| (?:still )?(?:need|have) to)|remind me to"
    r"|(?:don['’]t|do not) let me forget)\b",
    re.IGNORECASE,
)
_NAME_OR_NUMBER = re.compile(r"(?<=[\w,;] )[A-Z][^\W\d_]+|\d+")


def sentences(text: str) -> list[str]:
    return [" ".join(part.split()) for part in _SENTENCE_END.split(text) if part.strip()]


def topics(text: str) -> set[str]:
    """The terms of a text that are about something."""
    return {word.term for word in words(text)} - _EMPTY_TERMS


def unframed(text: str) -> str:
    """Its words from the first to the last that do more than frame it, small talk included."""
    kept = [word for word in words(text) if word.term not in _FRAMING_TERMS]
    return text[kept[0].start : kept[-1].end] if kept else ""


def worth(text: str) -> float:
    """How much a text tells about its speaker: nothing for small talk, little for a question."""
    count = min(len(topics(text[:300])), 6)
    personal = 3 if count and _PERSONAL.search(text[:300]) else 0
    return (count + personal) * (0.25 if text.rstrip().endswith(("?", "？")) else 1)


def is_trivia(text: str) -> bool:
    """Whether a message only asks, and about nothing of the speaker's own."""
    asked = sentences(text[:WEIGHED_CHARS])
    only_asks = all(_ASKS.search(sentence) or OPENS_QUESTION.match(sentence) for sentence in asked)
    return only_asks and not _OWN.search(text[:WEIGHED_CHARS])


def is_slight(text: str) -> bool:
    """Whether it is a passing remark: a few words, with no name or number among them."""
    return len(topics(text[:300])) < 5 and not _NAME_OR_NUMBER.search(text[:300])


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


def is_promise(sentence: str) -> bool:
    """What is promised must be named after the promise, or pointed back at."""
    if not (found := PROMISE.search(sentence)):
        return False
    rest = sentence[found.end() :]
    points_back = re.search(r"\b(?:it|that|them|him|her)\b|^\W*$", rest)
    return bool(topics(PROMISE.sub("", sentence if points_back else rest)))


def invents(text: str, known: set[str]) -> bool:
    """Whether the text holds a name or a number that is not among the known terms."""
    return not topics(" ".join(_NAME_OR_NUMBER.findall(text))) <= known
