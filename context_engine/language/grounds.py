"""Whether the user's words bear out what a model made of them, as far as code can tell."""

import re

from context_engine.language.en.statements import names, pattern
from context_engine.language.en.topics import topics
from context_engine.language.terms import terms

#: Of a model's words, this share must have been said. The rest may be its own way to put them.
SAID_SHARE = 1 / 3

_PERSON = (
    r"(?:grand|step)?(?:son|daughter|child|children|kid|mother|father|mum|mom|dad|parent|ma|pa)s?"
    r"|(?:sister|brother|aunt|uncle|niece|nephew|cousin|(?:boy|girl)?friend|neighbou?r|colleague"
    r"|(?:flat|room|house)?mate|boy|girl|cat|dog)s?|wife|husband|partner|boss|baby|gran|nan|ex"
)
_SOMEBODY = pattern(
    rf"\b(?:my|our|his|her|their) (?:\w+ )?(?P<who>(?:{_PERSON})\b(?: (?-i:[A-Z])\w+)?)"
    r"|(?:^|(?<=, )|(?<=\band )|(?<=\bbut ))(?!(?:it|that|this|there|here|what|today)\b)"
    r"(?P<name>s?he\b|(?-i:[A-Z][a-z]+)(?=['’]s | (?:is|has|isn|hasn|does|doesn|no longer)\b))"
)
_SPEAKER = pattern(r"\b(?:I|we|me|us)\b")
_THEIRS = pattern(rf"(?:my|our|(?:the )?\w+['’]s) (?P<who>{_PERSON})\b")
_FAILED = pattern(
    r"\b(?:not|never|no ?(?:one|body|answer|reply|luck)|\w+n['’]t|tried|trying|failed|forgot"
    r"|voicemail|engaged|closed|shut|almost|nearly|still (?:need|have))\b"
)


def rests_on(text: str, source: str, language: str, background: str = "") -> bool:
    """Whether the text has a word of its source, and enough of that or of the background."""
    own = set(terms(text, language)) - set(terms("user", language))
    said = own.intersection(terms(source, language))
    known = said | own.intersection(terms(background, language))
    return not own or (bool(said) and len(known) >= SAID_SHARE * len(own))


def is_of_another(words: str, fact: str, *, as_owner: bool = False) -> bool:
    """Whether English words tell of one person and the fact of another.

    With `as_owner` only "Tom's dentist" counts, since anybody may move an appointment.
    """
    if not (found := [*_SOMEBODY.finditer(words)]):
        theirs = _THEIRS.match(fact)
        named = theirs and topics(" ".join([theirs["who"], *names(fact)])) & topics(words)
        return bool(theirs and not named and not as_owner and re.match(r"I\b", words))
    if as_owner:
        found = [one for one in found if re.match(r"['’]s ", words[one.end() :])]
    elif _SPEAKER.search(words, found[-1].end()) or _SPEAKER.match(words):
        return False
    people = [one["who"] or one["name"] for one in found[-1:]]
    if people and people[0].lower() in ("he", "she"):
        return not (as_owner or names(fact) or re.search(rf"(?i)\b(?:{_PERSON})\b", fact))
    return any(topics(one).isdisjoint(topics(fact)) for one in people)


def tells_of_failure(quote: str, rest: str) -> bool:
    """Whether English words, or a "but" in the rest of their sentence, say that it is not done."""
    return bool(_FAILED.search(quote) or _FAILED.search(rest.partition(" but ")[2]))
