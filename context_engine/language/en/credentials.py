"""Spotting passwords, keys and card numbers, whether typed or spoken."""

import re
from collections.abc import Iterator

from context_engine.language.en.vocabulary import STOP_WORDS, listed
from transcripts.text import normalized

_CARD = r"(?:(?:debit|credit|bank|cash|atm|visa) ?card|mastercard|amex|online banking)"
_CARD_CODE = (
    rf"(?:code|digits|secret number) (?:for|to|of|on) (?:[\w'’]+ ){{1,3}}?(?:{_CARD}|visa)"
    rf"|code (?:for|to|of|on) (?:my|our) card|(?:{_CARD}|(?<=my )card|atm)(?:['’]s)? code"
)
_NAME = (
    rf"{_CARD_CODE}|"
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
# German, Spanish and French. A secret is one whatever the language of the call.
_FOREIGN_NAME = (
    r"(?:passwort|kennwort|geheim(?:zahl|nummer|code)|(?:zugangs|sicherheits|karten)code|prüfziffer"
    r"|\b(?:pin|nip|cv[vc]|password|contraseña|(?:mi|nuestra) clave|clave (?:del?|secreta)"
    r"|(?:número|código) (?:secreto|de seguridad)|mot de passe|code (?:secret|confidentiel)"
    r"|(?:code|código) (?:de|für|von|der|meiner) (?:\w+ )?(?:[\w-]{0,12}karte|tarjeta|carte)))"
    r"(?:-\w+)?\b"
)
_FOREIGN_IS = r"(?:ist|lautet|heißt|es|(?:c['’])?est)"
_FOREIGN = [
    re.compile(rf"{_FOREIGN_NAME}(?:,? [\w'’-]{{1,40}}){{0,6}}?{rest}", re.IGNORECASE)
    for rest in (
        rf"(?:,? {_FOREIGN_IS}\b(?: (?:jetzt|ahora|maintenant|le|el|die)\b)? ?:?) [„«\"' ]*(\S+)",
        r" (\S{1,200}) (?:ist|lautet|heißt)\W*$",
    )
]
_FOREIGN_BARE = re.compile(rf"{_FOREIGN_NAME} ?[:,]? (?=\S{{3}})[^\s\d]{{0,200}}\d", re.IGNORECASE)
_FOREIGN_NOT_A_VALUE = frozenset(
    listed("""
    im in auf am an bei unter zu sehr nicht noch schon ein eine der das mein meine sicher unsicher
    falsch neu alt lang kurz geheim weg abgelaufen gesperrt gespeichert geändert wichtig schwach
    muy demasiado un una la lo de mi que segura seguro débil larga corta nueva incorrecta secreta
    dans sur sous trop très pas une mon ma à au écrit noté expiré faible long court faux bloqué
    """)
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
        or _gives_foreign_value(text)
        or any(_has_digit(found[1]) for found in _named_after(text))
        or any(_is_card(digits) for found in _NUMBER.findall(text) for digits in _runs(found))
    )


def _gives_foreign_value(text: str) -> bool:
    values = (found[1].strip(".,;!?") for one in _FOREIGN for found in one.finditer(text))
    return bool(_FOREIGN_BARE.search(text)) or any(
        value and value.lower() not in _FOREIGN_NOT_A_VALUE for value in values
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
    if found["name"].lower().startswith(("pin", "cv")) or re.match(_CARD_CODE, found["name"], re.I):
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
