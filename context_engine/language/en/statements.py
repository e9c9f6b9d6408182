"""What code can tell from an English sentence: whose words it is, and whether it states a thing.

Nothing here says what a sentence changes. That takes an order, or a trusted model.
"""

import re
from collections.abc import Iterator

from context_engine.language.en.topics import sentences, topics
from context_engine.language.en.vocabulary import IRREGULAR, OPENS_QUESTION, STOP_WORDS, listed
from context_engine.language.en.words import bare_words, stem

#: A longer message is probably a pasted document, and its "I" is somebody else.
SPOKEN_CHARS = 3000

_LEAD_IN = (
    r"\W*(?:(?:hey|hi|ok|okay|so|and|but|also|um|uh|well|oh|ha|please|just|actually|yes|yeah|no"
    r"|now|right|by the way|anyway|(?:good|big) news|(?:can|could|would) you(?! imagine\W*$))\W+)*"
)


def pattern(source: str) -> re.Pattern[str]:
    return re.compile(source, re.IGNORECASE)


_UNREAL = pattern(
    r"\b(?:if|unless|whether|would|could|might|maybe|perhaps|wonder(?:ing)?|wish|hop(?:e|ing)"
    r"|dream(?:t|ed|ing)?|(?:thinking|thought) (?:of|about|I|we)|consider(?:ing)?|tempted|some ?day"
    r"|one day|(?:I|we) may|(?:I|we)['’]d(?! (?:like|rather|prefer))|kidding|joking)\b"
)
_TEXTS = (
    r"message|e-?mail|mail|letter|text|note|post|review|bio|profile|advert|ad|listing|reply|card"
    r"|comment|tweet|voicemail|application|cv|paragraph|passage|excerpt|quote|transcript|intro\w*"
)
_WROTE = r"wrote|writes|said|says|sent(?: me| us| over)?|texted(?: me)?|posted|replied|reads"
# From one of these on, a message is make-believe, or somebody else's text.
_FRAMES = pattern(
    rf"^{_LEAD_IN}(?:pretend|imagine|suppos(?:e|ing)|hypothetically|let['’]?s (?:say|pretend|play)"
    r"|role.?play|what if|translate|proofread|rewrite|summari[sz]e|how do (?:I|you) say"
    r"|(?:write|draft) (?:me )?an?|repeat after me|(?:read|look at|listen to|check) this"
    r"|in (?:my|the|this) (?:story|novel|game|play|script)"
    rf"|here(?:['’]s| is| are) (?:what|(?:\S+ ){{0,4}}(?:{_TEXTS})s?)"
    rf"|this (?:is|came|was) (?:from|what|(?:\S+ ){{0,3}}(?:{_TEXTS})))\b"
    rf"|\b(?:{_WROTE})(?::|, (?:and I )?quote)"
    rf"|(?<!make a )\b(?:{_TEXTS}) (?!to self)[^:]{{1,60}}:(?: |$)"
)
# Such a sentence is the speaker's own, but what follows it may well be the text.
_MENTIONS_TEXT = pattern(
    rf"\b(?:got|received|found|{_WROTE}) "
    rf"(?:this(?:\W*$| from| (?:\S+ )?(?:{_TEXTS}))|the following)"
    rf"|\b(?:{_TEXTS}) (?:from|below|says|said|reads)\b|\b(?:pasting|forwarded|forwarding)\b"
)
# With one of these anywhere, none of the message is meant, or none of it is the speaker's.
_DISOWNS = re.compile(
    r"(?i:\b(?:(?:just|only) (?:kidding|joking)|scratch that\W*$)|[.!?,] not really\W*$"
    rf"|\bthat(?:['’]s| is| was) (?:what (?:\S+ ){{1,4}}(?:{_WROTE})|(?:the|his|her) (?:{_TEXTS}))"
    r"|^(?:from|subject): |^(?:(?:kind|best|warm) (?:regards|wishes)|regards|sincerely),?$)"
    r"|^Dear (?!Annie)[A-Z]",
    re.MULTILINE,
)
_QUOTE = re.compile(
    r'"[^"]*(?:"|\Z)|[“„][^”“]*(?:[”“]|\Z)|«[^»]*(?:»|\Z)|```.*?(?:```|\Z)|^>[^\n]*',
    re.DOTALL | re.MULTILINE,
)

