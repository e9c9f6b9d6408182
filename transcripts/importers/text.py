"""Bytes into text, a block at a time."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from itertools import chain

from transcripts.importers.conversation import UnknownFormatError, UnreadableError
from transcripts.text import encoding_of

BLOCK_BYTES = 2**18
#: What stands in the text for a byte that is not UTF-8, in a file that otherwise is.
BAD_BYTE = re.compile("[\udc80-\udcff]")
_REMEDY = "save the file as UTF-8, or name its encoding with --encoding"
BAD_BYTE_REASON = f"holds bytes that are not UTF-8; {_REMEDY}"

_KINDS = {
    rb"%PDF": "a PDF",
    rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF....WEBP": "an image",
    rb"RIFF|OggS|fLaC|ID3|....ftyp|\x1aE\xdf\xa3": "audio or video, which needs transcribing first",
    rb"\x1f\x8b|BZh\d|\xfd7zXZ|7z\xbc\xaf|Rar!|.{257}ustar": "an archive, but no zip; unpack it",
    rb"SQLite format": "an SQLite database",
}


class BinaryError(UnknownFormatError):
    """The file is not text."""


def decode(
    read: Callable[[int], bytes], encoding: str | None, note: Callable[[str], None]
) -> Iterator[str]:
    """The file's text, with every line ending as LF. `note` is told if the text may be garbled."""
    head = read(BLOCK_BYTES)
    if kind := next((kind for start, kind in _KINDS.items() if re.match(start, head, re.S)), None):
        raise BinaryError(f"is {kind}")
    if not (name := encoding_of(_whole_characters(head), encoding)):
        raise (BinaryError if b"\0" in head else UnreadableError)(
            f"is not readable text; {_REMEDY}"
        )
    errors = "surrogateescape" if codecs.lookup(name).name == "utf-8" else "strict"
    errors = "replace" if encoding else errors
    decoder, start = codecs.getincrementaldecoder(name)(errors), True
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    for block in chain([head], iter(lambda: read(BLOCK_BYTES), b""), [b""]):
        try:
            text = newlines.decode(decoder.decode(block, not block), not block)
        except UnicodeError:
            raise UnreadableError(f"is not valid {name}; {_REMEDY}") from None
        if start and len(re.findall(r"[\0-\x08]", text[:64])) > 1:
            raise BinaryError(f"is not readable text; {_REMEDY}")
        if start and name == "cp1252" and not encoding:
            note(f"is not valid UTF-8, and was read as Windows-1252; if that is wrong, {_REMEDY}")
        if encoding and "\ufffd" in text:
            note(f"has bytes that are no text in {name}; each place is marked with \ufffd")
        # A byte order mark may be doubled, and DOS ends a file with Ctrl-Z.
        if text := (text.lstrip("\ufeff") if start else text).rstrip("\x1a"):
            start = False
            yield text


def _whole_characters(head: bytes) -> bytes:
    """A first block, without the character that its end may cut in two."""
    if len(head) < BLOCK_BYTES and head[-1:].isascii():
        return head
    ends = range(len(head) // 4 * 4, 0, -4)
    return head[: next((end for end in ends if head[end - 2 : end].isascii()), None)]
