"""Putting a saved text right: by "no, I meant Boston" straight after, or by "change my locker"."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby, product
from typing import NamedTuple

from context_engine.language.en.topics import topics
from context_engine.language.en.vocabulary import STOP_WORDS
from context_engine.language.templates import vocabulary
from context_engine.language.wording import MAX_CHARS, Words, digits, phrases, spelled, split

MAX_WORDS = 4  # of a correction that does not say the rest again
LIKENESS = 0.5  # of a word and its mishearing
_LABELS = topics("number code new")
_AUXILIARIES = ("is", "are", "am", "was", "do", "does", "has", "have", "can", "will")

Span = tuple[int, int]


class Correction(NamedTuple):
    """The text with `new` in place of `old`. It is empty if it is unclear what should go."""

    text: str
    old: str
    new: str
    #: Otherwise the words may be no correction at all, and the user is to be asked.
    sure: bool = True


def corrected(
    text: str, message: str, language: str = "en", name: str = "Annie"
) -> Correction | None:
    """What the message makes of the text that was just saved. `name` is the assistant's."""
    if len(message) > MAX_CHARS or message.rstrip().endswith("?"):
        return None
    said = tuple(w for w in split(message, language) if not (w.after_pause and w.text == name))
    said, signs = _without_signs(said, language)
    new, old = _parted(said, language, swaps="swap" in signs)
    saved = _Saved(text, language, plainly="meant" in signs, cased=not message.islower())
    if signs & {"sorry", "meant"} and (denial := saved.by_denial(said)):
        return denial
    if old:
        new, old = (_without_signs(part, language)[0] for part in (new, old))
        is_value = 0 < len(new) <= max(MAX_WORDS, len(old)) and not saved.holds(new)
        if is_value and "swap" in signs:
            return saved.by_order(old, new)
        return saved.swap(list(_places(saved.words, old)), new) if is_value else None
    if not signs & {"sorry", "meant"} or not new or saved.holds(new):
        return None
    if not topics(spelled(new)):  # "No, not today."
        return saved.by_kind(new) if "meant" in signs else None
    if new[0].key in vocabulary(language, "remember", "pronoun"):
        unclear = Correction("", "", spelled(new)) if "meant" in signs else None
        return saved.by_context(new[1:]) or unclear
    return saved.by_context(new) or saved.by_kind(new) or saved.by_place(new)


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


