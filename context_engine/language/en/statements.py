"""What code can tell from an English sentence: whose claim it is, and what it changes."""

import re
from collections.abc import Iterator

from context_engine.asker import USER
from context_engine.language.en.topics import sentences, topics
from context_engine.language.en.vocabulary import IRREGULAR, OPENS_QUESTION, listed
from context_engine.language.en.words import bare_words, stem

#: A longer message is probably a pasted document, and its "I" is somebody else.
SPOKEN_CHARS = 3000

LEAD_IN = (
    r"(?:\W*(?:hey|hi|ok|okay|so|and|but|also|um|uh|well|oh|please|just|actually|yes|no(?=,)|right"
    r"|by the way|one more thing|(?:good|big) news|thanks|thank you|great|sorry|listen"
    r"|before I forget)\b)*\W*"
)
_I = r"(?:I|we)(?:['’](?:ve|m|re)| have| am| are)?(?: (?:just|now|still|recently|finally))*"


def pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE)


_UNREAL = pattern(
    r"\b(?:if|unless|whether|would|could|might|maybe|perhaps|wonder(?:ing)?|wish|hop(?:e|ing)"
    r"|dream(?:t|ed|ing)?|(?:thinking|thought) (?:of|about)|consider(?:ing)?|tempted|some ?day"
    r"|one day|(?:I|we) may|(?:I|we)['’]d(?! (?:like|rather|prefer))|kidding|joking)\b"
)
# These colour the rest of their message too.
_STAGED = pattern(
    r"\b(?:pretend|imagine|suppos(?:e|ing)|hypothetical(?:ly)?|role.?play|let['’]?s say|what if"
    r"|translate|proofread|rewrite|how do (?:I|you) say|in (?:my|the|this) (?:story|novel|game)"
    r"|write (?:me )?an?)\b"
)
_RETRACTED = pattern(r"\b(?:(?:just|only) (?:kidding|joking)|scratch that|not really)\b")
_REPORTED = pattern(
    r"(?<!\bI )\b(?:said|says|wrote|writes|reads|texted|told (?:me|us)|tells (?:me|us)|claims?"
    r"|thinks)\b|\baccording to\b"
)
_QUOTE = re.compile(r'"[^"]*(?:"|$)|“[^”]*(?:”|$)|```.*?(?:```|$)|^>[^\n]*', re.DOTALL | re.M)
_NEGATION = pattern(r"\b(?:not|never|no longer|cannot)\b|n['’]t\b")
_CHANGE = pattern(
    r"\b(?:now(?:adays)?|instead|actually|no longer|any ?more|these days|moved|changed|switched"
    r"|stopped|quit|sold|gave up|given up|left|died|correction|cancell?ed|rescheduled)\b"
)
_ENDED = pattern(r"\b(?:no longer|any ?more|stopped|quit|sold|gave up|given up|cancell?ed)\b")
_PARTED = pattern(
    rf"\b{_I} (?:(?P<job>left|quit|resigned from)|sold) (?:the |my |our )?(?P<what>[\w' ]+?)"
    r"(?: (?:and|last (?:week|month|year))\b|[,.;!]|$)"
)
_OWNS = pattern(rf"{LEAD_IN}(?:(?:my|our) \w+ is an?|{_I} (?:have|own|drive|ride) an?) ")
_DONE = pattern(
    rf"\b{_I}(?: already)? (?:\w+ed|{'|'.join(IRREGULAR)}|did|done|put)\b"
    r"|(?:\b(?:is|are|was|been)|['’]s) (?:all |now )?(?:done|sorted|finished|paid|booked|sent)\b"
)
_UNDONE = pattern(
    r"\b(?:forgot|forgotten|tried|meant|wanted|needed|planned|promised|started|yet)\b"
)
_CUE_TERMS = topics(
    "nowadays instead longer anymore moved changed switched stopped quit sold correction "
    "cancelled rescheduled need must promise remind forget today tomorrow tonight"
)
_FILLERS = frozenset(listed("a an the um uh really actually just still also please now"))
_SPELT_OUT = {"m": "am", "ve": "have", "re": "are", "ll": "will", "t": "not", "don": "do"}

_NAME = r"(?-i:[A-ZÀ-Þ])"
_ONE_OF = (
    r"(?:(?!(?:old|first|last|other|second|former)\b)[\w'’]+ ){0,2}"
    r"(?:name|number|address|email|code|birthday|size|type|title|postcode|deadline|budget)"
    r"|favou?rite \w+"
)
# What a person has only one of. The first group names the key, if the table does not.
_KEYED = [
    ("home", rf"(?:lives?|living|based|(?:moved|relocated)(?: back)?) (?:in|to) (?={_NAME})"),
    ("employer", rf"(?:works?|working|(?:started|got) a (?:new )?job) (?:at|for) (?={_NAME})"),
    ("job", r"(?:works?|working) as "),
    ("age", r"(?:is |turned )?(?=\d{1,3} years old)"),
]
_MINE = pattern(
    rf"{LEAD_IN}(?:my|our|the user['’]s) (?:new )?(?:({_ONE_OF})"
    rf"(?: is| are|['’]s| has changed to)(?! not\b| no\b| too\b| an? | so | very )(?: now)? "
    rf"|(doctor|dentist|boss|manager|landlord|bank) is(?: now)? (?={_NAME}))"
)
_VALUE = re.compile(r"\d\w*|(?:mon|tues|wednes|thurs|fri|satur|sun)day")
_CLAUSE = re.compile(r"(?:,? (?:and|but)|[;,]) (?=(?:I|we|my|our)\b)")


