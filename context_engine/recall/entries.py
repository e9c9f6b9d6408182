"""What the index holds of a text."""

import logging
import re
from contextlib import suppress
from datetime import UTC, datetime
from enum import IntEnum
from typing import NamedTuple

from context_engine.asker import USER
from context_engine.language.cues import cued, statements
from context_engine.language.dating import speakers_zone
from context_engine.language.en.dates import find_dates
from context_engine.language.en.vocabulary import OPENS_QUESTION, TIME_WORDS
from context_engine.language.terms import is_english, terms
from context_engine.store.queries import Row
from context_engine.store.sealing import Seal

log = logging.getLogger(__name__)

# A message about a whole season or year says little about any one day of it.
MAX_MENTION_DAYS = 31
MAX_MENTIONS = 8
#: Keywords and dates are looked for in this much of a text.
INDEXED_CHARS, DATED_CHARS = 500_000, 5000
_NAME = re.compile(r"[a-z] (?:[A-Z]\w|\d)")
_SENTENCE_END = re.compile(r"[.!。！]\s+\w|[。！]\w")


class Trait(IntEnum):
    """What ranking needs to know about the shape of a message, a bit each."""

    ASKS = 1
    ONLY_ASKS = 2
    TELLS_TIME = 4
    NAMES = 8
    #: The user tells something in it, in their own voice.
    STATES = 16
    #: A memory or a note, and one that is not in force.
    SAVED = 32
    ENDED = 64


class Description(NamedTuple):
    terms: str
    days: str | None
    traits: int
    chars: int
    language: str
    at: datetime | None = None
    topic: str | None = None
    weight: int | None = None


def describe(text: str, at: datetime, zone: str | None, language: str, *, own: bool) -> Description:
    """A message that was said in that zone. Only the user's `own` can be part of the profile.

    One that cannot be read gets no terms, so that it is still stored and holds up no other.
    """
    try:
        return _describe(text, at, zone, language, own)
    except Exception as error:
        log.warning("A text of %s is left out of the index: %s", at, type(error).__name__)
        return Description("", None, 0, len(text), language, at)


def _describe(text: str, at: datetime, zone: str | None, language: str, own: bool) -> Description:
    with suppress(OverflowError):
        at = at.astimezone(speakers_zone(zone, at.tzinfo))
    english = is_english(language)
    mentions = find_dates(text[:DATED_CHARS], at, ahead=True)[:MAX_MENTIONS] if english else []
    days = {
        str(day)
        for mention in mentions
        if (mention.last - mention.first).days < MAX_MENTION_DAYS
        for day in range(mention.first.toordinal(), mention.last.toordinal() + 1)
    }
    found = terms(text[:INDEXED_CHARS], language)
    traits = Trait.TELLS_TIME if mentions or (english and not TIME_WORDS.isdisjoint(found)) else 0
    if _NAME.search(text):
        traits |= Trait.NAMES
    # A recogniser may give no punctuation at all.
    unmarked = english and text[-1:].isalnum() and OPENS_QUESTION.match(text)
    if unmarked or "?" in text or "？" in text:
        traits |= Trait.ASKS
        if (unmarked or text.rstrip()[-1] in "?？") and not _SENTENCE_END.search(text):
            traits |= Trait.ONLY_ASKS
    cue = None
    if own and (told := statements(text, language)):
        traits, cue = traits | Trait.STATES, cued(told, language)
    listed = " ".join(sorted(days)) or None
    return Description(" ".join(found), listed, traits, len(text), language, at, *(cue or ()))


def describe_summary(text: str, language: str) -> Description:
    found = describe(text, datetime.now(UTC), None, language, own=False).terms.split()
    return Description(" ".join(dict.fromkeys(found)), None, 0, len(text), language)


def saved_text(row: Row, seal: Seal) -> str:
    """The words by which a memory or a note is found."""
    if row["path"]:
        return f"{seal.open(row['text']) or ''}\n{row['path'].removeprefix('/memories/')}"
    # What was asked for when a tool was used is among its procedure's terms.
    about = row["asked"] if row["kind"] == "procedure" else []
    subject = [] if row["subject"] == USER else [row["subject"]]
    return " ".join([*subject, row["text"], *about])


def saved_entry(row: Row, seal: Seal, language: str) -> tuple[object, ...]:
    """A memory or a note in the shape of a message's entry: the one message of its own session."""
    text = saved_text(row, seal)
    said = describe(text, row["at"], row["timezone"], language, own=False)
    days, traits = list(map(int, (said.days or "").split())), said.traits | Trait.SAVED
    traits &= ~(Trait.ASKS | Trait.ONLY_ASKS)
    if due := row["due_at"]:
        days = [due.astimezone(speakers_zone(row["timezone"], due.tzinfo)).toordinal()]
        traits |= Trait.TELLS_TIME
    if not row["in_force"]:
        traits |= Trait.ENDED
    place = ("", row["scope"], row["path"]) if row["path"] else ("", row["id"])
    found = " ".join([said.terms, *(row["asked"] if row["kind"] == "procedure" else [])])
    said_by = (1, row["at"].timestamp(), "user", None, row["scope"], language)
    return row["seq"], place, row["id"], found, days, traits, min(said.chars, 500), *said_by
