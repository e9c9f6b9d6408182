"""JSON of any length, a value at a time: the items of an array, or values one after another.

A streaming parser would stop at the first lone surrogate, which real exports hold, and could not
go on after a torn line. So the standard decoder is run over a window of the text.
"""

import json
import re
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, chain
from typing import Any

from transcripts.importers.conversation import MAX_CHARS, Skipped, UnreadableError
from transcripts.importers.text import BAD_BYTE, BAD_BYTE_REASON, BLOCK_BYTES

_DECODER = json.JSONDecoder()
_SPACE = re.compile(r"[\s\ufeff]*")
_NEXT_RECORD = re.compile(r"\n[{\[]")
#: The longest token that can look wrong only because the window ends inside it.
_TOKEN_CHARS = 16
#: A longer value is measured before it is decoded, since decoding can take 25 times its length.
_SMALL_CHARS = 2**20
_MAX_BAD_LINES = 10_000
_ESCAPE = re.compile(r"\\.", re.DOTALL)
_NO_BRACKET = re.compile(r"[^\[\]{}]+")


@dataclass(frozen=True, slots=True)
class Value:
    data: Any
    where: str
    chars: int = 0
    #: What it counts towards a limit: its length, or more if it is made of many small parts.
    size: int = 0
    #: Which of the file's top-level arrays holds it, or 0 for none.
    array: int = 0


class _NotJsonError(UnreadableError):
    pass


def _weight(text: str) -> int:
    return 128 * (text.count("{") + text.count("[")) + 16 * (text.count(",") + text.count(":"))


def _measured(blocks: Iterator[str], where: str) -> str:
    """The text up to the end of the value that starts them. Raises if it is too large."""
    taken, weight, depth, quoted, carried = bytearray(), 0, 0, False, ""
    for block in blocks:
        taken += block.encode(errors="surrogatepass")
        bare = _ESCAPE.sub("", carried + block)
        carried = "\\" if bare.endswith("\\") else ""
        pieces = bare.split('"')
        outside = "".join(pieces[quoted::2])
        quoted ^= len(pieces) % 2 == 0
        steps = (1 if bracket in "[{" else -1 for bracket in _NO_BRACKET.sub("", outside))
        depths = list(accumulate(steps, initial=depth))
        depth, weight = depths[-1], weight + _weight(outside)
        if 0 in depths[1:] or not (depth or quoted):
            break
        if len(taken) > MAX_CHARS:
            raise UnreadableError(f"{where} is over {MAX_CHARS >> 20} MB")
        if weight > MAX_CHARS:
            raise UnreadableError(f"{where} has too many parts for one conversation; split it")
    return taken.decode(errors="surrogatepass")


class _Window:
    def __init__(self, blocks: Iterator[str]) -> None:
        self._text, self._at, self._returned = "", 0, deque[str]()
        self._file = blocks
        self.line = 1

    def _blocks(self) -> Iterator[str]:
        while block := self._returned.popleft() if self._returned else next(self._file, ""):
            yield block

    def _grow(self) -> bool:
        """At least double what is unread, so that a long value is decoded only a few times."""
        parts, added = [self._text[self._at :]], 0
        for block in self._blocks():
            parts.append(block)
            if (added := added + len(block)) >= len(parts[0]):
                break
        if added:
            self._text, self._at = "".join(parts), 0
        return added > 0

    def skip(self, chars: int) -> None:
        self.line += self._text.count("\n", self._at, self._at + chars)
        self._at += chars

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        while True:
            if space := _SPACE.match(self._text, self._at):
                self.skip(len(space[0]))
            if self._at < len(self._text) or not self._grow():
                return self._text[self._at : self._at + 1]

    def take(self, where: str, array: int = 0) -> Value | Skipped:
        last = False
        try:
            while not (value := self._decode(where, array, last=last)):
                if last := len(self._text) - self._at > _SMALL_CHARS:
                    rest = chain([self._text[self._at :]], self._blocks())
                    self._text, self._at = _measured(rest, where), 0
                else:
                    last = not self._grow()
        finally:
            if last:
                self._shrink()
        return value

    def _shrink(self) -> None:
        """Hand back what is unread, since each bad line costs the length of the window."""
        starts = range(self._at, len(self._text), BLOCK_BYTES)
        self._returned.extendleft(self._text[at : at + BLOCK_BYTES] for at in reversed(starts))
        self._text, self._at = "", 0

    def _decode(self, where: str, array: int, *, last: bool) -> Value | Skipped | None:
        """The next value, or None if it may go on past the window and this is not the last try."""
        try:
            data, end = _DECODER.raw_decode(self._text, self._at)
        except json.JSONDecodeError as error:
            cause = error.msg.lower().removesuffix(" at")
            unterminated = cause.startswith("unterminated")
            if not last and (unterminated or len(self._text) - error.pos < _TOKEN_CHARS):
                return None
            if unterminated or not self._text[error.pos :].strip():
                cause = "the file is cut short"
            line = self.line + self._text.count("\n", self._at, error.pos)
            raise _NotJsonError(f"is not valid JSON (line {line}: {cause})") from None
        except (RecursionError, ValueError):
            raise _NotJsonError(f"{where} is nested too deeply, or has a huge number") from None
        if not last and isinstance(data, int | float) and len(self._text) - end < _TOKEN_CHARS:
            return None
        text = self._text[self._at : end]
        self.skip(len(text))
        if BAD_BYTE.search(text):
            return Skipped(where, BAD_BYTE_REASON)
        return Value(data, where, len(text), max(sys.getsizeof(text), _weight(text)), array)

    def skip_to_next_record(self) -> bool:
        """Move to the next line that starts an object or array. False if there is none."""
        while not (found := _NEXT_RECORD.search(self._text, self._at)):
            self.skip(max(len(self._text) - self._at - 1, 0))
            if not self._grow():
                return False
        self.skip(found.start() + 1 - self._at)
        return True


def values(blocks: Iterator[str]) -> Iterator[Value | Skipped]:
    """A bad line among values is skipped. Damage inside an array ends the file with an error."""
    window, arrays, good, bad = _Window(blocks), 0, False, 0
    while start := window.peek():
        if start == "[":
            arrays += 1
            yield from _items(window, arrays)
            continue
        if start == ",":  # as after each line of a list that has lost its brackets
            window.skip(1)
            continue
        if start in "`#/":  # a comment, or the fence around JSON that was copied from a chat
            if window.skip_to_next_record():
                continue
            return
        where = f"line {window.line}"
        try:
            yield window.take(where)
            good = True
        except _NotJsonError as error:
            more = window.skip_to_next_record()
            if not more and not good:
                raise
            if (bad := bad + 1) > _MAX_BAD_LINES:
                raise UnreadableError(
                    f"has over {_MAX_BAD_LINES:,} bad lines, up to {where}"
                ) from None
            yield Skipped(where, str(error))
            if not more:
                return


def _items(window: _Window, array: int) -> Iterator[Value | Skipped]:
    window.skip(1)
    number = 0
    while window.peek() != "]":
        number += 1
        yield window.take(f"record {number}", array)
        if (after := window.peek()) == ",":
            window.skip(1)
        elif after != "]":
            cause = "expecting ',' or ']'" if after else "the file is cut short"
            raise UnreadableError(f"is not valid JSON (line {window.line}: {cause})")
    window.skip(1)