def own_claims(message: str) -> Iterator[str]:
    """The sentences in which the speaker asserts something, in earnest and in their own voice."""
    for sentence in own_sentences(message):
        asks = sentence.endswith(("?", "？")) or OPENS_QUESTION.match(sentence)
        if not (asks or _UNREAL.search(sentence) or _REPORTED.search(sentence)):
            yield sentence


def own_sentences(message: str) -> Iterator[str]:
    """The sentences that are neither quoted from elsewhere nor part of a make-believe."""
    if len(message) > SPOKEN_CHARS or _RETRACTED.search(message):
        return
    # A word or two in quotation marks is a name or a title, not somebody's speech.
    quoted = "\n".join(
        bare_words(text) for text in _QUOTE.findall(message) if len(text.split()) > 3
    )
    for sentence in sentences(message):
        if _STAGED.search(_QUOTE.sub("", sentence)):
            return
        if bare_words(sentence) not in quoted:
            yield sentence
        if sentence.endswith(":") and _REPORTED.search(sentence):
            return


def keyed(text: str, subject: str = USER) -> tuple[str, str] | None:
    """The key and value of a statement about something that one has only one of."""
    if subject == USER and (found := _MINE.match(text)):
        key = bare_words(found[1] or found[2]).strip().replace("favorite", "favourite")
        return key, text[found.end() :]
    who = rf"(?:{_I}|(?:the )?user(?: has)?)" if subject == USER else re.escape(subject)
    for key, verb in _KEYED:
        if found := pattern(rf"{LEAD_IN}(?:{who} )?{verb}").match(text):
            opens_with_subject = pattern(rf"{LEAD_IN}{who} ").match(text)
            if opens_with_subject or text[:5].lower() in ("lives", "works"):
                return key, text[found.end() :]
    return None


def clauses(sentence: str) -> list[str]:
    """The sentence, in parts if one has a key, so that a new address ends nothing else."""
    parts = []
    for part in _CLAUSE.split(sentence):
        head, *rest = re.split(r",? and (?=[a-z]+ )", part, maxsplit=1)
        subject = re.search(r"\b(?:I|[Ww]e)\b", head)
        parts += [head, f"{subject[0]} {rest[0]}"] if rest and subject and keyed(head) else [part]
    return parts if any(map(keyed, parts)) else [sentence]


def wording(text: str) -> str:
    """The text as its repeats have it, whatever their fillers, endings and punctuation."""
    kept = (_SPELT_OUT.get(word, word) for word in bare_words(text).split() if word not in _FILLERS)
    return " ".join(map(stem, kept)) or text


def signals_change(text: str) -> bool:
    return bool(_CHANGE.search(text) or _NEGATION.search(text))


def outdates(new: str, old: str) -> bool:
    """Whether `new` denies `old`, or says that one thing in it has changed."""
    before, after = topics(old) - _CUE_TERMS, topics(new) - _CUE_TERMS
    if not before or re.search(r"\b(?:too|also|as well|another)\b", new, re.IGNORECASE):
        return False
    if _parts_with(new, old) or _revalues(new, old):
        return True
    if _denies(new) != _denies(old):
        return before == after or bool(_ENDED.search(new) and before <= after)
    if not (_CHANGE.search(new) and len(before - after) == len(after - before) == 1):
        return False
    # One word in common is enough if a day or a number has changed, but hens are not new bees.
    values = all(term.isdigit() or term.endswith("day") for term in before ^ after)
    return len(before & after) >= (1 if values else 2)


def _parts_with(new: str, old: str) -> bool:
    """Whether `new` tells of leaving the employer, or selling the thing, that `old` names."""
    if not (found := _PARTED.search(new)) or not set() < topics(found["what"]) <= topics(old):
        return False
    return (keyed(old) or [""])[0] == "employer" if found["job"] else bool(_OWNS.match(old))


def _revalues(new: str, old: str) -> bool:
    """Whether both say what the same thing is, and differ only in one number or weekday."""
    ours, theirs = (bare_words(text).split() for text in (new, old))
    if "is" not in ours or len(ours) != len(theirs) or _denies(new):
        return False
    changed = [n for n, word in enumerate(ours) if word != theirs[n]]
    return (
        len(changed) == 1
        and changed[0] > ours.index("is")
        and bool(topics(" ".join(ours[: ours.index("is")])))
        and all(_VALUE.fullmatch(words[changed[0]]) for words in (ours, theirs))
    )


def _denies(text: str) -> bool:
    return bool(_NEGATION.search(text) or _ENDED.search(text))


def reports_done(sentence: str) -> bool:
    return bool(_DONE.search(sentence)) and not (
        _NEGATION.search(sentence) or _UNDONE.search(sentence)
    )


def completes(sentence: str, loop: str) -> bool:
    """Whether the sentence says that the thing to do has been done."""
    # What follows the thing itself is its time or its reason, which a report may leave out.
    task = re.split(r" (?:on|by|at|about|before|after|next|this|because|so) ", loop)[0]
    return reports_done(sentence) and set() < topics(task) - _CUE_TERMS <= topics(sentence)


def names(text: str) -> list[str]:
    """The capitalised words that do not merely open a sentence."""
    found = re.findall(r"(?<=[\w,;] )[^\W\d_]{3,}", text)
    return [word for word in found if word[0].isupper() and not word.endswith("day")]
