"""Finding "remember that…" and standing instructions in what the user said, with no model."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from context_engine.language.en.statements import LEAD_IN, clauses, own_sentences, pattern
from context_engine.language.en.topics import topics

_ASKING = (
    r"(?P<asking>(?:can|could|will|would) you (?:please |also |just )*)?"
    r"(?:(?:I(?: want| need|['’]d like| would like) you to|make sure (?:that )?(?:you|to)"
    r"|you (?:need|have) to|you (?:should|must)(?= remember)) )?"
)
_REMEMBER = pattern(
    rf"{LEAD_IN}{_ASKING}(?:always )?(?:remember|(?:don['’]?t|do not|never) (?:let me )?forget"
    r"|(?:keep|bear) in mind|make a note(?: of)?|(?:note(?: down)?|(?:write|jot) down)(?= that)"
    r"|(?:write|jot|note) this down(?=[,:])|(?:save this|one thing to remember)(?=:)"
    r"|for future reference(?=,? (?:I|my|we|our)\b)|remind me(?= to\b| that [^?]+$))\b"
    r"(?: for me)?(?P<that> th(?:at|is)\b(?! (?:time|day|night|one)\b))?[\s,:;–—-]*(?P<rest>.*)"
)
_REMIND_THEN = pattern(rf"{LEAD_IN}{_ASKING}remind me (?P<when>(?:\S+ ){{1,6}}?)to (?P<task>.+)")
_WHEN = pattern(r"(?:on|at|in|next|this|before|after|later|today|tonight|tomorrow|\w+day)\b")
_KEEP_THAT = (
    r"(?:so |and )?(?:(?:can|could|will|would) you )?(?:please )?"
    r"(?:remember (?:th(?:at|is)|it)|(?:keep|bear) th(?:at|is) in mind|(?:write|jot) that down)"
    r"(?: for me)?\W*$"
)
_AFTERTHOUGHT = pattern(rf"(.+?)[,;–—-]{{1,3}} ?{_KEEP_THAT}")
_POINTS_BACK = pattern(rf"{LEAD_IN}(?!remember \w+\?){_KEEP_THAT}")
_REMINISCING = pattern(r"(?:when|how|what|where|who|why|if|me|us|th(?:at|is) (?:time|day|night))\b")
_TELLS = pattern(r"^(?:to|I|we)\b|\b(?:is|are|has|have)\b")
_VERBS = (
    r"(?:use|say|call|answer|reply|respond|speak|talk|give|tell|ask|mention|keep|be|read|address"
    r"|send|run|start|end|begin|greet|refer|spell|suggest|recommend|offer|check|confirm|include"
    r"|add|show|write|convert|round|book|buy|order|delete|share|bring|interrupt|apologi[sz]e|swear"
    r"|explain|remind|assume|make|play|search|open|turn|discuss|avoid|repeat|list|quote"
    r"|finish|put|sign|wait|stay|treat|pronounce|translate|prefer|choose|pick|set|schedule|save|warn"
    r"|let|pay|email|text|contact|provide|describe|summari[sz]e|sort|reveal|post|change|create)\b"
)
_FROM_NOW = r"(?:from now on|from here on|in (?:the )?future|going forward)"
_FORM_OF_ADDRESS = r"(?!(?:\w*day|back|later|now|yet|tonight|tomorrow|that)\b)\w+\W*$"
_RULE = pattern(
    rf"{LEAD_IN}{_ASKING}(?P<rule>(?:you (?:should|must) )?"
    rf"(?:(?:always|never(?: ever)?|(?:don['’]?t|do not) ever) {_VERBS}"
    rf"|{_FROM_NOW},? (?:please |I want you to |you (?:should|must) )?"
    rf"(?:always |never |only |don['’]?t |do not )?{_VERBS}"
    rf"|(?:only |don['’]?t |do not )?{_VERBS}.* {_FROM_NOW}\W*$"
    r"|(?:don['’]?t|do not) (?:say|use|call|mention)\b.* (?:again|any ?more)\W*$"
    rf"|{_FROM_NOW},? (?:no more|I(?: want|['’]d like) (?:all |your )*(?:answers|replies)) "
    r"|keep (?:all )?your (?:answers|replies) |stop (?:saying|using|calling me|apologi[sz]ing)\b"
    rf"|(?:don['’]?t|do not) call me {_FORM_OF_ADDRESS}"
    rf"|(?:you can )?call me (?=(?-i:[A-Z])){_FORM_OF_ADDRESS}).*)"
)
_IDIOM = pattern(
    r"never say (?:never|die)\b|(?:say|saying|using|mention) (?:that|this|it)(?: again)?\W*$"
)
_LIFT = pattern(
    rf"{LEAD_IN}(?:you (?:can|may) (?:now )?(.+) (?:again|now|after all)"
    r"|(?:drop|cancel|remove|lift|forget) (?:the|that|my) rule (?:about|on|against) (.+?)"
    r"|you (?:no longer|don['’]?t) (?:need|have) to (.+?)(?: any ?more)?)\W*$"
)
_WORKED = pattern(rf"{LEAD_IN}(?:(?:great|thanks|perfect|good)\W+)*(?:that|it|this) (.*)")
_YES = pattern(r"(?:really )?(?:worked|did (?:it|the trick)|fixed it|went through)\b")
_NO = pattern(r"(?:still )?(?:(?:didn['’]?t|did not|doesn['’]?t|does not) work|failed)\b")
_VALUE = r"\d+(?:[:.,]\d+)*(?:st|nd|rd|th)?|(?:mon|tues|wednes|thurs|fri|satur|sun)day"
_CORRECTION = pattern(
    r"(?:(?:oh|um|uh)\W+)*(?:(?:no|sorry|oops|wait|actually|I meant?|make that)\W+)+"
    rf"(?:(?:it|that)(?:['’]s| is| was| should be) )?(?:on |at )?(?P<new>{_VALUE})"
    rf"(?:,? not (?:on |at )?(?P<old>{_VALUE}))?\W*$"
)


class MemoryRequest(NamedTuple):
    """Something to save, or with `lift`, what a rule to end is about.

    The text is empty for a bare "remember that", which points at the message before.
    """

    kind: Literal["fact", "rule", "loop", "lift"]
    text: str


def requests(message: str, name: str) -> Iterator[MemoryRequest]:
    """What the message asks to have kept. `name` is the assistant's."""
    addressed = pattern(
        rf"^{LEAD_IN}{re.escape(name)}\b|,? please(?=\W*$)|, {re.escape(name)}(?=\W*$)"
    )
    before = ""
    parts = [addressed.sub("", part).lstrip(" ,") for part in own_sentences(message)]
    for n, sentence in enumerate(parts):
        if found := _AFTERTHOUGHT.match(sentence):
            yield from _contents(found[1])
        elif (found := _REMIND_THEN.match(sentence)) and _WHEN.match(found["when"]):
            yield MemoryRequest("loop", _tidy(f"{found['task'].rstrip('.!?')} {found['when']}"))
        elif _POINTS_BACK.match(sentence) and not pattern(r"remember this").search(sentence):
            yield from _contents(before) if before else [MemoryRequest("fact", "")]
        elif (found := _REMEMBER.match(sentence)) and not _is_question(found):
            rest = found["rest"].rstrip("?")
            if found["that"] and not topics(rest):
                ahead = found["that"].lower() == " this" and parts[n + 1 : n + 2]
                meant = ahead[0] if ahead else before
                yield from _contents(meant) if meant else [MemoryRequest("fact", "")]
            elif found["that"] or _is_news(rest, asked=bool(found["asking"])):
                yield from _contents(rest)
        elif rule := _rule(sentence):
            yield rule
        elif found := _LIFT.match(sentence):
            yield MemoryRequest("lift", found[1] or found[2] or found[3])
        before = sentence


