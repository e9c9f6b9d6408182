"""From text to index terms, in any language. English rules apply to English alone."""

from collections.abc import Callable, Iterator
from functools import cache

import Stemmer

from context_engine.language.catalogue import base, data
from context_engine.language.en import words as english
from context_engine.language.en.numbers import spoken_numbers
from context_engine.language.en.words import MAX_TERM_CHARS, Word
from transcripts.phrases import fold


def is_english(language: str) -> bool:
    return base(language) == "en"


def stem(word: str, language: str) -> str:
    """The term for one word. A language with no stemmer keeps its words as they are."""
    if is_english(language):
        return english.stem(word)
    return _stemmer(base(language))(fold(word).replace(",", ""))[:MAX_TERM_CHARS]


def words(text: str, language: str, *, question: bool = False) -> Iterator[Word]:
    """The words worth indexing.

    A number in words also gives its digits, in groups and joined. In a question the groups take
    the place of the words.
    """
    if not is_english(language):
        stops = listed(language, "stop")

        def term(token: english.Token) -> str:
            return "" if fold(token[2]) in stops else stem(token[2], language)

        yield from english.split(text, term, question=question)
        return
    found, numbers = english.words(text, question=question), list(spoken_numbers(text))
    digits = [group for groups in numbers for group in groups]
    if question:
        kept = [word for word in found if not any(d.start <= word.start < d.end for d in digits)]
        yield from sorted(kept + digits, key=lambda word: word.start)
    else:
        yield from found
        yield from digits
        yield from (joined(groups) for groups in numbers if len(groups) > 1)


def terms(text: str, language: str) -> list[str]:
    return [word.term for word in words(text, language)]


def joined(groups: list[Word]) -> Word:
    """A number that was read out in groups, as one."""
    digits = "".join(group.term for group in groups)
    return Word(digits[:MAX_TERM_CHARS], groups[0].start, groups[-1].end)


@cache
def listed(language: str, kind: str) -> frozenset[str]:
    """One of the word lists in a language's `search.toml`, without accents."""
    return frozenset(fold(data(language, "search").get(kind, "")).split())


@cache
def _stemmer(language: str) -> Callable[[str], str]:
    try:
        stemmer: Callable[[str], str] = Stemmer.Stemmer(language, 0).stemWord
    except (KeyError, UnicodeError):
        return str
    return stemmer
