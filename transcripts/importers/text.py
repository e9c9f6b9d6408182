"""Bytes into text, a block at a time. An encoding that would be a guess is refused by name."""

import codecs
import io
import re
from collections.abc import Callable, Iterator
from itertools import chain

from transcripts.importers.conversation import UnknownFormatError, UnreadableError

BLOCK_BYTES = 2**18
#: What stands in the text for a byte that is not UTF-8, in a file that otherwise is.
BAD_BYTE = re.compile("[\udc80-\udcff]")
BAD_BYTE_REASON = "holds bytes that are not UTF-8; save the file as UTF-8"

_STARTS = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "utf-32",
    rb"\xff\xfe|\xfe\xff": "utf-16",
    rb"\xef\xbb\xbf": "utf-8",
    rb"([\t-~]\0){2}": "utf-16-le",
    rb"(\0[\t-~]){2}": "utf-16-be",
}
_KINDS = {
    rb"%PDF": "a PDF",
    rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF....WEBP": "an image",
    rb"RIFF|OggS|fLaC|ID3|....ftyp|\x1aE\xdf\xa3": "audio or video, which needs transcribing first",
    rb"\x1f\x8b|BZh\d|\xfd7zXZ|7z\xbc\xaf|Rar!|.{257}ustar": "an archive, but no zip; unpack it",
    rb"SQLite format": "an SQLite database",
}
# What Cyrillic, Greek, Asian, Central European, Turkish or Mac text looks like as Windows-1252.
_NOT_WESTERN = re.compile(
    r"[^\0-\x7f\xa0]{4}|[À-ÿ]{3}|[\udc80-\udcff¤¦¨¬¯³¸¹ðýþÐÝÞŽžŠšŸƒ†‡ˆ‰˜]|[a-z][À-ÖØ-Þ‘Œ]"
    r"|\w[¿¡±¶¼¾‚„]\w|ì\w|ø\w*[íá]|[íá]\w*ø"
)
_REMEDY = "save it as UTF-8, or name its encoding with --encoding"
_UNCLEAR = f"is not UTF-8, UTF-16 or clearly Windows-1252; {_REMEDY}"


class BinaryError(UnknownFormatError):
    """The file is not text."""


def decode(
    read: Callable[[int], bytes], encoding: str | None, note: Callable[[str], None]
) -> Iterator[str]:
    """The file's text, with every line ending as LF."""
    head = read(BLOCK_BYTES)
    marked = next((name for start, name in _STARTS.items() if re.match(start, head)), None)
    if kind := next((kind for start, kind in _KINDS.items() if re.match(start, head, re.S)), None):
        raise BinaryError(f"is {kind}")
    if not (encoding := marked or encoding) and re.search(rb"[\0-\x08]", head[:64]):
        raise BinaryError("is not text")
    decoder, western, start = _decoder(encoding or "ascii"), False, True
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    for block in chain([head], iter(lambda: read(BLOCK_BYTES), b""), [b""]):
        # ASCII is the same in both, so the first block that holds anything else decides.
        if not encoding and not block.isascii():
            block += read(4)
            western = _is_western(block)
            decoder = _decoder(encoding := "cp1252" if western else "utf-8")
            if western:
                note("is not UTF-8, and was read as Windows-1252")
        try:
            text = newlines.decode(decoder.decode(block, not block), not block)
        except UnicodeError:
            raise UnreadableError(f"is not valid {encoding}; {_REMEDY}") from None
        if western and _NOT_WESTERN.search(text):
            raise UnreadableError(_UNCLEAR)
        # A byte order mark may be doubled, and DOS ends a file with Ctrl-Z.
        if text := (text.lstrip("\ufeff") if start else text).rstrip("\x1a"):
            start = False
            yield text


def _is_western(block: bytes) -> bool:
    """Whether the block is Windows-1252 rather than UTF-8. Raises if it is neither."""
    text = _decoder("utf-8").decode(block)
    bad = len(BAD_BYTE.findall(text))
    good = len(text) - len(text.encode("ascii", "ignore")) - bad
    # Asian encodings make some valid UTF-8 by chance, but more that is not.
    if bad > good and (good or _NOT_WESTERN.search(_decoder("cp1252").decode(block))):
        raise UnreadableError(_UNCLEAR)
    return bad > good


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    errors = "surrogateescape" if encoding in ("utf-8", "cp1252") else "strict"
    return codecs.getincrementaldecoder(encoding)(errors)
