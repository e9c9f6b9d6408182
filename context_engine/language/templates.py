"""Finding the request templates that fit a whole utterance.

hassil parses the templates and rules most of them out. The walk over the rest is done here, since
a slot must end at a word, pass its reader, and cost a bounded amount of work.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from itertools import accumulate, takewhile
from typing import TYPE_CHECKING, Any

from context_engine.language.catalogue import data
from context_engine.language.pauses import punctuations
from context_engine.language.wording import Slot, Wording, expand, key_of, spelled, wordings

if TYPE_CHECKING:
    from hassil import Expression, Sentence

MAX_STEPS = 40_000  # for one utterance; the longest real requests take a few thousand
_GLUE = ""  # as the kind of a span

#: Gives the value of a slot's words, or None if they are not of its kind.
Reader = Callable[[Slot], Any]

_Span = tuple[str, str, int, int]  # the slot's kind and name, its first word, and its end
_State = tuple[int, tuple[_Span, ...]]  # how many characters are matched, and the slots so far
_Node = tuple[str, Any]


@dataclass(frozen=True)
class Match:
    subject: str
    action: str
    slots: dict[str, Any]
    lead: str = ""
    """The remark that led up to the request."""


@dataclass(frozen=True)
class _Template:
    action: str
    node: _Node
    needs: list[frozenset[str]]  # a fragment from each must be in the text


@cache
def vocabulary(language: str, subject: str, name: str) -> dict[str, str]:
    """The value of each phrase in a file's `[lists.NAME]`."""
    values = data(language, subject).get("lists", {}).get(name, {})
    return {one: value for value in values for one in expand(values[value], language)}


def read(subject: str, kind: str, slot: Slot, readers: Mapping[str, Reader]) -> Any:
    """A slot's value: by its reader, or else its list, or else the words themselves."""
    if kind in readers:
        return readers[kind](slot)
    if known := vocabulary(slot.language, subject, kind):
        return known.get(slot.key)
    return slot.text


def matches(
    text: str,
    language: str,
    subjects: Mapping[str, Mapping[str, Reader]],
    *,
    name: str = "",
    after: str = "",
    run_on: Collection[str] = (),
) -> Iterator[Match]:
    """Each way in which the text is a request, the best first: that with the least free text.

    `subjects` gives the slots' readers for each file, `name` is the assistant's, and `after` is the
    `subject.action` that was done last. For the subjects in `run_on`, lost commas are guessed.
    """
    if not (literal := wordings(text, language, name)):
        return
    texts = punctuations(text, language, name) if run_on else ()
    readings = [*(one for each in texts for one in wordings(each, language, name)), *literal]
    said = " ".join({word.key for wording in readings for word in wording.words})
    candidates = []
    for subject in subjects:
        follows = data(language, subject).get("after", {})
        present = {fragment for fragment in _fragments(language, subject) if fragment in said}
        for template in load(language, subject):
            wanted = follows.get(template.action)
            in_place = wanted is None or after in wanted or after.partition(".")[0] in wanted
            if in_place and not any(map(present.isdisjoint, template.needs)):
                candidates.append((subject, template))

    steps, values = MAX_STEPS, dict[tuple[str, str, str], Any]()
    for wording in dict.fromkeys(readings):
        walk, found, guessed = _Walk(wording, steps), [], wording not in literal
        for subject, template in candidates:
            if guessed and subject not in run_on:
                continue
            file = data(language, subject)
            exact = template.action in file.get("exact", ())
            if not wording.whole and (exact or template.action in file.get("alone", ())):
                continue
            for spans in walk.fits(template.node, exact=exact):
                slots, free, passed, typed = {}, 0, 0, 0
                for kind, slot, start, end in sorted(spans, key=lambda span: span[3] - span[2]):
                    if kind == _GLUE:
                        passed += end - start
                        continue
                    key = subject, kind, spelled(wording.words[start:end])
                    if key not in values:
                        walk.steps -= 10
                        values[key] = read(subject, kind, Slot(key[2], language), subjects[subject])
                    if (value := values[key]) is None or walk.steps < 0:
                        break
                    slots[slot], typed = value, typed + end - start
                    if _is_free(value) and not vocabulary(language, subject, kind):
                        free += end - start
                else:
                    slots.pop("_", None)  # which had only to be of its kind
                    match = Match(subject, template.action, slots, wording.lead)
                    found.append((free, passed, typed, match))
        if (steps := walk.steps) < 0:
            return
        yield from (match for *_, match in sorted(found, key=lambda one: one[:3]))


