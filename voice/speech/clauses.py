"""Where streamed text is cut for the voice, and into which words."""

import re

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
    r"(?:\b(?:Mrs?|Ms|Dr|Prof|St|Mt|vs|approx|[A-HJ-Z]|\w\.\w)|(?:^|\n)\d\d?)\.$",
)
# Scripts without spaces count a character as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"\s*(?:[{_UNSPACED}][^\w\s]*|[^\s{_UNSPACED}]+)")


def next_cut(text: str, *, first: bool, long: bool = False) -> int:
    """The length of the piece that can be spoken now, or 0 if there is none yet.

    A reply's first piece ends at a clause, to start sooner; later ones at a sentence, which
    sounds better. A `long` clause lasts while a slow model writes more, as "Yes," does not.
    """
    head = text[: MAX_CHARS + 1]
    clauses = [mark.end() for mark in _CLAUSE_END.finditer(head)]
    clauses = [end for end in clauses if not long or len(words(head[:end])) >= _FEWEST_WORDS]
    ends = [
        mark.end()
        for mark in _SENTENCE_END.finditer(head)
        if not _NOT_AN_END.search(head[: mark.end()])
    ]
    for end in sorted(ends + clauses if first else ends):
        if has_sound(head[:end]):
            return end
    if len(text) <= MAX_CHARS:
        return 0
    return clauses[-1] if clauses else max(head.rfind(" "), 0) or MAX_CHARS


def hurried_cut(text: str, *, long: bool = False) -> int:
    """For a voice that is about to fall silent: the best place to stop in what there is, or 0."""
    if cut := next_cut(text, first=True, long=long):
        return cut
    gaps = [gap.start() for gap in re.finditer(r"(?<=[^\W\d_])\s", text)][_FEWEST_WORDS - 1 :]
    phrases = [at for at in gaps if _PHRASE_START.match(text, at)]
    return phrases[-1] if phrases else gaps[-1] if len(gaps) > _SPARE_WORDS else 0


def has_sound(text: str) -> bool:
    """Whether there is more to it than spaces and punctuation."""
    return any(character.isalnum() for character in text)


def words(text: str) -> list[tuple[str, float]]:
    """Each word, with the space before it, and how far through the audio its middle falls."""
    found = _WORD.findall(text)
    # A digit is read as a whole word, and punctuation as a pause.
    lengths = [
        len(word.strip()) + 1 + 4 * sum(map(str.isdigit, word)) + 2 * (word[-1] in ",;:.!?")
        for word in found
    ]
    total, done, placed = sum(lengths), 0, []
    for word, length in zip(found, lengths, strict=True):
        placed.append((word, (done + length / 2) / total))
        done += length
    return placed