def _is_question(found: re.Match[str]) -> bool:
    return found.string.endswith("?") and not found["asking"]


def _is_news(rest: str, *, asked: bool) -> bool:
    """Whether what follows "remember" tells something. "Can you remember my dog's name" asks."""
    if len(re.findall(r"\w+", rest)) < 3 or _REMINISCING.match(rest):
        return False
    return not asked or bool(_TELLS.search(rest))


def _rule(sentence: str) -> MemoryRequest | None:
    if (found := _RULE.match(sentence)) and not (_is_question(found) or _IDIOM.search(sentence)):
        return MemoryRequest("rule", _tidy(found["rule"]))
    return None


def _contents(text: str) -> Iterator[MemoryRequest]:
    task = re.sub(r"(?i)^to |^(never|not) to ", lambda found: "never " * bool(found[1]), text)
    if rule := _rule(task):
        yield rule
    elif task != text or pattern(r"(?:I|we) (?:still )?(?:need|have|promised) to ").match(text):
        yield MemoryRequest("loop", _tidy(task))
    else:
        yield from (MemoryRequest("fact", _tidy(part)) for part in clauses(text))


def _tidy(text: str) -> str:
    text = text.strip().rstrip("?,")
    # Only a plain first word gains a capital: "iPhone" and "k9" keep their spelling.
    return text[0].upper() + text[1:] if re.match(r"[a-z]+[ '’]", text) else text


def corrected(fact: str, message: str) -> str | None:
    """The fact with its number or weekday put right, if the message is "no, sorry, 471"."""
    if not (found := _CORRECTION.match(message.strip())) or message.rstrip().endswith("?"):
        return None
    new, old = found["new"], found["old"]
    wrong = [
        value
        for value in pattern(rf"\b(?:{_VALUE})\b").finditer(fact)
        if (value[0].lower() == old.lower() if old else value[0][0].isdigit() == new[0].isdigit())
    ]
    return fact[: wrong[0].start()] + new + fact[wrong[0].end() :] if len(wrong) == 1 else None


def verdict(message: str) -> bool | None:
    """Whether the user says that what was just tried worked, if they say either."""
    for sentence in own_sentences(message):
        if (found := _WORKED.match(sentence)) and not sentence.endswith("?"):
            if _NO.match(found[1]):
                return False
            if _YES.match(found[1]):
                return True
    return None
