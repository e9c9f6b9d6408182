"""Reading a question: its topic words, its dates, and what kind of answer it wants."""

import re
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from functools import cache

from context_engine.language.en import vocabulary as english
from context_engine.language.en.dates import find_dates
from context_engine.language.en.numbers import spoken_numbers
from context_engine.language.en.words import FRAMING_TERMS, Word
from context_engine.language.terms import is_english, joined, listed, stem, words

MAX_TOPIC_WORDS = 32
#: A turn with more words of its own than this needs none from the turn before it.
MAX_FOLLOW_UP_WORDS = 3

_CODE = re.compile(r"(?:\b[^\W\d]{1,4}-?)?\d{3,}|\b[^\W\d]{1,4}-?\d+")
_CALENDAR = frozenset(stem(word, "en") for word in english.CALENDAR_WORDS)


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
    periods: list[Period] = field(default_factory=list)
    date_words: list[Word] = field(default_factory=list)
    asks: bool = False
    #: Whether it asks for a fact: who, what, where or when.
    seeks: bool = False
    asks_when: bool = False
    asks_assistant: bool = False
    personal: bool = False
    small_talk: bool = False
    #: Whether it lists or counts.
    gathers: bool = False
    language: str = "en"
    #: The numbers that were read out in groups, each as one.
    numbers: list[Word] = field(default_factory=list)
    #: Where the turn itself begins in the text of a follow-up.
    start: int = 0


def read(
    text: str, now: datetime, assistant: str, language: str = "en", before: str = ""
) -> ParsedQuestion:
    """Read a question that is put to `assistant` by someone whose clock shows `now`.

    A follow-up is read together with what was said `before` it.
    """

    def alone(text: str) -> ParsedQuestion:
        if is_english(language):
            return _read_english(text, now, assistant)
        return _read_other(text, assistant, language)

    own = alone(text)
    if not (before and _follows_up(own)) or (earlier := alone(before)).small_talk:
        return own
    both = alone(f"{before}\n{text}")
    return replace(
        both,
        periods=own.periods or earlier.periods,
        asks=True,
        asks_when=own.asks_when,
        asks_assistant=own.asks_assistant,
        gathers=own.gathers,
        start=len(before) + 1,
    )


@cache
def small_talk(language: str) -> frozenset[str]:
    """The terms that keep a conversation going, and name no topic."""
    if is_english(language):
        return FRAMING_TERMS | {stem(word, language) for word in english.SMALL_TALK_WORDS}
    return frozenset(stem(word, language) for word in listed(language, "small_talk"))


def _follows_up(turn: ParsedQuestion) -> bool:
    own = [word for word in turn.topic if word.term not in small_talk(turn.language)]
    if not turn.asks or len(own) > MAX_FOLLOW_UP_WORDS:
        return False
    if is_english(turn.language):
        return bool(english.FOLLOWS_UP.search(turn.text.replace("’", "'")))
    return not turn.topic


def _read_other(text: str, assistant: str, language: str) -> ParsedQuestion:
    framing = {stem(word, language) for word in (*listed(language, "framing"), *assistant.split())}
    found = list(words(text, language, question=True))
    topic = [word for word in found if word.term not in framing] or found
    asks = "?" in text or "？" in text
    return ParsedQuestion(
        text=text,
        topic=_distinct(topic),
        asks=asks,
        personal=asks,
        small_talk=all(word.term in small_talk(language) | framing for word in topic),
        language=language,
    )


def _distinct(topic: list[Word]) -> list[Word]:
    return list({word.term: word for word in topic}.values())[-MAX_TOPIC_WORDS:]


def _read_english(text: str, now: datetime, assistant: str) -> ParsedQuestion:
    # "On Friday" may be either, so the last and the next both count.
    mentions = sorted({*find_dates(text, now), *find_dates(text, now, ahead=True)})
    found = list(words(text, "en", question=True))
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
    names = {stem(name, "en") for name in assistant.split()}
    framing = FRAMING_TERMS | names | (_CALENDAR if mentions else set())
    topic = [word for word in undated if word.term not in framing or _is_name(text, word, names)]
    chatter = all(
        word.term in small_talk("en") and not _is_name(text, word, names) for word in topic
    )
    if not topic and not mentions:
        topic = undated
    return ParsedQuestion(
        text=text,
        topic=_distinct(topic),
        periods=[_period(mention.first, mention.last, now) for mention in mentions],
        date_words=dated,
        asks=personal or "?" in text or bool(english.OPENS_QUESTION.match(plain)),
        seeks=bool(english.SEEKS.search(plain)),
        asks_when=bool(english.ASKS_WHEN.search(plain)),
        asks_assistant=asks_assistant,
        personal=personal or asks_assistant,
        small_talk=chatter and not ((personal or asks_assistant) and bool(mentions)),
        gathers=bool(english.GATHERS.search(plain)),
        numbers=[joined(groups) for groups in spoken_numbers(text) if len(groups) > 1],
    )


def is_marked(text: str, word: Word) -> bool:
    """Whether a word is a number, or has a capital in mid-sentence as names do."""
    return text[word.start].isdigit() or _is_name(text, word, set())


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
