"""Reading a question: its topic words, its dates, and what kind of answer it wants."""

import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from context_engine.language.en import vocabulary as english
from context_engine.language.en.dates import find_dates
from context_engine.language.en.words import FRAMING_TERMS, Word, stem, words

MAX_TOPIC_WORDS = 32

_CODE = re.compile(r"(?:\b[^\W\d]{1,4}-?)?\d{3,}|\b[^\W\d]{1,4}-?\d+")
_CALENDAR = frozenset(map(stem, english.CALENDAR_WORDS))
SMALL_TALK = FRAMING_TERMS | frozenset(map(stem, english.SMALL_TALK_WORDS))


@dataclass(frozen=True)
class Period:
    """Days on the asker's calendar, as date ordinals and as seconds since 1970."""

    days: range
    start: float
    end: float


@dataclass(frozen=True)
class ParsedQuestion:
    """What ranking needs to know of a question, before it looks at any message."""

    text: str
    topic: list[Word]
    periods: list[Period]
    date_words: list[Word]
    asks: bool
    asks_when: bool
    asks_assistant: bool
    personal: bool
    small_talk: bool


def read(text: str, now: datetime, assistant: str) -> ParsedQuestion:
    """Read a question that is put to `assistant` by someone whose clock shows `now`."""
    # "On Friday" may be either, so the last and the next both count.
    mentions = sorted({*find_dates(text, now), *find_dates(text, now, ahead=True)})
    found = list(words(text, question=True))
    dated = [word for word in found if any(m.start <= word.start < m.end for m in mentions)]
    idle = [match.span() for match in english.NOWADAYS.finditer(text)]
    undated = [
        word
        for word in found
        if word not in dated and not any(start <= word.start < end for start, end in idle)
    ]

    plain = text.replace("’", "'")
    personal = bool(english.PERSONAL.search(plain))
    asks_assistant = bool(english.ASKS_FOR_YOUR_WORDS.search(plain))
    names = set(map(stem, assistant.split()))
    framing = FRAMING_TERMS | names | (_CALENDAR if mentions else set())
    topic = [word for word in undated if word.term not in framing or _is_name(text, word, names)]
    chatter = all(word.term in SMALL_TALK and not _is_name(text, word, names) for word in topic)
    if not topic and not mentions:
        topic = undated
    return ParsedQuestion(
        text=text,
        topic=list({word.term: word for word in topic}.values())[-MAX_TOPIC_WORDS:],
        periods=[_period(mention.first, mention.last, now) for mention in mentions],
        date_words=dated,
        asks=personal or "?" in text or bool(english.OPENS_QUESTION.match(plain)),
        asks_when=bool(english.ASKS_WHEN.search(plain)),
        asks_assistant=asks_assistant,
        personal=personal or asks_assistant,
        small_talk=chatter and not ((personal or asks_assistant) and bool(mentions)),
    )


def is_marked(text: str, word: Word) -> bool:
    """Whether a word is a number, or has a capital in mid-sentence as names do."""
    return word.term.isdigit() or _is_name(text, word, set())


def is_code(text: str, word: Word) -> bool:
    """Whether a word is part of something like "4417", "F28" or "QX-2291"."""
    return any(code.start() <= word.start < code.end() for code in _CODE.finditer(text))


def _is_name(text: str, word: Word, but: set[str]) -> bool:
    inside = text[: word.start].rstrip()[-1:].isalnum()
    return inside and text[word.start].isupper() and word.term not in but


def _period(first: date, last: date, now: datetime) -> Period:
    start, end = (datetime.combine(day, time(), now.tzinfo).timestamp() for day in (first, last))
    if last < date.max:
        end = datetime.combine(last + timedelta(1), time(), now.tzinfo).timestamp()
    return Period(range(first.toordinal(), last.toordinal() + 1), start, end)
