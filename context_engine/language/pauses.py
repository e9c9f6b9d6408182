"""Putting back the commas that a recogniser or a hasty typist left out.

The words that this goes by are in each language's `common.toml`.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import lru_cache

from context_engine.language.wording import (
    MAX_CHARS,
    Words,
    digits,
    key_of,
    phrases,
    spelled,
    split,
)

MAX_GUESSES = 3  # of each kind


@lru_cache(maxsize=64)
def punctuations(text: str, language: str, name: str = "") -> tuple[str, ...]:
    """The text with the commas that it surely lacks, and then with those that it may lack."""
    if len(text) > MAX_CHARS or not (words := split(text, language)):
        return (text,)
    guesser = _Guesser(words, language)
    sure = {*guesser.thanks(), *(at for slip in guesser.slips(least=2) for at in slip)}
    starts = list(guesser.starts())[:MAX_GUESSES]
    guesses: list[Collection[int]] = [{at} for at in starts]
    for start in [0, *starts[:1]]:
        if guesser.is_order(start, key_of(name, language)):
            guesses += [{start, end} for end in guesser.ends(start)][:MAX_GUESSES]
            guesses += [{start, *slip} for slip in guesser.slips(least=1)][:MAX_GUESSES]
    if words[-1].key in (key_of(name, language), *phrases(language, "thanks")):
        guesses.append({len(words) - 1})

    def with_commas(places: Collection[int]) -> str:
        new = [at for at in places if 0 < at < len(words) and not words[at].after_pause]
        marked = [replace(word, gap=", ") if at in new else word for at, word in enumerate(words)]
        return spelled(marked) if new else text

    return tuple(dict.fromkeys(with_commas({*sure, *guess}) for guess in [(), *guesses]))


class _Guesser:
    def __init__(self, words: Words, language: str) -> None:
        self._words, self._language = words, language
        self._keys = [word.key for word in words]

    def thanks(self) -> Iterator[int]:
        """Where thanks close the message, unless they are something to say or send."""
        for at in range(max(1, len(self._keys) - 5), len(self._keys)):
            if self._size(at, "gratitude") and not self._size(at - 1, "giving"):
                yield at

    def slips(self, least: int) -> Iterator[tuple[int, int]]:
        """Where each run of at least so many words of correction begins and ends."""
        at = 2
        while at < len(self._keys):
            end, count = at, 0
            while size := self._size(end, "corrections"):
                end, count = end + size, count + 1
            if count >= least and not self._size(at - 1, "binding"):
                yield at, end
            at = end + 1

    def starts(self) -> Iterator[int]:
        """Where a request may follow a whole clause, as in "the pasta is in set a timer"."""
        is_clause = False
        for at in range(1, len(self._keys) - 1):
            # An amount can stand for a clause: "ten minutes start a timer".
            is_clause = is_clause or bool(self._size(at - 1, "verbs")) or self._is_number(at - 1)
            if self._size(at - 1, "embedding"):
                return
            free = not self._size(at - 1, "binding")
            if is_clause and free and (self._size(at, "orders") or self._size(at, "questions")):
                yield at

    def is_order(self, at: int, name: str) -> bool:
        while size := max(
            self._size(at, "openers"), self._size(at, "fillers"), self._keys[at : at + 1] == [name]
        ):
            at += size
        return bool(self._size(at, "orders"))

    def ends(self, start: int) -> Iterator[int]:
        """Where a clause may follow a request, as in "stop the timer the eggs are done"."""
        for at in range(start + 2, len(self._keys) - 1):
            if self._size(at, "reasons") and not self._size(at - 1, "small"):
                verbs = (self._size(ahead, "verbs") for ahead in range(at + 1, at + 6))
                if self._size(at, "conjunctions") or any(verbs):
                    yield at

    def _is_number(self, at: int) -> bool:
        return digits(self._keys[at], self._language)[:1].isdigit()

    def _size(self, at: int, kind: str) -> int:
        """The length of the longest phrase of this kind that begins here."""
        known, keys = phrases(self._language, kind), self._keys[at : at + 8]
        return next((n for n in range(len(keys), 0, -1) if " ".join(keys[:n]) in known), 0)