class _Saved:
    """A saved text, and the ways to find what new words stand for in it, the surest first."""

    def __init__(self, text: str, language: str, *, plainly: bool, cased: bool) -> None:
        """`plainly` is whether the user said "I meant", and `cased` whether they use capitals."""
        self._text, self._language, self._plainly, self._cased = text, language, plainly, cased
        self.words = split(text, language)
        self._kinds = self._kinds_of(self.words, named_from=1)

    def holds(self, part: Words) -> bool:
        return any(_places(self.words, part))

    def swap(self, spans: list[Span], new: Words, *, sure: bool = True) -> Correction | None:
        if len(spans) > 1:
            spans = [one for one in spans if _alike(self.words[slice(*one)], new)] or spans
        if len(spans) != 1:
            return Correction("", "", spelled(new)) if spans and sure else None
        return _swapped(self._text, self.words, spans[0], spelled(new))._replace(sure=sure)

    def by_order(self, old: Words, new: Words) -> Correction | None:
        """In "change X to Y", X is either the words to replace or the thing whose value Y is."""
        if not (spans := list(_places(self.words, old))):
            return None
        end, kind = spans[0][1], self._kinds_of(new)[-1]
        was = self._kinds[end - 1] or self._kinds_of(old)[-1]
        copulas = vocabulary(self._language, "remember", "copula")
        is_subject = any(word.key in copulas for word in self.words[end:])
        parallel = len(old) > 1 and old[0].key == new[0].key
        if (was and self._agree(was, kind)) or (parallel and not is_subject):
            return self.swap(spans, new)
        if valued := changed(self._text, spelled(old), spelled(new), "", self._language):
            return valued._replace(sure=bool(kind) or (self._slight(old)[0] and not parallel))
        if kind and not was and self._kinds[end : end + 1] == [kind]:  # "change the level to 5"
            runs = _runs([one == kind for one in self._kinds])
            return self.swap([run for run in runs if run[0] == end], new)
        if is_subject or self._slight(old)[0]:
            return Correction("", "", spelled(new))
        return self.swap(spans, new, sure=was == kind or end == len(self.words))

    def by_denial(self, said: Words) -> Correction | None:
        """ "She isn't" takes it back, and gives no new value."""
        keys = [word.key for word in said]
        at = keys.index("not") if "not" in keys else 0
        if at < 2 or keys[at - 1] not in _AUXILIARIES or any(w.after_pause for w in said[1:]):
            return None
        subject, rest = said[: at - 1], said[at + 1 :]
        is_pronoun = at == 2 and keys[0] in vocabulary(self._language, "remember", "pronoun")
        if not (is_pronoun or self.holds(subject)) or (rest and not self.holds(rest)):
            return None
        own = [word.key for word in self.words]
        if own.count(keys[at - 1]) != 1 or "not" in own:
            return Correction("", "", spelled(said))
        verb = own.index(keys[at - 1])
        denied = _swapped(self._text, self.words, (verb, verb + 1), f"{self.words[verb].text} not")
        return denied._replace(sure=False)

    def by_context(self, said: Words) -> Correction | None:
        """Some words are said again round the new ones: "she lives in Boston", "the red pot"."""
        fits = []
        for before, size in product(range(len(said)), range(1, MAX_WORDS)):
            new, after = said[before : before + size], len(said) - before - size
            if after >= 0 and before + after and not any(self._slight(new)):
                kind = self._kinds_of(new)[-1]
                fits += [
                    (before + after, (start - end) * bool(after), (start, end), new, kind)
                    for start, end in self._gaps(said[:before], new, said[len(said) - after :])
                    if self._agree(self._kinds[end - 1], kind)
                ]
        if not fits:
            return None
        repeated, size, span, new, kind = max(fits, key=lambda fit: fit[:3])
        if kind:
            return self.swap([fit[2] for fit in fits if fit[:2] == (repeated, size)], new)
        if not (self._plainly or size or span[1] == len(self.words)):
            return None
        return self.swap([span], new, sure=self._plainly or repeated > 1)

    def by_kind(self, new: Words) -> Correction | None:
        """A day stands for the day, a number for the number: "Saturday at 8"."""
        kinds = self._kinds_of(new)
        small = phrases(self._language, "small") - {"i", "you", "it", "what", "how"}
        if not kinds[-1] or not all(kinds[at] or w.key in small for at, w in enumerate(new)):
            return None
        if len(new) > MAX_WORDS or (kinds == ["kin"] and not self._plainly):  # "Sorry, Dad."
            return None
        first, last = next(filter(None, kinds)), kinds[-1]
        firsts, lasts = (_runs([one == kind for one in self._kinds]) for kind in (first, last))
        spans = firsts
        if first != last:
            spans = [(a[0], b[1]) for a, b in product(firsts, lasts) if 0 <= b[0] - a[1] < 3]
        elif last == "name" and not spans and self.words[0].key not in small:
            spans = [(0, 1)]
        if not kinds[0]:  # which takes the place of another: "on Friday" for "by Monday"
            spans = [(a - (a > 0 and self.words[a - 1].key in small), b) for a, b in spans]
        return self.swap(spans, new)

    def by_place(self, new: Words) -> Correction | None:
        """Any other word stands for one that sounds like it, or else for the last."""
        words, kinds = self.words, self._kinds_of(new)
        if len(new) > MAX_WORDS and self._plainly and new[0].key == words[0].key:
            return self.swap([(0, len(words))], new)
        if any(self._slight(new)) or len(new) > (MAX_WORDS if self._plainly else 1):
            return None
        alike = [(at, at + 1) for at in range(len(words)) if _alike(words[at : at + 1], new)]
        fitting = [
            not slight and self._agree(kind, kinds[-1])
            for slight, kind in zip(self._slight(words), self._kinds, strict=True)
        ]
        if not (runs := _runs(fitting)):
            return None
        start, end = runs[-1]
        last = max(start, end - len(new)), end
        if self._plainly:
            return self.swap(alike if len(alike) == 1 else [last], new)
        if end < len(words) or kinds[-1] or new[0].key.endswith(("ly", "ing", "ed")):
            return None
        return self.swap([last], new, sure=False)  # "Sorry, hiccups."

    def _gaps(self, before: Words, new: Words, after: Words) -> Iterator[Span]:
        """The stretches that lie between these words."""
        ends = [start for start, _ in _places(self.words, after)] if after else []
        if not before:
            spans = [(max(0, end - len(new)), end) for end in ends if self._plainly]
        elif after:
            spans = [(start, end) for _, start in _places(self.words, before) for end in ends]
        else:
            starts = [start for _, start in _places(self.words, before)]
            spans = [(start, self._phrase_end(start, new)) for start in starts]
        for start, end in spans:
            if 0 < end - start <= MAX_WORDS and not any(self._slight(self.words[start:end])):
                yield start, end

    def _phrase_end(self, start: int, new: Words) -> int:
        end, kind, slight = start, self._kinds_of(new)[-1], self._slight(self.words)
        while end < len(slight) and not slight[end] and kind in (None, self._kinds[end]):
            if end > start and self.words[end].after_pause:
                break
            end += 1
        return min(end, start + len(new)) if start == 1 and not kind else end  # a verb is next

    def _agree(self, old: str | None, new: str | None) -> bool:
        return old == new or (old == "name" and not new and not self._cased)

    def _slight(self, words: Words) -> list[bool]:
        """For each word, whether it is only grammar."""
        small, kinds = phrases(self._language, "small"), self._kinds_of(words, named_from=1)
        return [
            not kind and (word.key in small or word.key in STOP_WORDS)
            for word, kind in zip(words, kinds, strict=True)
        ]

    def _kinds_of(self, words: Words, named_from: int = 0) -> list[str | None]:
        """What sort of value each word is. A capital may only open a sentence."""
        known, kinds = vocabulary(self._language, "remember", "sort"), list[str | None]()
        for at, word in enumerate(words):
            is_name = at >= named_from and word.text[:1].isupper() and word.key != "i"
            is_number = any(map(str.isdigit, digits(word.key, self._language))) or (
                kinds[-1:] == ["number"] and word.key in ("am", "pm", "oh")
            )
            other = "number" if is_number else "name" if is_name else None
            kinds.append(known.get(word.key, other))
        return kinds