@cache
def load(language: str, subject: str) -> list[_Template]:
    """A file's templates, parsed. Blocks the first time."""
    file = data(language, subject)
    sources = data(language, "common").get("rules", {}) | file.get("rules", {})
    rules = {name: _parsed(f"({source})", language) for name, source in sources.items()}
    glue = {
        name: frozenset(key_of(words, language).split())
        for name, words in file.get("glue", {}).items()
    }
    templates = []
    for action, written in file.get("requests", {}).items():
        for sentence in (_parsed(source, language) for source in written):
            needs = list(sentence.get_required_clauses(rules))
            templates.append(_Template(action, _node(sentence.expression, rules, glue), needs))
    return templates


@cache
def _fragments(language: str, subject: str) -> frozenset[str]:
    return frozenset().union(*(need for one in load(language, subject) for need in one.needs))


def _is_free(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(isinstance(item, str) for item in value)
    return isinstance(value, str)


@cache
def _parsed(source: str, language: str) -> "Sentence":
    """With its words in the form that an utterance's take."""
    from hassil import Group, TextChunk, parse_sentence  # a fifth of a second

    def fold(expression: "Expression") -> None:
        if isinstance(expression, TextChunk) and (text := expression.text):
            before, after = (" " * (not edge.isalnum()) for edge in (text[0], text[-1]))
            expression.text = f"{before}{key_of(text, language)}{after}"
        elif isinstance(expression, Group):
            for item in expression.items:
                fold(item)

    fold((sentence := parse_sentence(source)).expression)
    return sentence


def _node(
    expression: "Expression", rules: Mapping[str, "Sentence"], glue: Mapping[str, frozenset[str]]
) -> _Node:
    import hassil

    node = partial(_node, rules=rules, glue=glue)
    match expression:
        case hassil.TextChunk(text=text):
            return "text", (text[:1] == " ", text.strip(), text[-1:] == " ")
        case hassil.ListReference(list_name=name) if name in glue:
            return "glue", glue[name]
        case hassil.ListReference():
            return "slot", (expression.list_name, expression.slot_name)
        case hassil.RuleReference(rule_name=name):
            return node(rules[name].expression)
        case hassil.Permutation(items=[_, _, *_]):
            orders = expression.iterate_permutations()
            return "any", [("all", [node(one), node(rest)]) for one, rest in orders]
    assert isinstance(expression, hassil.Group)
    items = [node(item) for item in expression.items]
    kind = "any" if isinstance(expression, hassil.Alternative) else "all"
    return items[0] if len(items) == 1 else (kind, items)


class _Walk:
    def __init__(self, wording: Wording, steps: int) -> None:
        self.steps = steps
        self._text = "".join(f"{word.key} " for word in wording.words)
        self._offsets = [0, *accumulate(len(word.key) + 1 for word in wording.words)]
        # A word begins, or the one before it ends, at each of these characters.
        self._word_at = {
            offset - back: index for index, offset in enumerate(self._offsets) for back in (0, 1)
        }
        self._wording = wording

    def fits(self, node: _Node, *, exact: bool) -> list[tuple[_Span, ...]]:
        """The slots of each way in which a template covers the wording.

        If `exact`, no opening words are left out: "So what?" is not "What?".
        """
        starts = self._wording.starts[: 1 if exact else None]
        states = self._step(node, [(self._offsets[start], ()) for start in starts])
        ends = self._wording.ends
        return list(dict.fromkeys(spans for at, spans in states if self._word_at.get(at) in ends))

    def _step(self, node: _Node, states: list[_State]) -> list[_State]:
        kind, parts = node
        self.steps -= 1 + len(states) // 8
        if self.steps < 0:
            return []
        if kind == "all":
            for part in parts:
                if not (states := self._step(part, states)):
                    break
            return states
        if kind == "any":
            return list(dict.fromkeys(one for part in parts for one in self._step(part, states)))
        offsets, word_at, reached = self._offsets, self._word_at, list[_State]()
        if kind == "slot":
            for at, spans in states:
                if (first := word_at.get(at)) is not None and len(reached) < MAX_STEPS:
                    for end in range(first + 1, len(offsets)):
                        reached.append((offsets[end], (*spans, (parts[0], parts[1], first, end))))
            return reached
        if kind == "glue":
            for at, spans in states:
                reached.append((at, spans))
                if (first := word_at.get(at)) is not None:
                    run = takewhile(lambda word: word.key in parts, self._wording.words[first:])
                    for end, _ in enumerate(run, first + 1):
                        reached.append((offsets[end], (*spans, (_GLUE, "", first, end))))
            return reached
        space_before, words, space_after = parts
        for at, spans in states:
            if space_before:
                if at not in word_at:
                    continue
                at = offsets[word_at[at]]
            if self._text.startswith(words, at):
                at += len(words)
                if not space_after:
                    reached.append((at, spans))
                elif at in word_at:
                    reached.append((offsets[word_at[at]], spans))
        return reached
