"""Where streamed text is cut for the voice, and into which words."""

import re

from context_engine.language import catalogue
from voice.speech.spoken import GERMAN_ARTICLE, spans

MAX_CHARS = 300
# A hurried piece has this many words, and waits for this many more if no phrase ends sooner.
_FEWEST_WORDS, _SPARE_WORDS = 3, 2
_PHRASE_START = re.compile(
    r"\s(?:and|but|or|so|that|which|who|when|because|if|is|are|was|in|on|at|to|for|with|from|about)\b"
)

_CLOSERS = "\"'”’»)」』"
_SENTENCE_END = re.compile(rf"(?=\n)|[!?。！？।؟]+[{_CLOSERS}]*|[.…]+[{_CLOSERS}]*(?=\s)")
# After a digit, a comma or colon may be part of a number or a time.
_CLAUSE_END = re.compile(r"(?<=\D)[,;，；、،—]|[,;:](?=\s)")
_NOT_AN_END = re.compile(
    # An initial, "e.g.", a capital with no vowel after it, a list's number, a German ordinal.
    r"(?:\b(?:[A-HJ-Z]|[^\W\d]\.[^\W\d]|[B-DF-HJ-NP-TV-Z][b-df-hj-np-tv-xz]{1,3})|(?:^|\n)\d\d?"
    rf"|{GERMAN_ARTICLE} \d{{1,3}})\.$",
)
# Words, or abbreviations if a number follows.
_BEFORE_A_NUMBER = re.compile(r"\b(?:No|Jan|Mar|Jun|Jul|Sat|Sun|Fig|Vol|Art|Tel|[Ee]xtn?|pp?)\.$")
_WEB_ADDRESS = re.compile(r"(?:://|www\.|\w\.\w+/)\S*$")
# These languages write an ordinal with a full stop.
_DOTTED_ORDINALS = ("cs", "da", "de", "et", "fi", "hr", "hu", "nb", "no", "pl", "sk", "sl", "tr")
# Scripts without spaces count a character as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"\s*(?:[{_UNSPACED}][^\w\s]*|[^\s{_UNSPACED}]+)")


def next_cut(text: str, *, first: bool, long: bool = False, language: str = "en") -> int:
    """The length of the piece that can be spoken now, or 0 if there is none yet.

    A reply's first piece ends at a clause, to start sooner; later ones at a sentence, which
    sounds better. A `long` clause lasts while a slow model writes more, as "Yes," does not.
    """
    head = text[: MAX_CHARS + 1]
    clauses, ends = (
        [mark.end() for mark in marks.finditer(head) if _may_cut(head, mark.end(), language)]
        for marks in (_CLAUSE_END, _SENTENCE_END)
    )
    clauses = [end for end in clauses if not long or len(words(head[:end])) >= _FEWEST_WORDS]
    for end in sorted(ends + clauses if first else ends):
        if has_sound(head[:end]):
            return end
    if len(text) <= MAX_CHARS:
        return 0
    return clauses[-1] if clauses else max(head.rfind(" "), 0) or MAX_CHARS


def _may_cut(text: str, at: int, language: str) -> bool:
    """Whether the mark before `at` is punctuation, and no part of an address or abbreviation."""
    before, after = text[:at], text[at:]
    if _WEB_ADDRESS.search(before) and not after[:1].isspace():
        return False
    if not before.endswith(".") or after.startswith("\n"):
        return True
    following = after.lstrip()[:1]
    if _BEFORE_A_NUMBER.search(before):
        return following.isupper()
    if catalogue.base(language) in _DOTTED_ORDINALS and re.search(r"\b(\d{1,3}|\w)\.$", before):
        return False
    if re.search(r"\b[^\W\d]{1,5}\.$", before) and (following.islower() or following.isdigit()):
        return False
    known, word = catalogue.data(language, "speech"), re.split(r"[\s(]", before)[-1]
    forms = (*known.get("titles", ()), *known.get("abbreviations", ()))
    return not (_NOT_AN_END.search(before) or any(word in form.split() for form in forms))


def hurried_cut(text: str, *, long: bool = False, language: str = "en") -> int:
    """For a voice that is about to fall silent: the best place to stop in what there is, or 0."""
    if cut := next_cut(text, first=True, long=long, language=language):
        return cut
    gaps = [gap.start() for gap in re.finditer(r"(?<=[^\W\d_])\s", text)][_FEWEST_WORDS - 1 :]
    phrases = [at for at in gaps if _PHRASE_START.match(text, at)]
    return phrases[-1] if phrases else gaps[-1] if len(gaps) > _SPARE_WORDS else 0


def has_sound(text: str) -> bool:
    """Whether there is more to it than spaces and punctuation."""
    return any(character.isalnum() for character in text)


def words(text: str, language: str = "multi") -> list[tuple[str, float]]:
    """Each word, with the space before it, and how far through the audio its middle falls."""
    # Each written character takes its share of the time that its span takes to say.
    shares: list[float] = []
    for span, said in spans(text, language):
        shares += map(_length, span) if said == span else [_length(said) / len(span)] * len(span)
    found = list(_WORD.finditer(text))
    lengths = [sum(shares[word.start() : word.end()]) for word in found]
    total, done, placed = sum(lengths), 0.0, []
    for word, length in zip(found, lengths, strict=True):
        placed.append((word[0], (done + length / 2) / total))
        done += length
    return placed


def _length(said: str) -> int:
    """A digit is read as a whole word, and punctuation as a pause."""
    return len(said) + 4 * sum(map(str.isdigit, said)) + 2 * sum(map(said.count, ",;:.!?"))
