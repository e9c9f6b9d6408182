"""The parts of a rule that code can check: a tool never to call, and words never to say."""

import re
from collections.abc import Callable, Mapping

from context_engine.language.en.statements import pattern
from context_engine.language.en.topics import topics
from context_engine.language.en.vocabulary import STOP_WORDS, listed
from context_engine.language.en.words import bare_words, terms
from context_engine.language.wording import digits
from transcripts.phrases import fold

#: Of a rule. The patterns here are slow on longer texts, which are never kept as rules.
MAX_RULE_CHARS = 500

_NEVER = r"\b(?:never(?: ever)?|(?:don['’]?t|do not|must not)(?: ever)?|stop)"
_TAIL = r"(?:,? (?:again|any ?more|ever|to me|please|from now on|in (?:the )?future))*[\s.!]*$"
_WORDS = pattern(
    rf"{_NEVER} (?:say(?:ing)?|call(?:ing)? me|us(?:e|ing)|mention(?:ing)?)"
    rf"(?P<named> the (?:word|phrase|name|term)s?)?[:,]? (?P<words>.+?){_TAIL}"
)
_ACTION = pattern(
    rf"{_NEVER} (?!say|mention|call(?:ing)? me|us(?:e|ing) the (?:word|phrase|name))"
    rf"(?:(?:use|call|run) )?(.+?){_TAIL}"
)
# A rule with a condition is for the model to weigh.
_CONDITION = pattern(
    r"\b(?:unless|without|if|when|while|until|before|after|except|during|to|on|at|in|for|with)\b"
)
_QUOTED = re.compile(r"[\"“]([^\"”]+)[\"”]|(?<!\w)['‘](.+?)['’](?!\w)")
_KEYS = {
    "units": r"^(?:\W*\w+){0,5}? (?:use|in|to) (?:the )?(?:metric|imperial)(?: units| system)?\W*$",
    "temperature": r"\b(?:use|in) (?:degrees )?(?:celsius|centigrade|fahrenheit)\W*$",
    "clock": r"\b(?:12|24|twelve|twenty.four).hour (?:clock|time)\W*$",
    "form of address": r"\b(?:call|address) me (?:as )?(?-i:[A-Z])\w+\W*$",
    "language": r"\b(?:answer|reply|respond|speak)(?: to me)?(?: in)? (?-i:[A-Z])\w+\W*$",
}
_OF_ANY_RULE = topics("use word phrase tool call always future unit")
_WORD = re.compile(r"[^\W_]+")
_DENIALS = frozenset(listed("no not never none nothing nobody nor neither without cannot t"))
_PAUSES = ".,;:!?…—"
#: What is said in a forbidden word's place. A silent gap could make another sentence of the rest.
BLEEP = "bleep"


def rule_key(rule: str) -> str | None:
    """What a rule chooses, if a later choice would have to replace it."""
    if len(rule) > MAX_RULE_CHARS or pattern(_NEVER).search(rule):
        return None
    rule = pattern(_TAIL).sub("", rule)
    return next((key for key, source in _KEYS.items() if pattern(source).search(rule)), None)


def is_about(rule: str, matter: str, forbids: bool | None = None) -> bool:
    """Whether "drop the rule about X" means this rule.

    "You can X again" means one that `forbids`, "you needn't X" one that does not, and either must
    name most of it.
    """
    named, own = topics(matter) - _OF_ANY_RULE, topics(rule) - _OF_ANY_RULE
    if forbids is not None:
        is_ban = bool(pattern(rf"{_NEVER}|\bno more\b").search(rule))
        if is_ban != forbids or 2 * len(named) <= len(own):
            return False
    return set() < named <= own


def reverses(rule: str, old: str) -> bool:
    """Whether one of two rules forbids just what the other asks for, with no condition."""
    if len(rule) > MAX_RULE_CHARS:
        return False
    rule, old = (pattern(rf"^from now on\W*|{_TAIL}").sub("", one) for one in (rule, old))
    matter, bans = pattern(_NEVER).subn("", rule)
    plain = not (_CONDITION.search(rule) or _CONDITION.search(old))
    return plain and is_about(old, matter, forbids=not bans)


