"""Which of a user's statements belong in the profile, by the cues in each `profile.toml`."""

import re
from functools import cache
from typing import Literal, NamedTuple, get_args

from context_engine.language.catalogue import data
from context_engine.language.en import statements as grammar
from context_engine.language.en import vocabulary
from context_engine.language.en.events import _OCCASIONS
from context_engine.language.en.statements import SPOKEN_CHARS, own_sentences
from context_engine.language.en.topics import topics
from context_engine.language.en.vocabulary import MOVES, NICKNAME, OPENS_QUESTION
from context_engine.language.terms import is_english
from transcripts.phrases import plain

#: In the order in which the profile shows them.
Topic = Literal["name", "health", "home", "work", "people", "tastes"]
TOPICS: tuple[Topic, ...] = get_args(Topic)
#: How surely a statement belongs. It is `PROBABLE` by its meaning, or as an introduction.
VITAL, SURE, PROBABLE, LIKELY = 4, 3, 2, 1

_KINDS = {VITAL: "vital", SURE: "sure", PROBABLE: "probable", LIKELY: "likely"}
_SHAPES = {
    ("name", SURE): NICKNAME,
    ("name", PROBABLE): vocabulary.INTRODUCES,
    ("name", LIKELY): vocabulary.GREETS,
    ("home", SURE): vocabulary.ADDRESS,
    ("home", LIKELY): MOVES,
    ("people", PROBABLE): vocabulary.COMPANION,
}
# An introduction often tells of home and work too, and must outlast them.
_ORDER: list[tuple[Topic, int]] = [
    ("health", VITAL),
    ("name", SURE),
    ("name", PROBABLE),
    *((topic, SURE) for topic in TOPICS[1:]),
    ("people", PROBABLE),
    *((topic, LIKELY) for topic in TOPICS),
]
_NAME = re.compile(r"[a-z,] [A-Z][a-z]")
_WISH = re.compile(r"(?:i|we) (?:wish|hope|wonder)\b|if only\b")
_REASON = re.compile(r"(?:[,;]|\b(?:because|since|as|but)\b) (?=(?:I|we)\b)", re.IGNORECASE)


class Cued(NamedTuple):
    topic: Topic
    weight: int


def statements(message: str, language: str) -> list[str]:
    """The sentences in which the speaker tells something, and neither asks nor orders."""
    if len(message) > SPOKEN_CHARS:
        return []
    english = is_english(language)
    told = [
        sentence
        for whole in own_sentences(message, english=english)
        if (sentence := _telling_part(whole, language))
        if not (english and OPENS_QUESTION.match(sentence.replace("’", "'")))
        # "I'm diabetic, can I have mango?" tells something too.
        if not sentence.endswith(("?", "？")) or _tells_first(sentence, language)
    ]
    return told if not english or topics(" ".join(told)) else []


def cued(told: list[str], language: str) -> Cued | None:
    """The topic with the surest cue in these sentences."""
    text = " ".join(told).replace("’", "'")
    words = plain(text)
    personal = _cues(language, "personal").search(words) or _NAME.search(text)
    for topic, weight in _ORDER:
        shape = is_english(language) and _SHAPES.get((topic, weight))
        found = _cues(language, topic, _KINDS[weight]).search(words)
        if shape is MOVES and moves_an_occasion(text):
            shape = False
        if (found or (shape and shape.search(text))) and (personal or weight > LIKELY):
            return Cued(topic, weight)
    return None


def moves_an_occasion(text: str) -> bool:
    """Whether what moved may be a meeting or a lesson, and not the household."""
    return bool(MOVES.search(text.replace("’", "'")) and topics(text) & _OCCASIONS)


def is_about_someone(text: str, language: str) -> bool:
    """Whether it has a person or a verb of its own, unlike an answer such as "the rice one"."""
    words = plain(text)
    named = _NAME.search(text) or grammar.is_clause(text)
    return bool(named or any(_cues(language, k).search(words) for k in ("personal", "pronouns")))


def asked_about(question: str, language: str) -> list[Topic]:
    """The topics that a question asks for outright, as "Where do I live?" does."""
    words = "" if statements(question, language) else plain(question)
    return [topic for topic in TOPICS if _cues(language, topic, "asked").search(words)]


def lasting(language: str) -> str:
    """A loose pattern, for PostgreSQL, of what belongs in the profile however old it is."""
    table = data(language, "profile")
    listed = f"{table.get('health', {}).get('vital', '')},{table.get('name', {}).get('sure', '')}"
    cues = (re.sub(r"[^\w ]", ".", " ".join(cue.split()).rstrip("*")) for cue in listed.split(","))
    return "|".join(filter(None, [*cues, "calls? me" * is_english(language)])) or "^$"


def lacks_subject(sentence: str, language: str) -> bool:
    """Whether it opens with a word such as "she", which only what came before explains."""
    return bool(_cues(language, "pronouns").match(plain(sentence)))


def _telling_part(sentence: str, language: str) -> str:
    """All of a statement. Of an order or a wish, only a reason: "Skip nuts, I'm allergic"."""
    orders = _cues(language, "orders")
    if not is_english(language):
        return "" if orders.match(plain(sentence)) else sentence
    bare = grammar.without_lead_in(sentence).replace("’", "'")
    words = plain(bare)
    listed = orders.match(words) and not grammar.opens_with_subject(words)
    if NICKNAME.search(bare) or not (listed or _WISH.match(words) or grammar.opens_with_verb(bare)):
        return sentence
    return "".join(_REASON.split(sentence, maxsplit=1)[1:])


def _tells_first(question: str, language: str) -> bool:
    told = question.rpartition(",")[0]
    return bool(_cues(language, "personal").match(plain(told)))


@cache
def _cues(language: str, *keys: str) -> re.Pattern[str]:
    table = data(language, "profile")
    listed = table.get(keys[0], {}).get(keys[1], "") if keys[1:] else table.get(keys[0], "")
    cues = [re.escape(plain(cue)).replace(r"\*", r"\w*") for cue in listed.split(",") if cue]
    return re.compile(rf"\b(?:{'|'.join(cues)})\b" if cues else "(?!)")