def _without_signs(words: Words, language: str) -> tuple[Words, set[str]]:
    """What is left between "no, sorry" and "I mean", and the kinds of those phrases."""
    signs = set[str]()
    if starred := [word for word in words if word.key == "*"]:  # as typed in chats
        words, signs = tuple(word for word in words if word not in starred), {"meant"}
    while "meant" not in signs and (found := _leading(words, language, "correction")):
        signs.add(found[0])
        words = words[found[1] :]
    for at in reversed(range(1, len(words))):
        found = _leading(words[at:], language, "correction")
        if found and at + found[1] == len(words) and words[at].after_pause:
            signs.add(found[0])
            words = words[:at]
    return words, signs


def _parted(words: Words, language: str, *, swaps: bool) -> tuple[Words, Words]:
    """The new and the old of "Boston, not Austin", "not Austin, Boston" or "Austin to Boston"."""
    for at in range(len(words) - 1):
        if not (found := _leading(words[at:], language, "instead")):
            continue
        rest = words[at + found[1] :]
        if found[0] == "to":
            if swaps and at:
                return rest, words[:at]
        elif at:
            return words[:at], rest
        else:
            cuts = (n for n, w in enumerate(rest) if n and (w.after_pause or w.key == "but"))
            cut = next(cuts, int(len(rest) == 2 and rest[1].key not in STOP_WORDS))
            return rest[cut + (rest[cut].key == "but") :] if cut else (), rest[:cut]
    return words, ()


def _leading(words: Words, language: str, name: str) -> tuple[str, int] | None:
    """The value and the length of the longest phrase of a list with which the words begin."""
    known, keys = vocabulary(language, "remember", name), [word.key for word in words[:5]]
    sizes = (n for n in range(len(keys), 0, -1) if " ".join(keys[:n]) in known)
    return next(((known[" ".join(keys[:n])], n) for n in sizes), None)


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


def _places(words: Words, part: Words) -> Iterator[Span]:
    keys, wanted = [word.key for word in words], [word.key for word in part]
    for at in range(len(keys)):
        if keys[at : at + len(wanted)] == wanted:
            yield at, at + len(wanted)


def _alike(one: Words, other: Words) -> bool:
    return SequenceMatcher(None, spelled(one).lower(), spelled(other).lower()).ratio() >= LIKENESS


def _runs(flags: list[bool]) -> list[Span]:
    groups = (list(run) for on, run in groupby(range(len(flags)), flags.__getitem__) if on)
    return [(run[0], run[-1] + 1) for run in groups]
