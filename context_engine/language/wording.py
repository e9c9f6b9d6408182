"""The ways to read an utterance as a request, once what people say around one is set aside.

Each language's words for this are in its `common.toml`.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache

from text_to_num import alpha2digit

from context_engine.language.catalogue import LANGUAGES, base, data
from transcripts.text import normalized

MAX_CHARS = 600  # a longer message is talk
MAX_LEAD_WORDS = 25
MAX_WORDINGS = 16

_TOKEN = re.compile(
    r"(?:(?<![\w.])[-.](?=\d))?\d+(?:[.,:]\d+)*|[^\W\d]+|(?<= )-(?= \d)"
    r"""|[^\w\s.,;:!?¿¡'’"“”„«»…—–-]"""
)
_PIECE = re.compile(rf".{{1,{MAX_CHARS}}}(?:(?<=\s)|\Z)|.{{{MAX_CHARS}}}", re.DOTALL)
_PAUSE = re.compile(r"[,;!?…—–]|[.:-]\s")
_SENTENCE_END = re.compile(r"[.!?;]\s")
_APOSTROPHES = ("'", "’")


@dataclass(frozen=True)
class Word:
    key: str
    """In lower case, with no accents, and with a contraction written out."""
    text: str
    gap: str
    """The spaces and punctuation before it."""

    @property
    def after_pause(self) -> bool:
        return bool(_PAUSE.search(self.gap))


Words = tuple[Word, ...]


@dataclass(frozen=True)
class Slot:
    """Some of the user's words."""

    text: str
    """As they spelled and punctuated them."""
    language: str = "en"

    @cached_property
    def plain(self) -> str:
        """In lower case, with number words as digits."""
        return digits(self.text.lower().replace("’", "'"), self.language)

    @cached_property
    def key(self) -> str:
        """As a template sees them."""
        return key_of(self.text, self.language)


@dataclass(frozen=True)
class Wording:
    """Words of which a request may run from any of `starts` to any of `ends`."""

    words: Words
    starts: tuple[int, ...]
    ends: tuple[int, ...]
    lead: str = ""
    """What was said before it, and is no part of it."""
    whole: bool = True
    """Whether nothing but politeness and slips was left out."""


def digits(text: str, language: str) -> str:
    """The text with its number words as digits."""
    text = text.encode(errors="replace").decode()  # a client can type a lone surrogate
    if base(language) not in LANGUAGES:
        return text
    # In pieces, since its time grows with the square of a run of numbers.
    return "".join(alpha2digit(piece, base(language), 0) for piece in _PIECE.findall(text))


def split(text: str, language: str) -> Words:
    common = data(language, "common")
    endings, same = common.get("contractions", {}), common.get("same", {})
    text, words, end = normalized("NFC", text), list[Word](), 0
    for found in _TOKEN.finditer(text):
        gap, end, key = text[end : found.start()], found.end(), found[0].casefold()
        if not key.isascii():
            key = "".join(c for c in unicodedata.normalize("NFD", key) if not _is_accent(c))
        if gap in _APOSTROPHES:
            key = endings.get(key, key)
        elif text[end : end + 1] in _APOSTROPHES:
            key = endings.get(f"{key}'", key)
        first, *rest = same.get(key, key or found[0]).split()
        words += [Word(first, found[0], gap), *(Word(more, "", "") for more in rest)]
    return tuple(words)


def key_of(text: str, language: str) -> str:
    return " ".join(word.key for word in split(text, language))


def spelled(words: Sequence[Word]) -> str:
    text = "".join(word.gap + word.text for word in words)[len(words[0].gap) :] if words else ""
    return text + '"' * (text.count('"') % 2) + "”" * (text.count("“") > text.count("”"))


def expand(template: str, language: str) -> set[str]:
    """Every phrase that a template with no slots allows."""
    from hassil import parse_sentence, sample_expression  # a fifth of a second

    return {key_of(one, language) for one in sample_expression(parse_sentence(template).expression)}


@cache
def phrases(language: str, kind: str, subject: str = "common") -> frozenset[str]:
    """One of the lists in a file's `[words]`."""
    templates = data(language, subject).get("words", {}).get(kind, ())
    return frozenset(one for template in templates for one in expand(template, language) if one)


