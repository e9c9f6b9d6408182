"""Recognising a spoken request to forget, and the answer to its confirmation. English only."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from context_engine.language.en.dates import find_dates
from context_engine.language.en.topics import topics

MAX_CHARS = 500

_LEAD_IN = (
    r"(?:(?:ok(?:ay)?|oh|um+|uh+|well|and|so|now|no|actually|sorry|wait|hey|also|just|please|annie"
    r"|(?:can|could|would|will) you|i(?: want| need|'d like| would like) you to)\b[\s,.]*)*"
)
_SAID = (
    r"(?:i(?:'ve| have)? (?:just |ever )?(?:said|told you|mentioned)|you know"
    r"|we(?:'ve)? (?:just )?(?:said|talked|discussed))"
)
_ALL_SAID = rf"(?:everything|all|anything|what)(?: that)? {_SAID}"
_CALL = r"(?:this|our) (?:whole |entire )?(?:conversation|call|chat)"
_FROM_MEMORY = r"from your memory"
# Only the imperative counts: at the start of a sentence, after a name and a comma, or politely
# after any comma. "Delete that" may be meant for a tool, so those verbs must name talk or memory.
_REQUEST = re.compile(
    r"(?:^|[.!?]\s+|,\s+(?=please|(?:can|could|would|will) you|actually))"
    rf"(?:(?:hey )?(?!i\b|we\b|never\b)\w+,\s*)?{_LEAD_IN}"
    r"(?:forget\b(?!-| (?:the|that|my) rule (?:about|on|against) )|(?:erase|delete|wipe|remove)"
    rf"(?= (?:{_ALL_SAID}|{_CALL}|your memory(?! \w)|[^.!?]*{_FROM_MEMORY})\b))"
    r"[\s,]*(?P<what>(?:[^.!?]|[.!?](?=\w)|(?<=\b[dm]r)\.|(?<=\bmrs)\.)*)",
    re.IGNORECASE,
)
_TRAILER = re.compile(
    rf"(?:[\s,]+(?:please|now|for me|thanks|thank you|ok(?:ay)?|annie|{_FROM_MEMORY}))+$", re.I
)
_THIS_CALL = re.compile(
    rf"(?:about )?{_CALL}|{_ALL_SAID}(?: about)? (?:in|on|during) {_CALL}"
    r"|(?:everything|all)(?: that)? (?:i|we)(?:'ve| have)? just (?:said|told you|talked about)",
    re.IGNORECASE,
)
_THEN = re.compile(rf"{_ALL_SAID}(?:(?<=talked) about)?(?: on)? (.+)", re.IGNORECASE)
_LAST = re.compile(
    rf"(?:about )?(?:(?:all )?(?:that|this)(?: last)?(?: one| bit| part| thing)?|what {_SAID}"
    r"(?: earlier| before| just now| a (?:moment|minute) ago)?"
    rf"|(?:that )?{_SAID} (?:that|this|it|anything)|(?:the|my) last \w+(?: {_SAID})?)",
    re.IGNORECASE,
)
_POINTS_BACK = re.compile(r"^\W*(?:\w+, )?(?:that|this)(?:'s| is| was)(?: an?)? \w+\W*$", re.I)
_TELLS = re.compile(r"\b(?:my|our) (?!mistake|fault)(?:\w+ ){1,3}(?:is|are) ", re.IGNORECASE)
_EVERYTHING = re.compile(
    rf"(?:about )?(?:everything|all)(?: (?:that )?{_SAID})?(?: about me)?|your memory", re.I
)
# "Forget it" gives up on a request, and asks for nothing to be erased.
_IDIOM = re.compile(r"(?:(?:about )?it(?: then| all)?|me not|you)?", re.IGNORECASE)
_OPENER = re.compile(
    rf"^(?:(?:(?:everything|all|anything|what)(?: that)?(?: {_SAID})? )?about"
    rf"|(?:that )?{_SAID}(?: that| about)?|that)\s+",
    re.IGNORECASE,
)
_NAMED = re.compile(
    r"(?:the|my|that) (?:nick ?name|name|word|phrase|number|code|address),? (?!(?:is|was|of|for|i|"
    r"that|to)\b)(.+)|[^\"]*\"([^\"]+)\"?",
    re.IGNORECASE,
)
_NO = re.compile(
    r"\b(?:no|nope|nah|not|don't|dont|never|cancel|stop|wait|keep|leave|forget it then|but)\b"
)
_YES = (
    r"yes|yeah|yep|yup|sure|ok|okay|correct|right|absolutely|definitely|confirm(?:ed)?|go ahead"
    r"|go on|do it|please do|(?:erase|delete|forget) (?:it|that|them)(?: all)?|of course|i am sure"
    r"|i'm sure|that's right|go for it|sure thing|get rid of (?:it|that|them)"
    r"|(?:erase|delete|forget) everything"
)
_POLITE = r"please|thanks|thank you|annie|oh|um|uh|well|and|all of it|all of them|do|i do|you can"
_AGREES = re.compile(rf"(?:(?:{_POLITE}) )*(?:{_YES})(?: (?:{_YES}|{_POLITE}))*")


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


def forget_request(text: str) -> ForgetRequest | None:
    """What the user asks to have forgotten, if they do."""
    text = " ".join(text[-MAX_CHARS:].translate(str.maketrans("’“”", '\'""')).split())
    if not (found := _REQUEST.search(text)):
        return None
    what = _TRAILER.sub("", found["what"].strip(" ,"))
    # What follows a comma is mostly a new thought: "forget that, what's the weather?"
    head = what.partition(",")[0]
    if _IDIOM.fullmatch(head):
        return None
    if _THIS_CALL.fullmatch(head):
        return ForgetRequest(this_call=True)
    if _EVERYTHING.fullmatch(what):
        return ForgetRequest(everything=True)
    if _LAST.fullmatch(head):
        before = text[: found.start()]
        if not topics(before) or _POINTS_BACK.search(before):
            return ForgetRequest()
        return ForgetRequest(that="own" if _TELLS.search(before) else "both")
    if (then := _THEN.fullmatch(head)) and _is_date(then[1]):
        return ForgetRequest(when=then[1])
    about = _OPENER.sub("", what)
    if named := _NAMED.fullmatch(about):
        return ForgetRequest((named[1] or named[2]).strip("\"', "), literal=True)
    return ForgetRequest(about)


def _is_date(words: str) -> bool:
    return [date[:2] for date in find_dates(words, datetime.now(UTC))] == [(0, len(words))]


def yes_or_no(text: str) -> bool | None:
    """The answer to "shall I erase it?". Only a plain yes is one; None is any other talk."""
    words = " ".join(re.findall(r"[\w']+", text[:MAX_CHARS].lower().replace("’", "'")))
    words = re.sub(r"\bno (?:problem|worries)\b", "ok", words)
    if _NO.search(words):
        return False
    return True if _AGREES.fullmatch(words) and "?" not in text else None
