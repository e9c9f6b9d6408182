"""Reading and saying amounts, such as "two and a half", "1,200" or "three quarters of a"."""

import re
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction

from context_engine.language.catalogue import say
from context_engine.language.templates import vocabulary
from context_engine.language.wording import Slot, key_of

MAX_DIGITS = 24
_LONGEST_PHRASE = 6


def terms(slot: Slot) -> list[str]:
    """The slot's words as a template sees them, with numbers in digits and a hyphen as minus."""
    text = re.sub(r"(?<=\d)-(?=\d)", " - ", slot.plain)
    for sign, fraction in {"½": " 1/2", "¼": " 1/4", "¾": " 3/4"}.items():
        text = text.replace(sign, fraction)
    return key_of(text, slot.language).split()


def scan(words: Sequence[str], known: Mapping[str, str]) -> Iterator[tuple[str | None, str]]:
    """Each known phrase, the longest first, with its value; and each other word, with None."""
    at = 0
    while at < len(words):
        spans = (" ".join(words[at : at + size]) for size in range(_LONGEST_PHRASE, 0, -1))
        phrase = next((span for span in spans if span in known), words[at])
        yield known.get(phrase), phrase
        at += len(phrase.split())


def read_amount(slot: Slot) -> Fraction | None:
    return amount(terms(slot), slot.language)


def amount(words: Sequence[str], language: str) -> Fraction | None:
    """The amount that all of these terms make."""
    text = re.sub(r"\b(\d{1,3}) / ([1-9]\d{0,2})\b", r"\1/\2", " ".join(words))
    whole: Fraction | None = None
    part: Fraction | None = None
    numeral = False
    for value, word in scan(text.split(), vocabulary(language, "common", "factor")):
        if (value == "+" or (numeral and "/" in word)) and whole is None and part is not None:
            whole, part, numeral = part, None, False
        if value == "+" and whole is not None and part is None:
            continue
        if value is None:
            # "1.5 million" comes as two numerals.
            read = _numeral(word, language)
            if read is None or (numeral and not re.fullmatch("100+", word)):
                return None
            factor, numeral = read, True
        elif value == "+":
            return None
        else:
            factor = Fraction(value)
        # "One and a half million" is not one and half a million.
        if whole is not None and part is not None and 0 < part < 1 < factor:
            part += whole
            whole = None
        part = factor if part is None else part * factor
    if whole is None or part is None:
        return part
    return whole + (part if whole >= 0 else -part) if 0 < part < 1 else None


def say_amount(value: Fraction | float, language: str, places: int = 4) -> str:
    """Rounded to these places, or more for a small amount, and marked "about" if that shows."""
    exact = Fraction(value)
    while exact and abs(exact) * 10**places < 10 and places < 12:
        places += 1
    rounded = round(exact, places)
    text = f"{Decimal(rounded.numerator) / rounded.denominator:{',' * (abs(exact) >= 10_000)}f}"
    marks = {",": say(language, "common.thousands"), ".": say(language, "common.decimal_point")}
    text = text.translate(str.maketrans(marks))
    close = abs(rounded - exact) <= min(abs(exact) / 10**12, Fraction(1, 10**7))
    return text if close else say(language, "common.about", number=text)


def _numeral(word: str, language: str) -> Fraction | None:
    point = say(language, "common.decimal_point")
    grouping = "," if point == "." else "."
    if re.fullmatch(rf"-?[1-9]\d{{0,2}}(?:\{grouping}\d{{3}})+(?:\{point}\d+)?", word):
        word = word.replace(grouping, "")
    word = word.replace(point, ".")
    plain = len(word) <= MAX_DIGITS and re.fullmatch(r"-?[0-9]*\.?[0-9]+|[0-9]+/[1-9][0-9]*", word)
    return Fraction(word) if plain else None