def banned_words(rule: str) -> list[str]:
    """The words that a rule forbids and plainly names as words: by quoting, or as "the word"."""
    found = len(rule) <= MAX_RULE_CHARS and _WORDS.search(rule)
    if not found or _CONDITION.search(_QUOTED.sub("", found["words"])):
        return []
    phrases = [one or other for one, other in _QUOTED.findall(found["words"])]
    if found["named"] and not phrases:
        phrases = re.split(r",? (?:or|nor|and) |, ", found["words"])
    return [phrase.strip(" .,!") for phrase in phrases if not _is_indispensable(phrase)]


def _is_indispensable(phrase: str) -> bool:
    """Whether a sentence could say something else without it: a denial, a small word, a number."""
    words = bare_words(phrase).split()
    is_small = all(word in STOP_WORDS or word in _DENIALS or word == "yes" for word in words)
    return is_small or words[-1] == "t" or any(map(str.isdigit, digits(phrase.lower(), "en")))


def bans_tool(rule: str, name: str) -> bool:
    """Whether the rule forbids, with no condition, something that the tool's name spells out."""
    found = len(rule) <= MAX_RULE_CHARS and _ACTION.search(rule)
    if not found or _CONDITION.search(found[1]):
        return False
    own = _name_terms(name)
    return any(
        set() < _name_terms(part) - {"tool", "function"} <= own
        for part in re.split(r",? (?:or|nor) ", found[1])
    )


def _name_terms(name: str) -> set[str]:
    return set(terms(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name)))


class WordFilter:
    """Bleeps forbidden phrases in a reply as it streams. Only a possible start is held back.

    One with a denial in it, such as "no problem", goes only where it stands between pauses.
    """

    def __init__(self, rules: Mapping[str, str], caught: Callable[[str], None]) -> None:
        """`rules` are texts by id, and `caught` is given the id of each one that is broken."""
        self._phrases = {
            words: id
            for id, rule in rules.items()
            for phrase in banned_words(rule)
            if (words := tuple(bare_words(phrase).split()))
        }
        self._caught = caught
        self._held = ""
        self._in_word = False
        self._last = "."  # of what was let through, spaces aside

    def feed(self, text: str) -> str:
        """The part of the reply so far that is safe to speak."""
        if self._phrases:
            text = self._scan(text, final=False)
            self._last = (self._last + text).rstrip()[-1]
        return text

    def flush(self) -> str:
        """The rest, once the reply has ended."""
        return self._scan("", final=True)

    def _scan(self, more: str, *, final: bool) -> str:
        text, safe, at = self._held + more, "", 0
        if self._in_word and (rest := _WORD.match(text)):  # the end of a word that was let through
            at = rest.end()
        while word := _WORD.search(text, at):
            paused = (self._last + safe + text[: word.start()]).rstrip()[-1] in _PAUSES
            end = self._match(text, word.start(), final, paused)
            if end is None:
                self._held, self._in_word = text[word.start() :], False
                return safe + text[: word.start()]
            if end:
                safe, text, at = safe + text[: word.start()] + BLEEP, text[end:], 0
            else:
                at = word.end()
        if text or safe:
            self._in_word = text[-1:].isalnum() and not final
        self._held = ""
        return safe + text

    def _match(self, text: str, start: int, final: bool, paused: bool) -> int | None:
        """Where a phrase that starts here ends: 0 for none, None if it is too soon to tell."""
        seen: tuple[str, ...] = ()
        for word in _WORD.finditer(text, start):
            last = fold(word[0])
            onward = [p for p in self._phrases if p[: len(seen)] == seen]
            if word.end() == len(text) and not final:
                return None if any(p[len(seen)].startswith(last) for p in onward) else 0
            if (seen := (*seen, last)) in self._phrases:
                apart = paused and text[word.end() : word.end() + 1] in _PAUSES
                if not (apart or _DENIALS.isdisjoint(seen)):
                    return 0
                self._caught(self._phrases[seen])
                return word.end()
            if not any(p[len(seen) - 1] == last for p in onward):
                return 0
        return 0 if final else None
