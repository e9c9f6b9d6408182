"""Which pieces of a reply are Annie's own fixed words, whose audio can be made once and kept."""

import re
from functools import cache

from context_engine.language import catalogue
from voice.speech.clauses import next_cut

# The only blanks that hold nothing of the user's.
_LENGTH = r"\d\d? \w{4,9}"
_MAX_PHRASES = 400


class Phrases:
    """One voice's audio of fixed sentences and common openings. Nobody's own words are kept."""

    def __init__(self, language: str) -> None:
        self._language = language
        self._audio: dict[str, bytes] = {}

    def get(self, text: str) -> bytes | None:
        return self._audio.get(text)

    def offer(self, text: str, audio: bytes) -> None:
        if audio and len(self._audio) < _MAX_PHRASES and _fixed(self._language).fullmatch(text):
            self._audio[text] = audio


@cache
def _fixed(language: str) -> re.Pattern[str]:
    openings = catalogue.data(language, "speech").get("openings", {}).get("common", [])
    pieces = {opening + mark for opening in openings for mark in ",.!"}
    for path in (catalogue.FOLDER / catalogue.base(language)).glob("*.toml"):
        for sentence in catalogue.data(language, path.stem).get("sentences", {}).values():
            if isinstance(sentence, str):
                pieces |= _pieces(sentence, language)
    forms = (
        re.escape(piece).replace(r"\{length\}", _LENGTH)
        for piece in pieces
        if "{" not in piece.replace("{length}", "")
    )
    return re.compile("|".join(forms))


def _pieces(text: str, language: str) -> set[str]:
    """Each way in which the voice may be given it: by clause, or by sentence."""
    found = {text.strip()}
    for first in (True, False):
        if 0 < (cut := next_cut(f"{text} ", first=first, language=language)) < len(text):
            found |= {text[:cut].strip(), *_pieces(text[cut:].strip(), language)}
    return found
