"""What a message asks to have kept or changed, by the templates in each `remember.toml`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from context_engine.language.catalogue import base
from context_engine.language.en import statements
from context_engine.language.en.topics import sentences, topics
from context_engine.language.en.vocabulary import STOP_WORDS
from context_engine.language.en.words import bare_words
from context_engine.language.templates import Match, Reader, matches, vocabulary
from context_engine.language.wording import MAX_CHARS, Slot, key_of, spelled, wordings

#: Of a sentence that is too long for the templates, these many words show what it asks.
HEAD_WORDS = 20
#: Amid these many words of other talk, a bare "remember to" may be advice.
TALK_WORDS = 10

_NO_NEWS = statements.pattern(
    r"(?:to|you|your|it(?!['’]s| is)|there (?:was|were))\b"
    r"|(?:I|we) (?:told you|said|mentioned|talked|were talking)\b"
)
_TO_DO = statements.pattern(r"(?:I|we) (?:still )?(?:need|have|promised) to ")
# An order that is the subject of its sentence, or somebody's saying, is only talked about.
_TALKED_OF = statements.pattern(
    r"^(?:(?!\b(?:when|whenever|if|unless|what|how|whether|before|after|because|since|while|which"
    r"|who|where|until|I|you|they)\b).)*\b(?:is|was|said|says|they say|used to)\b"
    r"|\bsay (?:never|die)\b|\b(?:say|saying|using|mention) (?:that|this|it)(?: again)?\W*(?:$|,)"
)
# So is advice to anybody, and what the speaker goes on to call a habit or a motto.
_ADVICE = statements.pattern(
    r"\byour(?:self)?\b(?! (?:answer|repl|respon|source|voice|reason|tool|memor|sugg|own|name))"
    r"|\banswer (?:the|a) (?!question)|\bsay (?:no|yes) to (?!me|us|my)"
    r"|, (?:that['’]s|that is|I do\W*$|me\W*$|my (?:\w+\W*$|\w+ (?:\w+ed|taught|always)\b))"
)
_REMINDS = statements.pattern(
    r"(?:(?:and|just|but) )?(?:remember|don['’]t forget)(?:,| to|(?= it['’]s)) (.*)"
)
_TIMES = re.compile(r"\w*day|back|later|tonight|tomorrow|yet|crazy|old|lazy|stupid")


@dataclass(frozen=True)
class MemoryRequest:
    """Something to save; or what a rule to `lift` is about; or the new value in a `change`.

    The text is empty for a bare "remember that", which points at the message before.
    """

    kind: Literal["fact", "rule", "loop", "lift", "change"]
    text: str
    #: What is to be changed, and from what if that was said.
    thing: str = ""
    old: str = ""
    #: What to save if there proves to be nothing to change.
    otherwise: str = ""
    #: Whether a rule may be only a remark, so that the user is to be asked.
    unsure: bool = False
    #: Whether a rule to lift is one that forbids or one that demands, if the words tell.
    forbids: bool | None = None


class Opening(NamedTuple):
    """A sentence without what leads up to it, and what that was."""

    rest: str
    asks: bool
    muses: bool


def opening(sentence: str, language: str, name: str, lead: str = "") -> Opening:
    for wording in wordings(sentence, language, name):
        if wording.lead == lead:
            start, words = wording.starts[-1], wording.words
            before = f" {' '.join(word.key for word in words[:start])} "
            known = vocabulary(language, "remember", "opening")
            found = {kind for phrase, kind in known.items() if f" {phrase} " in before}
            end = wording.ends[-1] if wording.ends[-1] > start else len(words)
            polite = "asks" in found or any(word.key == "please" for word in words[end:])
            therefore = bool(lead) and before.startswith(" so ")
            return Opening(spelled(words[start:end]), polite or therefore, "muses" in found)
    return Opening(sentence, asks=False, muses=False)


def _fact(slot: Slot) -> str | None:
    is_name = slot.text[:1].isupper() and not slot.text.endswith("?")
    tells = base(slot.language) != "en" or statements.follows_that(slot.text)
    return slot.text if " " in slot.text and (tells or is_name) else None


def _statement(slot: Slot) -> str | None:
    if base(slot.language) != "en":
        return slot.text if len(slot.text.split()) > 2 else None
    return slot.text if statements.is_clause(slot.text) and not _NO_NEWS.match(slot.text) else None


def _given(slot: Slot) -> str | None:
    """One of the speaker's things with its value, and no verb: "my plate, ABC123"."""
    has_value = re.search(r"[\w ][:,] \w|\d", slot.text)
    return slot.text if has_value and re.match(r"(?:my|our|where (?:i|we)) ", slot.key) else None


def _valued(slot: Slot) -> str | None:
    return _statement(slot) if slot.text[-1].isdigit() else None


def _title(slot: Slot) -> str | None:
    is_word = " " not in slot.key and slot.key not in STOP_WORDS
    return slot.text if is_word and not _TIMES.fullmatch(slot.key) else None


READERS: dict[str, Reader] = {
    "fact": _fact,
    "statement": _statement,
    "given": _given,
    "valued": _valued,
    "noted": lambda slot: None if slot.key.split()[0] in ("of", "that", "to", "for") else slot.text,
    "title": _title,
    "name": lambda slot: _title(slot) if slot.text[:1].isupper() else None,
    "code": lambda slot: slot.text if re.search(r"[\d@]", slot.plain) else None,
}


