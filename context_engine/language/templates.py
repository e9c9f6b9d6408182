"""Finding the request templates that fit a whole utterance.

hassil parses the templates. The walk over them is done here, since a slot must end at a word, pass
its reader, and cost a bounded amount of work.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import accumulate, chain, takewhile
from typing import TYPE_CHECKING, Any

from context_engine.language.catalogue import data
from context_engine.language.pauses import punctuations
from context_engine.language.wording import Slot, Word, Wording, expand, key_of, spelled, wordings

if TYPE_CHECKING:
    from hassil import Expression, Sentence

MAX_STEPS = 40_000  # for one utterance; the longest real requests take a few thousand
_LONGEST_LISTED = 8  # words
_OPENING = 3  # letters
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
    said = _pieces([word for wording in readings for word in wording.words])
    candidates = []
    for subject in subjects:
        follows = data(language, subject).get("after", {})
        for template in load(language, subject):
            wanted = follows.get(template.action)
            in_place = wanted is None or after in wanted or after.partition(".")[0] in wanted
            if in_place and _may_fit(template, said):
                candidates.append((subject, template))

    def listed(subject: str, kind: str) -> Collection[str]:
        return () if kind in subjects[subject] else vocabulary(language, subject, kind)

    steps, values = MAX_STEPS, dict[tuple[str, str, str], Any]()
    for wording in dict.fromkeys(readings):
        walk, found, guessed = _Walk(wording, steps), [], wording not in literal
        said = _pieces(wording.words)
        for subject, template in candidates:
            if (guessed and subject not in run_on) or not _may_fit(template, said):
                continue
            file = data(language, subject)
            exact = template.action in file.get("exact", ())
            if not wording.whole and (exact or template.action in file.get("alone", ())):
                continue
            for spans in walk.fits(template.node, partial(listed, subject), exact=exact):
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
                    general = template.action not in file.get("after", ())
                    found.append((free, passed, typed, general, match))
        if (steps := walk.steps) < 0:
            return
        yield from (match for *_, match in sorted(found, key=lambda one: one[:4]))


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
            node = _node(sentence.expression, rules, glue)
            templates.append(_Template(action, node, _needs(node)))
    return templates


def _pieces(words: Sequence[Word]) -> set[str]:
    """The starts and ends of these words, since a template may spell one in parts: "timer[s]"."""
    keys = {word.key[:40] for word in words}
    return {part for key in keys for at in range(len(key)) for part in (key[: at + 1], key[at:])}


def _needs(node: _Node) -> list[frozenset[str]]:
    """Sets of words, or of their parts, of each of which one must be said."""
    kind, parts = node
    if kind == "text":
        return [frozenset([word]) for word in parts[1].split()]
    if kind == "all":
        return [need for part in parts for need in _needs(part)]
    if kind == "any" and all(each := [_needs(one) for one in parts[0]]):
        # The longest word of an alternative is likely to be its rarest.
        rarest = (max(needs, key=lambda need: min(map(len, need))) for needs in each)
        return [frozenset().union(*rarest)]
    return []


def _may_fit(template: _Template, said: set[str]) -> bool:
    return not any(map(said.isdisjoint, template.needs))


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
            return _choice([("all", [node(one), node(rest)]) for one, rest in orders])
    assert isinstance(expression, hassil.Group)
    items = [node(item) for item in expression.items]
    if len(items) == 1:
        return items[0]
    return _choice(items) if isinstance(expression, hassil.Alternative) else ("all", items)


def _choice(nodes: list[_Node]) -> _Node:
    """Alternatives, filed by how they begin, so that the walk tries only a few."""
    filed: dict[str, list[int]] = {}
    for place, node in enumerate(nodes):
        for opening in _openings(node):
            filed.setdefault(opening, []).append(place)
    return "any", (nodes, filed)


def _openings(node: _Node) -> set[str]:
    """The first letters of what can fit a node: "" if that may be nothing, and "*" if anything."""
    kind, parts = node
    if kind == "text":
        return {parts[1][:_OPENING]}
    if kind == "any":
        return set(parts[1])
    if kind == "glue":
        return {"", *(word[:_OPENING] for word in parts)}
    if kind == "slot":
        return {"*"}
    found = {""}
    for part in parts:
        if "" in found:
            found = found - {""} | _openings(part)
    return found


class _Walk:
    def __init__(self, wording: Wording, steps: int) -> None:
        self.steps = steps
        self._text = "".join(f"{word.key} " for word in wording.words)
        self._offsets = [0, *accumulate(len(word.key) + 1 for word in wording.words)]
        # A word begins, or the one before it ends, at each of these characters.
        self._word_at = {
            offset - back: index for index, offset in enumerate(self._offsets) for back in (0, 1)
        }
        self._wording, self._keys = wording, [word.key for word in wording.words]
        # The openings that can fit at each character.
        self._ahead = [
            {"*", *(rest[:size] for size in range(_OPENING + 1))}
            for at in range(len(self._text) + 1)
            for rest in [self._text[at : at + _OPENING + 1].lstrip()]
        ]

    def fits(
        self, node: _Node, listed: Callable[[str], Collection[str]], *, exact: bool
    ) -> list[tuple[_Span, ...]]:
        """The slots of each way in which a template covers the wording.

        `listed` gives the phrases of a slot that has a list. If `exact`, no opening words are left
        out: "So what?" is not "What?".
        """
        self._listed, ends = listed, self._wording.ends
        starts = self._wording.starts[: 1 if exact else None]
        # Most templates fail, which costs far less to find out with no note kept of the slots.
        for noting in (False, True):
            self._noting = noting
            states = self._step(node, [(self._offsets[start], ()) for start in starts])
            if not (found := [spans for at, spans in states if self._word_at.get(at) in ends]):
                break
        return list(dict.fromkeys(found))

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
            nodes, filed = parts
            trying: dict[int, list[_State]] = {}
            for state in states:
                for place in {n for one in self._ahead[state[0]] for n in filed.get(one, ())}:
                    trying.setdefault(place, []).append(state)
            steps = (self._step(nodes[place], trying[place]) for place in sorted(trying))
            return list(dict.fromkeys(chain.from_iterable(steps)))
        offsets, word_at, reached = self._offsets, self._word_at, list[_State]()
        if kind in ("slot", "glue"):
            label: tuple[str, str] = parts if kind == "slot" else (_GLUE, "")
            for at, spans in states:
                if kind == "glue":
                    reached.append((at, spans))
                if (first := word_at.get(at)) is not None and len(reached) < MAX_STEPS:
                    reached += [
                        (offsets[end], (*spans, (*label, first, end)) if self._noting else ())
                        for end in self._ends(node, first)
                    ]
            return reached if self._noting else list(dict.fromkeys(reached))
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

    def _ends(self, node: _Node, first: int) -> Iterable[int]:
        """Where a slot or some glue may end, if it begins at this word."""
        (kind, parts), keys = node, self._keys[first:]
        if kind == "glue":
            return range(first + 1, first + 1 + len(list(takewhile(parts.__contains__, keys))))
        if known := self._listed(parts[0]):
            sizes = range(1, min(len(keys), _LONGEST_LISTED) + 1)
            return [first + size for size in sizes if " ".join(keys[:size]) in known]
        return range(first + 1, len(self._offsets))