@lru_cache(maxsize=64)
def wordings(text: str, language: str, name: str = "") -> tuple[Wording, ...]:
    """The likeliest first. `name` is the assistant's."""
    if len(text) > MAX_CHARS or not data(language, "common"):
        return ()
    reader = _Reader(language, key_of(name, language))
    said = reader.fluent(split(text, language))
    versions = [*reader.corrected(said), said] if said else []
    found = [reader.framed(words) for words in versions]
    for words in versions[:1]:
        found += reader.parts(words)
    return tuple(dict.fromkeys(found))[:MAX_WORDINGS]


def halves(text: str, language: str) -> Iterator[tuple[str, str, bool]]:
    """Each place where a second request might begin, and whether a sentence ends there."""
    words = split(text, language) if len(text) <= MAX_CHARS else ()
    for at in range(2, len(words) - 1):
        ended = bool(_SENTENCE_END.search(words[at].gap))
        if ended or words[at].key in phrases(language, "joints"):
            yield spelled(words[:at]), spelled(words[at:]), ended


def _is_accent(char: str) -> bool:
    return "\u0300" <= char <= "\u036f"


def _keys(words: Sequence[Word]) -> list[str]:
    return [word.key for word in words]


def _joined(*parts: Words) -> Words:
    """The parts, with no punctuation left where they meet."""
    return tuple(
        replace(word, gap=" ") if at == 0 else word
        for part in parts
        for at, word in enumerate(part)
    )