def requests(message: str, language: str, name: str) -> tuple[list[MemoryRequest], list[str]]:
    """What the message asks for, and its other sentences. `name` is the assistant's."""
    own = list(statements.own_sentences(message, english=base(language) == "en"))
    if len(message) > statements.SPOKEN_CHARS:
        own = sentences(message)[:1]
    found: list[MemoryRequest] = []
    others: list[str] = []
    follows_other = False
    for sentence in (remaining := iter(own)):
        readings = _readings(sentence, language, name)
        action, request = min(readings, key=lambda one: one[1].unsure, default=("", None))
        talk_words = len(message.split()) - len(sentence.split()) if others else 0
        if not request or (request.kind in ("fact", "loop") and _advises(sentence, talk_words)):
            request = None
            others.append(sentence)
        elif request.text:
            found.append(request)
        else:
            meant = " ".join(remaining) if action == "this" else ""
            meant = meant or (others.pop() if follows_other else "")
            found.append(kept(meant) if meant and not meant.endswith("?") else request)
        follows_other = not request
    return found, others


def _advises(sentence: str, talk_words: int) -> bool:
    """Whether a "remember" deep in a message is advice, with nothing of the speaker's own in it."""
    if not (found := _REMINDS.match(sentence)):
        return False
    if "you" in found[1].lower():
        return 2 * talk_words >= TALK_WORDS
    return talk_words >= TALK_WORDS and not re.search(r"(?i)\b(?:I|me|my|we|our)\b|\d", found[1])


def kept(text: str) -> MemoryRequest:
    """The request to keep a statement."""
    return MemoryRequest("loop" if _TO_DO.match(text) else "fact", capitalised(text))


def capitalised(text: str) -> str:
    """Only a plain first word gains a capital: "iPhone" and "k9" keep their spelling."""
    return text[0].upper() + text[1:] if re.match(r"[a-zà-ÿ]+[ '’,]", text) else text


def _readings(sentence: str, language: str, name: str) -> Iterator[tuple[str, MemoryRequest]]:
    head, tail = sentence, ""
    if len(sentence) > MAX_CHARS:
        head = " ".join(sentence[:MAX_CHARS].split()[:HEAD_WORDS]).rstrip(",;:")
        tail = sentence[len(head) :]
    for match in matches(head, language, {"remember": READERS}, name=name):
        framed = opening(head, language, name, match.lead)
        if sentence.endswith("?") and not framed.asks:
            continue
        if request := _request(match, framed, head, language):
            if request.text and request.kind in ("fact", "rule", "loop"):
                stop = tail.rstrip("?") or "." * sentence.endswith((".", "!"))
                request = replace(request, text=request.text + stop)
            yield match.action, request


def _request(match: Match, framed: Opening, sentence: str, language: str) -> MemoryRequest | None:
    slots, english = match.slots, base(language) == "en"
    if match.action in ("lift", "allow", "release"):
        forbids = {"allow": True, "release": False}.get(match.action)
        return MemoryRequest("lift", slots["about"], forbids=forbids)
    if match.action == "address":
        return MemoryRequest("rule", capitalised(framed.rest))
    if framed.muses:
        return None
    match match.action:
        case "that" | "this" | "mind":
            if match.lead:  # "I parked on level 3, can you remember that?"
                tells = framed.asks or _statement(Slot(match.lead, language))
                return kept(match.lead) if tells else None
            return None if match.action == "mind" else MemoryRequest("fact", "")
        case "task":
            if english and _ADVICE.search(slots["task"]):
                return None
            return MemoryRequest("loop", capitalised(slots["task"]))
        case "change" | "revise":
            thing, new = slots["thing"], slots["new"]
            stated = f"My {thing} is {new}." if match.action == "revise" else ""
            return MemoryRequest("change", new, thing, slots.get("old", ""), stated)
        case "rule" | "maybe":
            # After a remark, "never buy anything online" may have lost its "I".
            if (match.lead and not framed.asks) or (english and _TALKED_OF.search(framed.rest)):
                return None
            if english and _ADVICE.search(framed.rest) and not framed.asks:
                return None
            unsure = match.action == "maybe" and not framed.asks
            return MemoryRequest("rule", capitalised(framed.rest), unsure=unsure)
    text = slots["fact"]
    if match.action == "labelled" and f": {text}" not in sentence:
        return None
    if english and sentence.endswith("?") and not statements.follows_that(text):
        return None
    # These close a request, but also a statement: "dairy is bad for me".
    if english and (closer := re.search(rf"{re.escape(text)}( for (?:me|us))\b", sentence)):
        text += closer[1]
    for word in vocabulary(language, "remember", "subordinator"):
        text = f"{word} {text}" if f"{word} {text}" in sentence else text
    return kept(text) if topics(text) or bare_words(text).count(" ") > 3 else None


def outcome(message: str, language: str, name: str) -> bool | None:
    """Whether the user says that what was just tried worked, if they say either."""
    known = vocabulary(language, "remember", "outcome")
    for sentence in statements.own_sentences(message[:MAX_CHARS]) if known else ():
        said = f"{key_of(opening(sentence, language, name).rest, language)} "
        for phrase, result in known.items() if not sentence.endswith("?") else ():
            if said.startswith(f"{phrase} "):
                return result == "worked"
    return None