_I = r"(?:I|we)(?:['’](?:ve|m|re)| have| am| are)?(?: (?:just|now|still|recently|finally))*"
_NAME = r"(?-i:[A-ZÀ-Þ])(?!\w+day\b)"
_ABOUT_SELF = pattern(
    rf"{_LEAD_IN}(?:{_I} (?:(?:live|living|based|(?:moved|relocated)(?: back)?) (?:in|to) {_NAME}"
    rf"|(?:work|working|(?:started|got) a (?:new )?job) (?:at|for) {_NAME}|work(?:ing)? as an? "
    r"|(?:turned )?\d{1,3} years old|allergic to )"
    r"|(?:my|our) (?:favou?rite \w+ (?:is|are) |(?:[\w'’]+ ){0,2}(?:name|number|address|email|code"
    r"|birthday|size|type|title|postcode|deadline|budget|doctor|dentist|boss|manager|landlord|bank)"
    rf"(?: is| are|['’]s) (?:now )?(?:{_NAME}|.{{0,30}}[\d@])))"
)
_ERRAND = pattern(rf"{_LEAD_IN}remind me (?P<when>(?:[\w:]+ ){{0,6}}?)to (?P<task>.+?)[.!?]*$")
_ERRAND_LEAD = pattern(
    r"(?:please |again )*(?P<when>.*?)(?:please )?"
    r"(?:(?:that )?(?:I|we) (?:need|have|want|have got|ought|promised) )?"
    r"(?P<denial>not |never )?"
)
_A_TIME = pattern(
    r"(?:at|on|in|by|after|before|around|when (?:I|we)|this|next|every|each|later|first thing"
    r"|tomorrow|tonight|sometime|\w*day|\d\w*)\b(?!.*\b(?:how|what|where|which|who|not|never)\b)"
)

_VERB_AND_OBJECT = pattern(
    r"(?!(?:remember|note|love|hate|like|meet|\w+(?:ed|ing|ly|day|[^s]s))\b)(?P<verb>[a-z]{3,})"
    r" (?:the|my|our|me|us|all|every|that|those)\b"
)
_NOUN_AND_VERB = pattern(
    r"\w+ (?:is|was|has|had|and I|said|says)\b|(?:never|always) (?:been|had|\w+[^e]ed)\b"
    r"|(?:don't|do not|never) (?:like|eat|drink|care|forget (?:that|I|my))\b"
)

_FILLERS = frozenset(listed("a an the um uh really actually just still also please now"))
_SPELT_OUT = {"m": "am", "ve": "have", "re": "are", "ll": "will", "t": "not", "don": "do"}
_SIGN = re.compile(r"""[^\w\s.,!?;:'"‘’“”()…—–-]|(?<!\w)-(?=\d)|(?<=\w)-(?!\w)""")

_SUBJECTS = frozenset(listed("i we he she they"))
_RELATIVES = _SUBJECTS | {*listed("you that which where when who how what why")}
_VERBS = frozenset(
    stem(verb)
    for verb in listed("""
    is are am was were has have had do does did don doesn isn can cannot will won must go goes live
    like love hate prefer need want work take come get start end open close owe eat drink keep cost
    leave arrive expire play use wear drive stay turn visit finish belong speak teach run
    """)
)


def own_claims(message: str) -> Iterator[str]:
    """The sentences in which the speaker asserts something, in earnest and in their own voice."""
    return filter(is_claim, own_sentences(message))


def is_claim(sentence: str) -> bool:
    asks = sentence.endswith(("?", "？")) or OPENS_QUESTION.match(sentence)
    return not (asks or _UNREAL.search(sentence))


def own_sentences(message: str, *, english: bool = True) -> Iterator[str]:
    """The sentences that are neither quoted or pasted from elsewhere nor part of a make-believe.

    In another language, only the length and the quotation marks tell.
    """
    if len(message) > SPOKEN_CHARS or (english and _DISOWNS.search(message)):
        return
    # A word or two in quotation marks is a name or a title, not somebody's speech.
    quoted = "\n".join(
        bare_words(text) for text in _QUOTE.findall(message) if len(text.split()) > 3
    )
    for sentence in sentences(message):
        bare = _QUOTE.sub("", sentence)
        if english and _FRAMES.search(bare):
            return
        if bare_words(sentence) not in quoted:
            yield sentence
        if english and _MENTIONS_TEXT.search(bare):
            return


