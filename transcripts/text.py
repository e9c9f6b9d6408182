"""Bytes into text, and text that can be stored."""

import re
import unicodedata
from itertools import groupby
from typing import Literal

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_MAYBE_MARKS = re.compile(r"(?:[^\w\0-\x7f]|[\uff9e\uff9f]){64,}+")


def storable(text: str) -> str:
    """NUL and lone surrogates are legal JSON that nothing downstream holds: they become U+FFFD."""
    return _UNSTORABLE.sub("\ufffd", text)


def normalized(form: Literal["NFC", "NFKC", "NFKD"], text: str) -> str:
    """`unicodedata.normalize`, which alone takes quadratic time to order a long run of marks."""

    def ordered(run: re.Match[str]) -> str:
        parts = "".join(
            unicodedata.normalize("NFD" if form == "NFC" else "NFKD", c) for c in run[0]
        )
        groups = groupby(parts, key=lambda c: unicodedata.combining(c) > 0)
        return "".join(c for _, group in groups for c in sorted(group, key=unicodedata.combining))

    return unicodedata.normalize(form, text if text.isascii() else _MAYBE_MARKS.sub(ordered, text))


def encoding_of(data: bytes, named: str | None = None) -> str | None:
    """What a byte order mark says, else the named encoding, else UTF-8 or Windows-1252."""
    from charset_normalizer import from_bytes

    # Judged by how its text looks, a short or emoji-laden file is often taken for another
    # encoding. So nothing is sampled, and only whether the bytes decode counts.
    found = from_bytes(
        data,
        chunk_size=0,
        cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"],
        steps=1,
        preemptive_behaviour=False,
    ).best()
    return found.encoding if found and (found.bom or not named) else named


def decode(data: bytes) -> str:
    """A whole file's text, with every line ending as LF. Raises `ValueError` if it has none."""
    if not (encoding := encoding_of(data)) or "\0" in (text := data.decode(encoding)):
        raise ValueError("is in an unknown encoding. Save it as UTF-8")
    return re.sub("\r\n?", "\n", text).lstrip("\ufeff").rstrip("\x1a")
