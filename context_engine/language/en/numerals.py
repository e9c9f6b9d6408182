"""The small numbers of dates and times, in digits or in words."""

from collections.abc import Iterable

from context_engine.language.en.vocabulary import listed

_TENS = listed("twenty thirty forty fifty sixty seventy eighty ninety")
_CARDINALS = listed("""
    one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen
""")
_ORDINALS = listed("""
    first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth
    thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth
""")
_VALUES = {
    **{name: value for names in (_CARDINALS, _ORDINALS) for value, name in enumerate(names, 1)},
    **{name: 10 * value for value, name in enumerate(_TENS, 2)},
    "thirtieth": 30,
}


def any_of(names: Iterable[str]) -> str:
    """A pattern for any of the names, with a space or a hyphen between their words."""
    return "|".join(sorted(names, key=len, reverse=True)).replace(" ", "[ -]")


TENS = any_of(_TENS)
BELOW_100 = rf"(?:{TENS})(?:[ -](?:{any_of(_CARDINALS[:9])})\b)?|{any_of(_CARDINALS)}"
# A recogniser that writes numerals can leave "twenty 1st".
ORDINAL = (
    rf"(?:twenty|thirty)[ -](?:{any_of(_ORDINALS[:9])}|\d(?:st|nd|rd|th))"
    rf"|\d\d?(?:st|nd|rd|th)|thirtieth|{any_of(_ORDINALS)}"
)


def number(text: str) -> int:
    """The value of digits, or of what `BELOW_100` or `ORDINAL` matched."""
    parts = text.lower().replace("-", " ").split()
    return sum(_VALUES.get(part) or int(part.rstrip("stndrh")) for part in parts)