def announces_text(message: str) -> bool:
    """Whether the message only introduces somebody's text, so that the next one will be it."""
    last = "".join(sentences(message[-SPOKEN_CHARS:])[-1:])
    return last.endswith(":") or bool(
        re.search(rf"(?i)\b(?:paste|read (?:you|out)|forward)\b.*\b(?:{_TEXTS})\b", last)
    )


def is_about_self(claim: str) -> bool:
    """Whether the speaker gives their home, work, name or the like, which is worth quoting."""
    return bool(_ABOUT_SELF.match(claim))


def opens_with_verb(sentence: str) -> bool:
    """Whether it is shaped like an order, whatever the verb: "Nudge my alarm back a bit"."""
    found = _VERB_AND_OBJECT.match(sentence)
    if not found or (first := found["verb"].lower()) in STOP_WORDS or first in IRREGULAR:
        return False
    rest = bare_words(sentence[found.end("verb") :]).split()
    # After "Yesterday my son" comes the real verb.
    return not any(
        word in IRREGULAR or word in _SUBJECTS or word.endswith("ed") or stem(word) in _VERBS
        for word in rest[1:5]
    )


def opens_with_subject(words: str) -> bool:
    """Whether the first word, though it can be a verb, is a noun here: "Time is short"."""
    return bool(_NOUN_AND_VERB.match(words))


def without_lead_in(sentence: str) -> str:
    return sentence[found.end() :] if (found := pattern(_LEAD_IN).match(sentence)) else sentence


def errand(sentence: str) -> str | None:
    """What a "remind me to" asks to have done."""
    found = _ERRAND.match(sentence)
    lead = found and _ERRAND_LEAD.fullmatch(found["when"])
    if not found or not lead or (lead["when"] and not _A_TIME.match(lead["when"])):
        return None
    denial = {"not ": "do not ", "never ": "never "}.get((lead["denial"] or "").lower(), "")
    return f"{denial}{found['task']} {lead['when']}".strip()


def is_clause(text: str) -> bool:
    """Whether the words have a verb of their own: "the bins go out", but not "the film we saw"."""
    first, *rest = bare_words(text).split() or [""]
    if first in _SUBJECTS or (first == "it" and rest[:1] == ["s"]):
        return bool(rest)
    for n, word in enumerate(rest[:8]):
        if word in _RELATIVES:
            break
        is_short = word == "s" and rest[n + 1 : n + 2] and rest[n + 1] in STOP_WORDS
        if stem(word) in _VERBS or word.endswith("ed") or word.isdigit() or is_short:
            return first not in _RELATIVES
    return False


def follows_that(text: str) -> bool:
    """Whether "that" before these words opens a statement, unlike in "that film we saw"."""
    first, second, *_ = [*bare_words(text).split(), "", ""]
    if first in STOP_WORDS:
        return is_clause(text) or bool(topics(text))
    return is_clause(text) or bool(re.fullmatch(r"\w{2,}[^sui]s", second))  # "grandma knits"


def wording(text: str) -> str:
    """The text as its repeats have it, whatever their fillers, endings and punctuation."""
    kept = (_SPELT_OUT.get(word, word) for word in bare_words(text).split() if word not in _FILLERS)
    return " ".join(map(stem, kept)) or text


def differ(one: str, other: str) -> bool:
    """Whether texts of the same `wording` say different things: "C#" and "C++", Julie and July."""
    return _SIGN.findall(one) != _SIGN.findall(other) or any(
        bare_words(name) not in bare_words(text)
        for source, text in ((one, other), (other, one))
        for name in re.findall(r"(?<=\w )[A-Z]\w*", source)
    )


def names(text: str) -> list[str]:
    """The capitalised words that do not merely open a sentence."""
    found = re.findall(r"(?<=[\w,;] )[^\W\d_]{3,}", text)
    return [word for word in found if word[0].isupper() and not word.endswith("day")]
