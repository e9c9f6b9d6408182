"""Whether a text holds the words to forget: a number in any spelling, a name as a name."""

from context_engine.language import numbers
from context_engine.language.en.given_names import is_also_a_word, names_someone
from context_engine.language.en.topics import topics
from transcripts.phrases import Phrase, contains, plain


class Needle:
    def __init__(self, words: str, *, whole: bool, spoken: bool) -> None:
        """Only what is `spoken` is taken for a name. A command's words are literal."""
        self.text, self._whole = plain(words), whole
        self.is_name = spoken and is_also_a_word(words)
        self._numbers = numbers.Spellings(self.text)
        self._met: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self.text)

    def is_in(self, text: str | None) -> bool:
        folded = plain(text or "")
        found = contains(folded, self.text, whole=self._whole)
        if self.is_name:
            return found and names_someone(self.text, text or "")
        others = {
            one for one in self._numbers.within(folded) if contains(folded, one, whole=self._whole)
        }
        self._met |= others
        return found or bool(others)

    def phrases(self, salt: str) -> list[Phrase]:
        """For the ledger, each spelling that was met. A hash cannot tell Will from "I will"."""
        if not self or self.is_name:
            return []
        others = (Phrase.of(one, salt, whole=True) for one in sorted(self._met - {self.text}))
        return [Phrase.of(self.text, salt, whole=self._whole), *others]


class Subject:
    """What a text is about if it has all of these words, in any form, and all of their numbers."""

    def __init__(self, about: str) -> None:
        about = plain(about)
        runs = [run for run in numbers.runs(about) if len(run) > 1 or len(run[0].digits) > 1]
        self._numbers = {"".join(piece.digits for piece in run).lstrip("0") for run in runs}
        for run in reversed(runs):
            about = f"{about[: run[0].start]} {about[run[-1].end :]}"
        self.terms = topics(about)

    def __bool__(self) -> bool:
        return bool(self.terms or self._numbers)

    def is_of(self, text: str, terms: set[str]) -> bool:
        return self.terms <= terms and (not self._numbers or self._numbers <= numbers.values(text))
