"""Spotting passwords, keys and card numbers, whether typed or spoken."""

import re
from collections.abc import Iterator

from context_engine.language.en.vocabulary import STOP_WORDS, listed
from transcripts.text import normalized

_NAME = (
    r"pass ?(?:word|phrase|code)|passwd|pwd|pin(?: (?:code|number))?|cv[vc]2?|security code"
    r"|(?:api|access|secret|private|licen[cs]e)[ _-]?(?:key|token)|(?:auth|bearer)[ _-]?token"
    r"|(?:client[ _-])secret|(?:recovery|seed) (?:phrase|code|key)|social security number"
)
_LABELLED = re.compile(
    rf"(?<![a-z])(?P<name>{_NAME})s?(?![a-z])"
    r"(?:(?P<link>(?: (?:for|to|of|on|at)(?: [\w.'’-]+){1,4}?)?"
    r"(?:[\"'*]* ?[:=]|['’]s|,? (?:is|are|was|to|as)\b(?: now)?:?)),?)?[ \n\"'“‘*]*(?P<value>\S+)"
    r"(?=(?P<after>.{0,40}))",
    re.IGNORECASE,
)
_NAMED_AFTER = re.compile(rf"(\S+) (?:is|as) (?:my|the|our)(?: \w+){{0,2}} (?:{_NAME})\b", re.I)
# Words that say something about a password without giving it.
_NOT_A_VALUE = frozenset(
    listed("""
    a an the my our your in on at under with too not no very so also still kept stored saved written
    weak strong long short wrong expired expiring due going being changed reset required needed
    different same something be it this that what which here there
    soon well quickly usual important private secret safe secure easy hard simple complicated old
    new forgotten lost locked broken incorrect invalid fine okay ok annoying useless compromised
    leaked unchanged blank missing sensitive optional today tomorrow tonight later getting working
    """)
)
# With one of these next, a plain word begins a description: "is printed on", "is stuck to".
_GOES_ON = re.compile(
    r" (?:on|in|at|to|by|up|under|inside|behind|beside|near|with|from|as|of|into|every|than|enough"
    r"|somewhere|the|a|my|our|your|me|it|again|next|characters|letters|digits)\b",
    re.IGNORECASE,
)
_DESCRIBES = re.compile(
    r"[a-z]+(?:ed|ing|ly|ble)|hidden|given|taken|(?:long|short|strong|weak|old)er"
    r"|stuck|set|put|sent|left|good|out|made"
)
# "I need the password to get in."
_VERBS = frozenset(
    listed("get log sign open unlock access connect use join see make work keep pay")
)
_KEYS = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY|\b(?:sk|pk|rk)[-_](?=[\w-]{0,200}\d)[\w-]{16}"
    r"|\b(?:gh[pousr]_|github_pat_|glpat-|hf_|xox[abprs]-|AIza)[\w-]{16}|\b(?:AKIA|ASIA)[A-Z0-9]{16}"
    r"|\beyJ[\w-]{8,2000}\.eyJ|://[^\s/:@]{1,200}:[^\s/@]{1,200}@"
)
_DIGITS = listed("zero one two three four five six seven eight nine")
_SPOKEN_DIGIT = re.compile(rf"\b({'|'.join(_DIGITS)}|oh)\b", re.IGNORECASE)
_NUMBER = re.compile(r"(?<![\w+])\d+(?:(?:, ?|[ .-] ?)\d+)*")


def holds_secret(text: str) -> bool:
    text = _SPOKEN_DIGIT.sub(_digit, normalized("NFKC", text))
    return bool(
        _KEYS.search(text)
        or any(map(_gives_value, _LABELLED.finditer(text)))
        or any(_has_digit(found[1]) for found in _named_after(text))
        or any(_is_card(digits) for found in _NUMBER.findall(text) for digits in _runs(found))
    )


def _named_after(text: str) -> Iterator[re.Match[str]]:
    return _NAMED_AFTER.finditer(re.sub(r"\S{200,}", "0", text))


def _digit(word: re.Match[str]) -> str:
    return str(_DIGITS.index(name)) if (name := word[1].lower()) in _DIGITS else "0"


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def _gives_value(found: re.Match[str]) -> bool:
    value = found["value"].strip(".,;!?").lower()
    if not found["link"]:
        return _has_digit(value) and len(value) >= 3
    if found["name"].lower().startswith(("pin", "cv")):
        return _has_digit(value)
    if not value or value in _NOT_A_VALUE or value in STOP_WORDS:
        return False
    if not value.isalpha():
        return True
    if found["link"].strip(", ").endswith(("to", "as")) and value in _VERBS:
        return False
    return not (_DESCRIBES.fullmatch(value) and _GOES_ON.match(found["after"]))


def _runs(number: str) -> Iterator[str]:
    """The number's first groups, in every length that a card's could be: a date may follow."""
    digits = ""
    for group in re.findall(r"\d+", number)[:19]:
        if 13 <= len(digits := digits + group) <= 19:
            yield digits


def _is_card(digits: str) -> bool:
    doubled = (sum(divmod(int(d) * (1 + n % 2), 10)) for n, d in enumerate(reversed(digits)))
    return digits[0] in "23456" and sum(doubled) % 10 == 0
