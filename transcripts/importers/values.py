"""JSON of any length, a value at a time: the items of an array, or values one after another.

A streaming parser would stop at the first lone surrogate, which real exports hold, and could not
go on after a torn line. So the standard decoder is run over a window of the text.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from transcripts.importers.conversation import MAX_CHARS, Skipped, UnreadableError
from transcripts.importers.text import BAD_BYTE, BAD_BYTE_REASON

_DECODER = json.JSONDecoder()
_SPACE = re.compile(r"[\s\ufeff]*")
_NEXT_RECORD = re.compile(r"\n[{\[]")
#: The longest token that can look wrong only because the window ends inside it.
_TOKEN_CHARS = 16


@dataclass(frozen=True, slots=True)
class Value:
    data: Any
    where: str
    chars: int
    #: Which of the file's top-level arrays holds it, or 0 for none.
    array: int = 0


class _NotJsonError(UnreadableError):
    pass


class _Window:
    def __init__(self, blocks: Iterator[str]) -> None:
        self._blocks, self._text, self._at = blocks, "", 0
        self.line = 1

    def _grow(self) -> bool:
        """At least double what is unread, so that a long value is decoded only a few times."""
        parts, added = [self._text[self._at :]], 0
        for block in self._blocks:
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
        while True:
            try:
                data, end = _DECODER.raw_decode(self._text, self._at)
                cut = isinstance(data, int | float) and len(self._text) - end < _TOKEN_CHARS
                if not cut or not self._grow():
                    break
            except json.JSONDecodeError as error:
                line = self.line + self._text.count("\n", self._at, error.pos)
                cause = error.msg.lower().removesuffix(" at")
                cut = cause.startswith("unterminated") or len(self._text) - error.pos < _TOKEN_CHARS
                if cut and len(self._text) - self._at > MAX_CHARS:
                    raise UnreadableError(f"{where} is over {MAX_CHARS >> 20} MB") from None
                if cut and self._grow():
                    continue
                if cause.startswith("unterminated") or not self._text[error.pos :].strip():
                    cause = "the file is cut short"
                raise _NotJsonError(f"not valid JSON (line {line}: {cause})") from None
            except (RecursionError, ValueError):
                raise _NotJsonError(f"{where} is nested too deeply, or has a huge number") from None
        garbled, chars = BAD_BYTE.search(self._text, self._at, end), end - self._at
        self.skip(chars)
        return Skipped(where, BAD_BYTE_REASON) if garbled else Value(data, where, chars, array)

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
    window, arrays, good = _Window(blocks), 0, False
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
            raise UnreadableError(f"not valid JSON (line {window.line}: {cause})")
    window.skip(1)
