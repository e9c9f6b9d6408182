"""From text to index terms. Messages and questions go through the same steps."""

import re
from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

import Stemmer

from context_engine.language.en.vocabulary import (
    FRAMING_WORDS,
    IRREGULAR,
    NAME_OR_VERB,
    STOP_WORDS,
    VERB_COMPANIONS,
)
from transcripts.phrases import fold

MAX_TERM_CHARS = 40
#: The whole word is its first group or, in scripts with spaces, its second.
Token = re.Match[str]

# Thai, Lao, Myanmar, Khmer, kana, Hangul and Han: words there are not set apart by spaces.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff"
    "\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
)
# `\w` leaves out combining marks: accents, and the vowels of Hebrew, Arabic and Indic scripts.
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u0dff"
_TOKEN = re.compile(
    rf"([{_UNSPACED}]+)|(\d{{1,3}}(?:,\d{{3}})+(?!\d)|\d+|(?:[^\W\d_{_UNSPACED}]+|[{_MARKS}])+)"
    r"((?:['’](?:s|t|d|m|re|ve|ll)|(?<=\d)(?:st|nd|rd|th))\b)?",
    re.IGNORECASE,
)
_SOUNDS = str.maketrans("pvwfcgjkqxzdm", "bbbbssssssstn", "aeiouyh")
_SPELLINGS = {"ch": "ch", "cz": "ch", "sh": "sh", "sz": "sh", "th": "t", "ph": "f", "h": ""}
_SPELLINGS |= {"ck": "k", "c": "k", "q": "k", "ce": "se", "ci": "si", "z": "s", "w": "v"}
_SPELLINGS |= {"ee": "i", "ea": "i", "ey": "i", "ie": "i", "y": "i"}
_SPELLING = re.compile("|".join(sorted(_SPELLINGS, key=len, reverse=True)))

_stemmer = Stemmer.Stemmer("english", 0)


class Word(NamedTuple):
    """An index term, and the characters of the text that gave it."""

    term: str
    start: int
    end: int


def bare_words(text: str) -> str:
    """Only the words, each between spaces, so that `in` finds whole words in their order."""
    return " ".join(["", *re.findall(r"[^\W_]+", fold(text)), ""])


def stem(word: str) -> str:
    """The term for one word, which is not checked against the stop words."""
    folded = "".join(fold(word).replace(",", "").split())
    return str(_stemmer.stemWord(IRREGULAR.get(folded, folded)))[:MAX_TERM_CHARS]


FRAMING_TERMS = frozenset(map(stem, FRAMING_WORDS))


def words(text: str, *, question: bool = False) -> Iterator[Word]:
    """The words worth indexing, in order."""
    return split(text, _english_term, question=question)


def split(text: str, term_of: Callable[[Token], str], *, question: bool) -> Iterator[Word]:
    """The words of any language that have a term.

    Letters and digits part, so "QX-2291" and "qx2291" agree. Unspaced scripts give each pair of
    characters; a message gives single characters too, for questions of only one.
    """
    for token in _TOKEN.finditer(text):
        if run := token[1]:
            for size in (1, 2) if len(run) == 1 or not question else (2,):
                for start in range(token.start(), token.end() - size + 1):
                    if term := fold(text[start : start + size]).strip():
                        yield Word(term, start, start + size)
        elif term := term_of(token):
            yield Word(term, *token.span(2))


def terms(text: str) -> list[str]:
    """The terms of a message, in order."""
    return [word.term for word in words(text)]


def _english_term(token: Token) -> str:
    return _term(token[0]) or (stem(token[2]) if _is_name(token) else "")


@lru_cache(maxsize=50_000)
def _term(token: str) -> str:
    word, _, ending = fold(token).replace("’", "'").partition("'")
    if word in STOP_WORDS or ending == "t":
        return ""
    return stem(word.rstrip("stndrh") if word[:1].isdigit() else word)


def _is_name(token: Token) -> bool:
    """Whether a stop word is used as a name: "Will rang", "tickets for The Who", "the US"."""
    word, text = token[2], token.string
    if (
        (word.islower() and word not in NAME_OR_VERB)
        or word == "I"
        or token[0][-2:] in ("'t", "’t")
    ):
        return False
    before = text[max(0, token.start() - 20) : token.start()].rstrip(" ")
    if word.lower() not in NAME_OR_VERB:
        return word[0].isupper() and before[-1:].islower()
    if word.islower() and not text[max(0, token.start() - 2000) : token.end() + 200].islower():
        return False
    if word[0].isupper() and before[-1:].islower():
        return True
    after = text[token.end() : token.end() + 20]
    around = before.lower().split()[-1:] + re.findall(r"^ (\w+)", after.lower())
    return VERB_COMPANIONS.isdisjoint(around)


@lru_cache(maxsize=50_000)  # Users share most of their words, and each index needs all its keys.
def sound(term: str) -> str:
    """A coarse key of consonants, shared by spellings that a recogniser confuses."""
    return re.sub(r"(.)\1+", r"\1", term.translate(_SOUNDS))[:3].rstrip("s")


def likeness(one: str, other: str) -> float:
    """How alike two terms are once spellings of the same sound are merged, from 0 to 1."""
    return SequenceMatcher(None, _respell(one), _respell(other)).ratio()


def _respell(term: str) -> str:
    return re.sub(r"(.)\1+", r"\1", _SPELLING.sub(lambda found: _SPELLINGS[found[0]], term)).rstrip(
        "s"
    )
