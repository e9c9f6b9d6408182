"""Finding literal words in records, also by a salted hash once the words themselves are gone."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, Self

from pydantic import BaseModel, Field

from transcripts.text import normalized

_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u064b-\u065f]")
_PLAIN_LETTERS = str.maketrans(
    {"ł": "l", "ø": "o", "đ": "d", "ð": "d", "ı": "i", "ħ": "h", "æ": "ae", "œ": "oe", "þ": "th"}
)
_PLAIN_MARKS = str.maketrans("‘’“”‐–", "''\"\"--", "\u00ad\u200b\u200c\u200d\ufeff")
_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\[nrt\"/]")
_ESCAPED = {"n": " ", "r": " ", "t": " ", '"': '"', "/": "/"}
# Keys whose values are the format's own vocabulary, ids or times, and never anyone's words.
_FORMAL = frozenset({"type", "id", "at", "rev", "role", "origin", "through", "reply"})
_FORMAL_IN_TRACES = _FORMAL | {"backend", "model", "recall", "uses", "name", "decision"}
# From Thai onwards, most scripts put no space between words.
_FIRST_UNSPACED = "\u0e00"
_STRIDE, REMEMBERED_CHARS = 1000, 500_000


def fold(text: str) -> str:
    """The text without letter case, accents or typographic variants."""
    if text.isascii():
        return text.lower()
    bare = _ACCENTS.sub("", normalized("NFKD", text).casefold())
    return normalized("NFC", bare).translate(_PLAIN_LETTERS)


def plain(text: str) -> str:
    """The form in which texts are compared: folded, with straight quotes and single spaces."""
    return " ".join(
        (text.lower() if text.isascii() else fold(text).translate(_PLAIN_MARKS)).split()
    )


def contains(text: str, needle: str, *, whole: bool = False) -> bool:
    """Whether a plain text holds a plain needle; with `whole`, not as part of a longer word."""
    start = text.find(needle)
    while whole and start >= 0 and not _stands_alone(text, start, start + len(needle)):
        start = text.find(needle, start + 1)
    return start >= 0


def salted(salt: str, data: str | bytes) -> str:
    data = data.encode(errors="surrogatepass") if isinstance(data, str) else data
    return hashlib.blake2b(data, key=salt.encode(), digest_size=12).hexdigest()


class Phrase(BaseModel, frozen=True):
    """What is kept of forgotten words: enough to know them again, and not the words."""

    length: int = Field(ge=1)
    hash: str
    whole: bool = False

    @classmethod
    def of(cls, needle: str, salt: str, *, whole: bool = False) -> Self:
        return cls(length=len(needle), hash=salted(salt, needle), whole=whole)

    def is_in(self, text: str, salt: str) -> bool:
        """Whether a plain text holds the phrase."""
        size, misses = self.length, _misses(self, salt)
        for at in range(0, len(text) - size + 1, _STRIDE):
            starts = range(at, min(at + _STRIDE, len(text) - size + 1))
            for window in {text[start : start + size] for start in starts} - misses:
                if salted(salt, window) == self.hash:
                    return contains(text, window, whole=self.whole)
                misses.add(window)
            if len(misses) * size > REMEMBERED_CHARS:
                misses.clear()
        return False


@lru_cache(8)
def _misses(_phrase: Phrase, _salt: str) -> set[str]:
    """What has been hashed in vain. The short phrases that erase the most meet the same again."""
    return set()


def wording(record: Mapping[str, Any]) -> str:
    """All that a record could quote, as one text. Tools often hold JSON inside their strings."""
    if record.get("type") == "trace":
        parts = list(_strings(dict(record), trace=True))
    else:
        parts = list(_strings([v for key, v in record.items() if key not in _FORMAL], trace=False))
    return "\0".join(parts + [_unescaped(part) for part in parts if "\\" in part])


def legible(raw: bytes) -> str:
    """What can be read in a line that is no record, whichever way its file was saved."""
    raw = raw.replace(b"\0", b"")
    try:
        text = raw.decode()
    except UnicodeDecodeError:
        text = f"{raw.decode(errors='replace')}\0{raw.decode('cp1252', errors='replace')}"
    return f"{text}\0{_unescaped(text)}" if "\\" in text else text


def _strings(value: object, *, trace: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            if not trace:
                yield from () if key == "type" else (key, *_strings(item, trace=False))
            elif key not in _FORMAL_IN_TRACES:
                yield from _strings(item, trace=True)
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, trace=trace)
    elif isinstance(value, str):
        yield value
    elif not trace and type(value) in (int, float):
        yield str(value)


def _unescaped(text: str) -> str:
    def decode(escape: re.Match[str]) -> str:
        if escape[0][1] != "u":
            return _ESCAPED[escape[0][1]]
        return bytes.fromhex(escape[0].replace("\\u", "")).decode("utf-16-be", errors="replace")

    return _ESCAPE.sub(decode, text)


def _stands_alone(text: str, start: int, end: int) -> bool:
    return not any(
        0 < edge < len(text)
        and (pair := text[edge - 1 : edge + 1]).isalnum()
        and max(pair) < _FIRST_UNSPACED
        for edge in (start, end)
    )
