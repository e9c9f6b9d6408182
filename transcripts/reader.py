"""Reading a journal: bytes into lines, and lines into records. Nothing here opens a file."""

import codecs
import io
import json
import math
import re
import zlib
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, BinaryIO

from pydantic import TypeAdapter, ValidationError

from transcripts.records import (
    VERSION,
    End,
    Forgotten,
    Message,
    Record,
    Session,
    Summary,
    Tool,
    Trace,
)
from transcripts.text import storable

MAX_LINE_BYTES = 8 * 2**20
MAX_DEPTH = 64
OVERSIZE_PREFIX_BYTES = 200
YEARS = range(1000, 9000)

_TYPES: dict[str, type[Record]] = {
    "session": Session,
    "message": Message,
    "tool": Tool,
    "summary": Summary,
    "trace": Trace,
    "end": End,
    "forgotten": Forgotten,
}
_INTEGER = TypeAdapter(int)
_WIDE_START = re.compile(rb"\xff\xfe|\xfe\xff|\0+[{\xfe]|\{\0")
_RISKY_ESCAPE = re.compile(r"\\u(0000|[dD][89a-fA-F])")
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"


class BadLineError(ValueError):
    """The line is no record. The message gives the reason, and quotes nothing from the line."""


class BadHeaderError(BadLineError):
    """The line starts a session that cannot be read, so the lines after it belong to none."""


@dataclass(frozen=True, slots=True)
class Line:
    """One line with its ending. The default is the place before the first line."""

    number: int = 0
    #: The offset just past this line, and the CRC-32 of all the bytes before that.
    end: int = 0
    checksum: int = 0
    #: Only a prefix, if the line is oversize.
    raw: bytes = b""
    oversize: bool = False
    #: False for a last line that has no ending yet.
    complete: bool = True


def lines(file: BinaryIO, after: Line | None = None) -> Generator[Line, None, None]:
    """The lines that follow `after`, in bounded memory. LF, CRLF and CR each end a line."""
    after = after or Line()
    number, end, checksum = after.number, after.end, after.checksum
    file.seek(end)
    # Latin-1 maps bytes to characters one to one, which lends text's line splitting to bytes.
    text = io.TextIOWrapper(file, "latin-1", newline="")
    try:
        while piece := text.readline(MAX_LINE_BYTES + 2).encode("latin-1"):
            raw = piece
            oversize = len(raw.rstrip(b"\r\n")) > MAX_LINE_BYTES
            while True:
                end, checksum = end + len(piece), zlib.crc32(piece, checksum)
                complete = piece.endswith((b"\n", b"\r"))
                if complete or not oversize or not piece:
                    break
                piece = text.readline(MAX_LINE_BYTES).encode("latin-1")
            number += 1
            raw = raw[:OVERSIZE_PREFIX_BYTES] if oversize else raw
            yield Line(number, end, checksum, raw, oversize, complete)
            if not complete:  # what a writer adds meanwhile is the rest of this line
                return
    finally:
        text.detach()


def parse(line: Line) -> Record | None:
    """The line's record, or None for a blank line or an unknown type. Raises `BadLineError`."""
    if line.number == 1 and _WIDE_START.match(line.raw):
        raise BadHeaderError("the file is UTF-16 or UTF-32; save it as UTF-8")
    if line.oversize:
        raise BadLineError(f"longer than {MAX_LINE_BYTES:,} bytes")
    data = fields(line.raw)
    if data is None:
        return None
    if not isinstance(kind := data.get("type"), str):
        raise BadLineError('has no "type"')
    # A message typed as "Message" must not be passed over as something unknown.
    kind = data["type"] = kind.strip().lower()
    if kind not in _TYPES:
        return None
    refusal = BadHeaderError if kind == "session" else BadLineError
    if kind == "session" and (version := _version(data)) > VERSION:
        raise refusal(f"format {version} is newer than format {VERSION}; upgrade Annie to read it")
    try:
        record = _TYPES[kind].model_validate(data)
    except ValidationError as error:
        problem = error.errors()[0]
        raise refusal(f'"{problem["loc"][0]}" of this {kind}: {problem["msg"].lower()}') from None
    when = record.started_at if isinstance(record, Session) else getattr(record, "at", None)
    if when and when.year not in YEARS:
        raise refusal(f"dated outside the years {YEARS[0]} to {YEARS[-1]}")
    return record


def _version(header: dict[str, Any]) -> int:
    """A header's version, read first because a newer one may differ in all else. "2" is 2."""
    try:
        return _INTEGER.validate_python(header.get("v"))
    except ValidationError:
        return VERSION


def _finite(number: str) -> float | None:
    return value if math.isfinite(value := float(number)) else None


_JSON = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)


def fields(raw: bytes) -> dict[str, Any] | None:
    """A line's JSON object, with storable text, or None if it is blank. Raises `BadLineError`."""
    try:
        # Joined files have a byte order mark on later lines too, and DOS ends a file with Ctrl-Z.
        text = raw.removeprefix(codecs.BOM_UTF8).decode().strip().rstrip("\x1a")
        if not text:
            return None
        data = _JSON.decode(text)
    except UnicodeDecodeError as error:
        raise BadLineError(f"not UTF-8 (byte {error.start + 1}); save the file as UTF-8") from None
    except json.JSONDecodeError as error:
        cause = error.msg.lower().removesuffix(" at")
        raise BadLineError(f"not JSON ({cause} at column {error.pos + 1})") from None
    except ValueError:
        raise BadLineError("holds a number with thousands of digits") from None
    except RecursionError:
        raise BadLineError(_TOO_DEEP) from None
    if not isinstance(data, dict):
        raise BadLineError("not a JSON object")
    if _RISKY_ESCAPE.search(text) or text.count("[") + text.count("{") > MAX_DEPTH:
        return dict(_storable(data, 1))
    return data


def _storable(value: Any, depth: int) -> Any:
    if isinstance(value, str):
        return storable(value)
    if not isinstance(value, list | dict):
        return value
    if depth > MAX_DEPTH:
        raise BadLineError(_TOO_DEEP)
    if isinstance(value, list):
        return [_storable(item, depth + 1) for item in value]
    return {_storable(key, depth): _storable(item, depth + 1) for key, item in value.items()}
