"""Filters for a reply as it streams: one for claims of action, and one for echoes.

Each holds back only words that may yet turn out to be what it looks for. The words that make a
claim are in each language's `claims.toml`.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from context_engine.language.catalogue import data
from context_engine.language.wording import digits, key_of, phrases

MAX_SENTENCE_CHARS = 600  # what has run on for this long is judged as it stands
ECHO_WORDS = (4, 10)  # a shorter sentence may be said twice; at the longer length it is an echo

_PIECE = re.compile(r"[^\s]*\s+|[^\s]+")
_ENDS_SENTENCE = re.compile(r"""(?:(?<!\b[ap]\.m)\.|[!?])["”»)]*\s*$|\n""")
_MARKDOWN = re.compile(r"[*_`~#>|]+")
_ENDS_CLAUSE = re.compile(r"[,;:—]\s*$")
_CLAUSES = re.compile(r"[,;:—]\s")


def load(language: str) -> None:
    """Read a language's words, which blocks the first time."""
    for kind in data(language, "claims").get("words", ()):
        _beginnings(language, kind)


@cache
def _beginnings(language: str, kind: str) -> frozenset[str]:
    """The first word of each phrase, its first two, and so on."""
    split = map(str.split, phrases(language, kind, "claims"))
    return frozenset(" ".join(words[:n]) for words in split for n in range(1, len(words) + 1))


class _Filter:
    """Passes a reply on word by word, a sentence being the most that it holds."""

    def __init__(self) -> None:
        self._sentence, self._sent = "", 0

    @property
    def _plain(self) -> str:
        """The sentence as it is judged. A reply that is read keeps its Markdown."""
        return _MARKDOWN.sub("", self._sentence)

    def feed(self, text: str) -> str:
        out = []
        for piece in _PIECE.findall(text):
            # A full stop ends a sentence only once the next character is not part of a number.
            if piece[0].isspace() or self._sentence[-1:].isspace():
                ended = _ENDS_SENTENCE.search(self._plain)
                if ended or len(self._sentence) > MAX_SENTENCE_CHARS:
                    out.append(self.flush())
            self._sentence += piece
            out.append(self._release(ended=bool(_ENDS_SENTENCE.search(self._plain))))
        return "".join(out)

    def flush(self) -> str:
        out = self._release(ended=True)
        self._sentence, self._sent = "", 0
        return out

    def _release(self, *, ended: bool) -> str:
        if self._sent == len(self._sentence) or self._holds(self._plain or " ", ended):
            return ""
        out, self._sent = self._sentence[self._sent :], len(self._sentence)
        return out

    def _holds(self, sentence: str, ended: bool) -> bool:
        raise NotImplementedError