class _Reader:
    def __init__(self, language: str, name: str) -> None:
        self._language, self._name = language, name

    def fluent(self, words: Words) -> Words:
        """Without fillers and stutters."""
        kept: list[Word] = []
        at, gap = 0, None
        while at < len(words):
            size = self._phrase(words, at, "fillers")
            if not size and words[at].after_pause:
                size = self._phrase(words, at, "hedges")
                size *= at + size < len(words) and words[at + size].after_pause
            if size:
                at, gap = at + size, words[at].gap if gap is None else gap
                continue
            # A pause round a filler may part two items, but not a small word from the next.
            word = words[at] if gap is None else replace(words[at], gap=gap)
            if gap is not None and kept and (self._small(kept[-1]) or self._number(kept[-1])):
                word = word if self._phrase(words, at, "corrections") else replace(word, gap=" ")
            kept.append(word)
            at, gap = at + 1, None
            for size in range(1, min(5, len(kept) // 2) + 1):
                again = kept[-size:]
                if _keys(again) == _keys(kept[-2 * size : -size]) and self._is_stutter(again):
                    del kept[-size:]
        return tuple(kept)

    def corrected(self, words: Words, depth: int = 3) -> list[Words]:
        """What a speaker who corrects themselves may have meant."""
        for at in range(min(self.framed(words).starts[-1] + 1, len(words)), len(words)):
            end = at
            while size := self._phrase(words, end, "corrections"):
                end += size
            if end == at or end == len(words):
                continue
            # "No" and "sorry" are ordinary words too, unless they stand apart or between numbers.
            signs = [words[at].after_pause, words[end].after_pause, end - at > 1]
            numbers = any(map(self._number, words[max(0, at - 2) : at])) and self._number(
                words[end]
            )
            if sum(signs) >= 2 or numbers:
                rest = words[end:]
                rest = rest[: self.framed(rest).ends[-1]] or rest
                found = list(self._mended(words[:at], rest))[:5]
                further = self.corrected(found[0], depth - 1) if found and depth else []
                return further or found
        return []

    def framed(self, words: Words, lead: str = "", *, whole: bool = True) -> Wording:
        starts, ends = [0], [len(words)]
        while size := max(
            self._phrase(words, starts[-1], "openers"), self._named(words, starts[-1])
        ):
            at = starts[-1]
            if self._phrase(words, at, "denials") and not words[at + 1].after_pause:
                break
            starts.append(at + size)
        while at := next((at for at in range(1, ends[-1]) if self._closes(words, at, ends[-1])), 0):
            ends.append(at)
        return Wording(words, tuple(starts), tuple(ends), lead, whole)

    def parts(self, words: Words) -> Iterator[Wording]:
        """The request without the remark that leads up to it, or the reason that follows it."""
        pauses = [at for at in range(1, len(words)) if words[at].after_pause]
        end = next((at for at in pauses if self._is_reason(words[at:])), len(words))
        if end < len(words):
            yield self.framed(words[:end], whole=False)
        for at in range(1, min(len(words), MAX_LEAD_WORDS + 1)):
            # A question before it wants an answer, and words that are reported are not meant.
            cites = at > 1 and self._phrase(words, at - 2, "citing") and not words[at].after_pause
            if (self._phrase(words, at - 1, "reporting") and not cites) or "?" in words[at].gap:
                return
            if words[at].after_pause or self._phrase(words, at, "therefore"):
                for last in dict.fromkeys([len(words), end if end > at else len(words)]):
                    yield self.framed(words[at:last], spelled(words[:at]), whole=False)

    def _mended(self, before: Words, after: Words) -> Iterator[Words]:
        keys = _keys(before)
        numbered = next((at for at, word in enumerate(after[:3]) if self._number(word)), None)
        runs = self._runs([self._number(word) for word in before])
        if numbered is not None and runs:
            size = self._runs([self._number(word) for word in after])[0][1]
            unit = _keys(after[size : size + 1])
            # The number with the same word before or after it, or else the last one.
            start, end = max(
                runs,
                key=lambda run: (
                    bool(unit) and keys[run[1] : run[1] + 1] == unit,
                    bool(numbered) and keys[run[0] - 1] == after[numbered - 1].key,
                    run,
                ),
            )
            if keys[max(0, start - numbered) : start] == _keys(after[:numbered]):
                start -= numbered
            elif numbered and start and self._small(before[start - 1]):
                start -= 1
            tail = before[end:]
            while tail and tail[0].key in _keys(after):
                tail = tail[1:]
            if len(after) - size <= 1:
                yield _joined(before[:start], after, tail)
                yield _joined(before[:start], after, tail[1:])
            yield _joined(before[:start], after)
        elif after[0].key in keys:
            for start in [at for at, key in enumerate(keys) if key == after[0].key][::-1]:
                yield _joined(before[:start], after)
                yield _joined(before[:start], after, before[start + len(after) :])
        else:
            fresh = self._runs([not self._small(word) for word in after])
            size = fresh[0][1] - fresh[0][0] if fresh else 1
            for start, end in self._runs([not self._small(word) for word in before])[::-1]:
                pause = max((at for at in range(start, end) if before[at].after_pause), default=0)
                cut = max(start, end - size, pause)
                first = replace(after[0], gap=before[cut].gap or " ")
                yield (*before[:cut], first, *after[1:], *before[end:])
        yield after

    @staticmethod
    def _runs(flags: Sequence[bool]) -> list[tuple[int, int]]:
        return [run.span() for run in re.finditer("1+", "".join("01"[flag] for flag in flags))]

    def _phrase(self, words: Words, at: int, kind: str) -> int:
        """The length of the longest phrase of this kind that begins here."""
        if at >= len(words) or words[at].key not in _first_words(self._language, kind):
            return 0
        known, keys = phrases(self._language, kind), _keys(words[at : at + 8])
        return next((n for n in range(len(keys), 0, -1) if " ".join(keys[:n]) in known), 0)

    def _named(self, words: Words, at: int) -> int:
        size = len(self._name.split())
        return size if " ".join(_keys(words[at : at + size])) == self._name else 0

    def _closes(self, words: Words, at: int, end: int) -> bool:
        if end - at > 8:
            return False
        sizes = [self._phrase(words[:end], at, "closers")]
        if words[at].after_pause or any(
            self._phrase(words, at - 1, kind) for kind in ("thanks", "closers")
        ):
            sizes += [self._phrase(words[:end], at, "thanks"), self._named(words, at)]
        return end - at in sizes

    def _is_reason(self, words: Words) -> bool:
        return (
            len(words) <= MAX_LEAD_WORDS
            and bool(self._phrase(words, 0, "reasons"))
            # A number may put the request right, unless it belongs to something else.
            and (bool(self._phrase(words, 0, "having")) or not any(map(self._number, words)))
            and not any(self._phrase(words, at, "retractions") for at in range(len(words)))
        )

    def _is_stutter(self, again: Sequence[Word]) -> bool:
        if any(map(self._number, again)) or not again[0].key.isalpha():
            return False
        return any(map(self._small, again))

    def _small(self, word: Word) -> bool:
        return word.key in phrases(self._language, "small")

    def _number(self, word: Word) -> bool:
        return _is_number(word.text, self._language)


@cache
def _first_words(language: str, kind: str) -> frozenset[str]:
    return frozenset(phrase.split()[0] for phrase in phrases(language, kind))


@lru_cache(maxsize=1024)
def _is_number(word: str, language: str) -> bool:
    return any(map(str.isdigit, digits(word.lower(), language)))
