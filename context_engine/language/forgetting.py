"""Reading a request to forget and the answer to its question, by each `forget.toml`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from context_engine.language.catalogue import base
from context_engine.language.en import statements
from context_engine.language.en.dates import find_dates
from context_engine.language.en.topics import sentences, topics
from context_engine.language.requests import Opening, opening
from context_engine.language.templates import Match, Reader, matches, vocabulary
from context_engine.language.wording import MAX_CHARS, Slot, split, wordings

_FIRST = {"call": -1, "it": 1, "own": 1, "bare": 2}  # of several readings, the one that erases less
_PAUSE = re.compile(r"[,;!?…—]|(?<!\b[DM]r)(?<!\bMrs)\. | - | (?:if|unless) ")
_IDIOM = re.compile(r"(?:about )?(?:it|you|me|that|this|them|him|her|all|everything|the rule)\b")
_OWN = re.compile(r"(?:my|our|where|who|what)\b|(?:\d\W{0,2}){5}")
_REGRETS = statements.pattern(
    r"\bshould(?:n['’]t| not) have (?:said|told|mentioned)|\boff the record|\b(?:private|secret)\b"
)
_NO_VALUE = re.compile(r"(?:is|was|of|for|i|that|to|we|you)\b")
_TELLS = statements.pattern(r"\b(?:my|our) (?!mistake|fault)(?:\w+ ){1,3}(?:is|are) ")
_POINTS_BACK = statements.pattern(r"^\W*(?:\w+, )?(?:that|this)(?:['’]s| is| was)(?: an?)? \w+\W*$")
_PLANS = statements.pattern(r"\b(?:let['’]?s|I['’]ll|we['’]ll|I was going|I want)\b")
_WONDERS = statements.pattern(r"\W*(?:will you (?!please)(?!.*please).*\?$|help me\b)")
_CHANGES_MIND = statements.pattern(r"\W*(?:actually|no|nah|wait|oh|on second)\b")


@dataclass(frozen=True)
class ForgetRequest:
    """`about` is None for "forget that". With `literal`, it is the very words to be erased."""

    about: str | None = None
    literal: bool = False
    everything: bool = False
    this_call: bool = False
    #: Words for the days whose talk is to go, such as "yesterday".
    when: str | None = None
    #: Which message a bare "that" means: the one before, the one that asks, or perhaps either.
    that: Literal["previous", "own", "both"] = "previous"
    #: Whether the words are an order only if a saved fact is about this. Otherwise they are talk.
    if_saved: bool = False


def _topic(slot: Slot) -> str | None:
    """After a pause comes a new thought: "forget about Paris, what about Rome?"."""
    if _PAUSE.search(slot.text) or (base(slot.language) == "en" and _IDIOM.match(slot.key)):
        return None
    return slot.text


def is_day(words: str) -> bool:
    """Whether the words name a day or some days, and nothing else."""
    return [date[:2] for date in find_dates(words, datetime.now(UTC))] == [(0, len(words))]


READERS: dict[str, Reader] = {
    "topic": _topic,
    "clause": lambda slot: _topic(slot) if statements.is_clause(slot.text) else None,
    "mine": lambda slot: _topic(slot) if re.match(r"(?:i|we) \w+ \w", slot.key) else None,
    "reason": lambda slot: None if _PAUSE.search(slot.text) else slot.text,
    "word": lambda slot: None if _NO_VALUE.match(slot.key) else _topic(slot),
    "day": lambda slot: slot.text if is_day(slot.text) else None,
}


def forget_request(text: str, language: str = "en", name: str = "Annie") -> ForgetRequest | None:
    """What the user asks to have forgotten, if they do."""
    english = base(language) == "en"
    own = list(statements.own_sentences(text, english=english))
    if own[-1:] != sentences(text[-statements.SPOKEN_CHARS :])[-1:]:
        return None
    for before, order in _endings(own):
        framed = opening(order, language, name)
        # What comes before a "no, wait" is not dropped, but weighed as the lead of a shorter order.
        corrects = sum(wording.whole for wording in wordings(order, language, name)) > 1
        if corrects or (order.endswith("?") and not framed.asks) or _WONDERS.match(order):
            continue
        if before.endswith(",") and not (framed.asks or _CHANGES_MIND.match(order)):
            continue
        found = matches(order, language, {"forget": READERS}, name=name)
        for match in sorted(found, key=lambda match: _FIRST.get(match.action, 0)):
            if request := _request(match, framed, before, order):
                return request
    return None


def _endings(own: list[str]) -> Iterator[tuple[str, str]]:
    """What was said first and what may be the order: the last sentences, or the last clause."""
    for size in (1, 2)[: len(own)]:
        yield " ".join(own[:-size]), " ".join(own[-size:])
    for last in own[-1:]:
        for comma in list(re.finditer(", ", last))[-3:]:
            yield " ".join([*own[:-1], last[: comma.start() + 1]]), last[comma.end() :]


def _request(match: Match, framed: Opening, before: str, order: str) -> ForgetRequest | None:
    slots = match.slots
    if framed.muses:  # "you can forget my old address", but not "let's forget about work"
        allows = re.search(r"(?i)\byou can\b", order) and slots.get("topic", "").startswith("my ")
        return ForgetRequest(slots["topic"], if_saved=True) if allows else None
    match match.action:
        case "it":
            polite = framed.asks and framed.rest.lower().startswith(("forget", "erase"))
            return ForgetRequest() if _REGRETS.search(before) or (polite and not before) else None
        case "own":
            return ForgetRequest(f"my {slots['topic']}", if_saved=True)
        case "everything":
            return ForgetRequest(everything=True)
        case "call":
            return ForgetRequest(this_call=True)
        case "day":
            asks_topic = re.search(rf"(?<!talked) about {re.escape(slots['day'])}", order)
            return None if asks_topic else ForgetRequest(when=slots["day"])
        case "word":
            return ForgetRequest(slots["word"].strip("\"'“”‘’"), literal=True)
        case "that":
            if not topics(before) or _POINTS_BACK.search(before):
                return ForgetRequest()
            if _TELLS.search(before):
                return ForgetRequest(that="own")
            # "Shall we get pizza? Actually, forget that" only takes the idea back.
            retracts = "?" in before or _PLANS.search(before) or _CHANGES_MIND.match(order)
            return None if retracts and not framed.asks else ForgetRequest(that="both")
    about = slots["topic"]
    if quoted := re.search(r'["“]([^"”]+)', order):
        return ForgetRequest(quoted[1].strip(".,"), literal=True)
    if match.action != "bare":
        return ForgetRequest(about)
    is_name = about[:1].isupper()
    if framed.asks:
        return ForgetRequest(about) if is_name or topics(about) else None
    if topics(before):
        return None
    says_about = " about " in framed.rest.lower()
    if _OWN.match(about.lower()) or (is_name and says_about):
        return ForgetRequest(about)
    return ForgetRequest(about, if_saved=True) if is_name or says_about else None


def yes_or_no(text: str, language: str = "en") -> bool | None:
    """The answer to "shall I erase it?". Only a plain yes is one; None is any other talk."""
    known = vocabulary(language, "forget", "answer")
    keys, kinds = [word.key for word in split(text[:MAX_CHARS], language)], set[str | None]()
    while keys:
        size = next((n for n in range(5, 1, -1) if " ".join(keys[:n]) in known), 1)
        kinds.add(known.get(" ".join(keys[:size])))
        del keys[:size]
    if "no" in kinds:
        return False
    agrees = "yes" in kinds or ("okay" in kinds and "aside" not in kinds)
    return (agrees and None not in kinds and "?" not in text and len(text) <= MAX_CHARS) or None


Request = ForgetRequest