class Claims(_Filter):
    """Stops a reply, for good, at a clause which says that something was done or will be."""

    def __init__(self, language: str, request: str, deeds: str = "", memory: str = "") -> None:
        """`request` is the user's message, `deeds` tells what was done earlier in this talk, and
        `memory` is what the model has read of earlier ones.
        """
        super().__init__()
        self.stopped = False
        self._language, self._quoted = language, False
        self._deeds, self._memory = deeds, memory
        words = key_of(request[-MAX_SENTENCE_CHARS:], language).split()
        self._asked = self._is_order(request[-MAX_SENTENCE_CHARS:])
        self._inquires = self._has("inquiries", words) or request.rstrip().endswith("?")
        self._writing = self._has("writing", words) and not self._has("things", words)

    def flush(self) -> str:
        quoted = self._in_quotation(self._sentence)
        out, self._quoted = super().flush(), quoted
        return out

    def _holds(self, sentence: str, ended: bool) -> bool:
        if self.stopped:
            return True
        words = key_of(sentence, self._language).split()
        heads = any(self._has(kind, words) for kind in ("did", "promises", "stands", "ceases"))
        clauses = [key_of(one, self._language).split() for one in _CLAUSES.split(sentence)]
        heads = heads or any(0 in self._find("terse", one) for one in clauses)
        if ended or (not heads and _ENDS_CLAUSE.search(sentence)):
            self.stopped = self._claims(sentence)
            return self.stopped
        clause = clauses[-1]
        if heads or self._asked or self._has("named", clause):
            return True
        # The last word may be unfinished, and then the words before it are what can be judged.
        whole = clause if sentence[-1].isspace() else clause[:-1]
        tails = [" ".join(one[-n:]) for one in (clause, whole) for n in range(1, 7) if one]
        kinds = ("did", "promises", "named")
        if {" ".join(clause), " ".join(whole)} & _beginnings(self._language, "terse"):
            return True
        return any(tail in _beginnings(self._language, kind) for kind in kinds for tail in tails)

    def _claims(self, sentence: str) -> bool:
        words = key_of(sentence, self._language).split()
        if self._has("figures", words):
            return False
        at_hand = self._has("things", words) or (self._asked and not self._writing)
        for clause in filter(None, _CLAUSES.split(sentence)):
            if self._in_quotation(sentence[: sentence.find(clause) + 2]):
                continue
            keys = key_of(clause, self._language).split()
            found = [at for kind in ("did", "promises") for at in self._find(kind, keys)]
            certain = self._has("certain", keys) and not self._writing
            if self._asked and self._has("ceases", keys) and not self._has("admits", words):
                at = next(self._find("ceases", keys))
                if not self._has("doubts", words[: len(words) - len(keys) + at]):
                    return True
            if self._asked or certain or self._has("named", words):
                found += self._find("stands", keys)
            found += [0] * (self._asked and " ".join(keys) in self._known("done"))
            terse = 0 in self._find("terse", keys) and "?" not in sentence
            found += [0] * (terse and (self._asked or certain or self._has("things", words)))
            sure = [at for at in found if not self._has("doubts", keys[:at])]
            if sure and (at_hand or certain) and not self._has("denials", keys):
                news = terse or self._has("did", keys) or "now" in keys
                return self._asked or not self._is_account(sentence, words, news=news, terse=terse)
        return False

    def _is_account(self, sentence: str, words: list[str], *, news: bool, terse: bool) -> bool:
        """Whether it truly tells of something earlier. `news` reads as if it was done just now."""
        if self._has("earlier", words) or self._inquires:
            return self._is_on_record(sentence, self._deeds + ("" if terse else self._memory))
        # Unasked, she may say what stands. Of other talks, that is only what is `lasting`.
        kinds = {words[at] for at in self._find("lasting", words)}
        lines = self._memory.splitlines() if kinds else []
        records = [self._deeds, *(one for one in lines if all(k in one.lower() for k in kinds))]
        return not news and any(self._is_on_record(sentence, one) for one in records if one)

    def _is_order(self, request: str) -> bool:
        """Whether the user tells her to do something, and does not just ask what was done."""
        for clause in re.split(r"[,;.!?]\s", request):
            keys = key_of(clause, self._language).split()
            relays = self._find("relays", keys)
            to_others = (at for at in relays if not self._has("selves", keys[at + 1 : at + 2]))
            for at in (*self._find("orders", keys), *to_others):
                before = [" ".join(keys[max(0, at - n) : at]) for n in range(1, 6)]
                if not at or not phrases(self._language, "openers").isdisjoint(before):
                    return not self._has("idioms", keys)
        return False

    def _is_on_record(self, sentence: str, record: str) -> bool:
        """Whether all of its numbers, and most of its other particulars, are in the record."""
        plain = self._known("plain") | phrases(self._language, "small")
        for kind in ("did", "promises", "stands", "terse"):
            plain |= {word for phrase in self._known(kind) for word in phrase.split()}
        said, record = (digits(one.lower(), self._language) for one in (sentence, record))

        def numbers(text: str) -> set[int]:
            found = {int(one) for one in re.findall(r"\d{1,9}", text)} - {0, 1}
            return {one - 12 if 12 < one < 24 else one for one in found}

        def stems(text: str) -> set[str]:
            keys = key_of(text, self._language).split()
            return {key.rstrip("s")[:6] for key in keys if key.isalpha() and key not in plain}

        named = stems(said)
        particulars = named - stems(" ".join(self._known("things")))
        if not (particulars or numbers(said)):
            # "I've set a timer" tells of an earlier one only if the user asks about that.
            return self._inquires and bool(self._deeds) and named <= stems(self._deeds)
        most = not named or len(named & stems(record)) * 2 > len(named)
        return most and numbers(said) <= numbers(record)

    def _in_quotation(self, text: str) -> bool:
        return self._quoted != bool(sum(map(text.count, '"“”„«»')) % 2)

    def _known(self, kind: str) -> frozenset[str]:
        return phrases(self._language, kind, "claims")

    def _has(self, kind: str, words: list[str]) -> bool:
        return next(self._find(kind, words), None) is not None

    def _find(self, kind: str, words: list[str]) -> Iterator[int]:
        known, beginnings = self._known(kind), _beginnings(self._language, kind)
        for at in range(len(words)):
            end = at + 1
            while end <= len(words) and (phrase := " ".join(words[at:end])) in beginnings:
                if phrase in known:
                    yield at
                    break
                end += 1


class Echoes(_Filter):
    """Leaves out each sentence that repeats one of the given texts."""

    def __init__(self, language: str, texts: Iterable[str]) -> None:
        super().__init__()
        self.dropped = self._dropping = False
        self._language = language
        sentences = (one for text in texts for one in re.split(r"(?<=[.!?:])\s|\n", text))
        keys = (key_of(one[:MAX_SENTENCE_CHARS], language) for one in sentences)
        self._known = [key for key in keys if len(key.split()) >= ECHO_WORDS[0]]

    def flush(self) -> str:
        out, self._dropping = super().flush(), False
        return out

    def _holds(self, sentence: str, ended: bool) -> bool:
        if self._dropping or self._sent:
            return self._dropping
        if not (key := key_of(sentence, self._language)):
            return not ended
        # A contraction reads differently until it is whole.
        begun = key if sentence[-1].isspace() or ended else key.rpartition(" ")[0]
        if not any(known.startswith(begun) for known in self._known):
            return False
        if key in self._known or len(begun.split()) >= ECHO_WORDS[1]:
            self._dropping = ended or len(begun.split()) >= ECHO_WORDS[1]
            self.dropped |= self._dropping
        return self._dropping or not ended
