"""Putting a saved text right: by "no, I meant Boston" straight after, or by "change my locker"."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from context_engine.language.en.topics import topics
from context_engine.language.templates import vocabulary
from context_engine.language.wording import MAX_CHARS, Word, Words, digits, phrases, spelled, split

MAX_WORDS = 4  # of a correction that does not say the rest again
LIKENESS = 0.5  # of a word and its mishearing
_NO_VALUE = ("to", "that", "what", "it", "he", "she", "they")
_LABELS = topics("number code new")

Span = tuple[int, int]


class Correction(NamedTuple):
    """The text with `new` in place of `old`. It is empty if it is unclear what should go."""

    text: str
    old: str
    new: str


def corrected(
    text: str, message: str, language: str = "en", name: str = "Annie"
) -> Correction | None:
    """What the message makes of the text that was just saved. `name` is the assistant's."""
    if len(message) > MAX_CHARS or message.rstrip().endswith("?"):
        return None
    said = tuple(w for w in split(message, language) if not (w.after_pause and w.text == name))
    signs = set[str]()
    while "meant" not in signs and (found := _leading(said, language, "correction")):
        signs.add(found[0])
        said = said[found[1] :]
    new, old = _parted(said, language)
    if not new or not (old or signs & {"sorry", "meant"}):
        return None
    words, kind = split(text, language), _kind(new[-1], language, named=True)
    if old:
        spans = list(_places(words, old))
    elif any(_places(words, new)) or not topics(spelled(new)):
        return None
    elif "meant" in signs and new[0].key not in _NO_VALUE:
        spans = _meant(words, new, language, sure=True)
    elif kind and len(new) <= MAX_WORDS and _is_value(new, language):
        spans = _meant(words, new, language, sure=False)
    else:
        return None
    if len(spans) != 1:
        return Correction("", "", spelled(new)) if spans else None
    return _swapped(text, words, spans[0], spelled(new))


def changed(text: str, thing: str, new: str, old: str, language: str) -> Correction | None:
    """The text with a new value for the thing, if it gives that thing's value."""
    words, subject = split(text, language), topics(thing) - _LABELS or topics(thing)
    if old:
        spans = list(_places(words, split(old, language))) if subject <= topics(text) else []
        return _swapped(text, words, spans[0], new) if len(spans) == 1 else None
    copulas = vocabulary(language, "remember", "copula")
    for at, word in enumerate(words[:-1]):
        head = spelled(words[:at])
        if word.key in copulas and subject and topics(head) - _LABELS == subject:
            later = range(at + 2, len(words))
            end = next((n for n in later if _opens_clause(words, n, language)), len(words))
            return _swapped(text, words, (at + 1, end), new)
    return None


def _opens_clause(words: Words, at: int, language: str) -> bool:
    """Whether another statement begins here, which a new value must leave alone."""
    copulas, joint = vocabulary(language, "remember", "copula"), words[at].key in ("and", "but")
    has_verb = any(word.key in copulas or word.key == "i" for word in words[at : at + 5])
    return (joint or words[at].after_pause) and has_verb


def _swapped(text: str, words: Words, span: Span, new: str) -> Correction:
    start, end = span
    before = "".join(word.gap + word.text for word in words[:start]) + words[start].gap
    after = text[sum(len(word.gap + word.text) for word in words[:end]) :]
    opening = new[:1].upper() + new[1:] if not start and text[:1].isupper() else new
    return Correction(before + opening + after, spelled(words[start:end]), new)


def _leading(words: Words, language: str, name: str) -> tuple[str, int] | None:
    """The value and the length of the longest phrase of a list with which the words begin."""
    known, keys = vocabulary(language, "remember", name), [word.key for word in words[:5]]
    sizes = (n for n in range(len(keys), 0, -1) if " ".join(keys[:n]) in known)
    return next(((known[" ".join(keys[:n])], n) for n in sizes), None)


def _parted(words: Words, language: str) -> tuple[Words, Words]:
    """The new and the old of "Boston, not Austin" or "not Austin, Boston"."""
    for at in range(len(words) - 1):
        if found := _leading(words[at:], language, "instead"):
            rest = words[at + found[1] :]
            if at:
                return words[:at], rest
            cut = next(
                (n for n, w in enumerate(rest) if n and (w.after_pause or w.key == "but")), 0
            )
            return rest[cut + (rest[cut].key == "but") :] if cut else (), rest[:cut]
    return words, ()


def _places(words: Words, part: Words) -> Iterator[Span]:
    keys, wanted = [word.key for word in words], [word.key for word in part]
    for at in range(len(keys)):
        if keys[at : at + len(wanted)] == wanted:
            yield at, at + len(wanted)


def _kind(word: Word, language: str, *, named: bool) -> str | None:
    """What sort of value a word is. Unless it is `named`, its capital only opens a sentence."""
    if known := vocabulary(language, "remember", "kind").get(word.key):
        return known
    if any(map(str.isdigit, digits(word.key, language))):
        return "number"
    return "name" if named and word.text[:1].isupper() and word.key != "i" else None


def _is_value(words: Words, language: str) -> bool:
    """Whether a bare "no, ..." is followed by nothing but a day, a number, a name or the like."""
    small = phrases(language, "small") - {"i", "you", "it", "what", "how"}
    return all(word.key in small or _kind(word, language, named=True) for word in words)


def _meant(words: Words, new: Words, language: str, *, sure: bool) -> list[Span]:
    """The stretches that the new words could stand for: one, if that is clear."""
    keys = [word.key for word in words]
    kinds = [_kind(word, language, named=at > 0) for at, word in enumerate(words)]
    if len(new) > 1 and keys.count(new[0].key) == 1:  # "in Boston", "my brother lives there"
        start = keys.index(new[0].key)
        if new[-1].key in keys[start + 1 :]:
            return [(start, keys.index(new[-1].key, start + 1) + 1)]
        end = min(start + len(new), len(words))
        while end < len(words) and kinds[end] and kinds[end] == kinds[end - 1]:
            end += 1
        return [(start, end)]
    if len(new) > MAX_WORDS:
        return [(0, len(words))] if topics(spelled(new)) & topics(spelled(words)) else []
    if len(new) > 1 and keys.count(new[-1].key) == 1:  # "blue bike"
        end = keys.index(new[-1].key) + 1
        return [(max(0, end - len(new)), end)]

    kind, small = _kind(new[-1], language, named=True), phrases(language, "small")
    spans = _runs([one == kind for one in kinds]) if kind else []
    if kind == "name" and not spans and words[0].key not in small:
        spans = [(0, 1)]
    if not spans and sure:
        alike = [(at, at + 1) for at in range(len(words)) if _alike(words[at : at + 1], new)]
        last = _runs([bool(topics(word.key)) and not kinds[n] for n, word in enumerate(words)])[-1:]
        spans = alike or [(max(start, end - len(new)), end) for start, end in last]
    if len(spans) > 1:
        spans = [span for span in spans if _alike(words[span[0] : span[1]], new)] or spans
    if new[0].key in small:  # which takes the place of another: "on Friday" for "by Monday"
        spans = [(start - (start > 0 and keys[start - 1] in small), end) for start, end in spans]
    return spans


def _alike(one: Words, other: Words) -> bool:
    return SequenceMatcher(None, spelled(one).lower(), spelled(other).lower()).ratio() >= LIKENESS


def _runs(flags: list[bool]) -> list[Span]:
    starts = [at for at, flag in enumerate(flags) if flag and not (at and flags[at - 1])]
    return [(start, [*flags, False].index(False, start)) for start in starts]
