"""Turns a model's streamed Markdown into text that a voice can read."""

import re

_REASONING = {f"<{name}>": f"</{name}>" for name in ("think", "thinking", "reasoning")}
_STYLES = [
    f"<{end}{name}>" for name in ("b", "i", "u", "em", "strong", "code") for end in ("", "/")
]
_BREAKS = ("<br>", "<br/>", "<br />", "<p>", "</p>")
_TAGS = (*_REASONING, *_REASONING.values(), *_STYLES, *_BREAKS)

# A heading, quote or bullet mark, or a whole line that is a rule or a code fence.
_LINE_MARK = re.compile(r"(#{1,6}|[>+*•-])[ \t]|[-*_=|:][-*_=|: ]{2,200}\n|```[\w+#-]{0,20}\n")
_LINE_MARK_SO_FAR = re.compile(r"#{1,6}|[>+•]|[-*_=|:][-*_=|: ]{0,200}|`{1,2}|```[\w+#-]{0,20}")
_EMPHASIS = re.compile(r"([*_~])\1{0,7}")
_EMOJI = re.compile(
    "[\U0001f000-\U0001faff\U000e0020-\U000e007f\u2600-\u27bf\u2b00-\u2bff"
    "\u231a\u231b\u23e9-\u23fa\u25b6\u20e3\ufe0f]"
)
_UNPRINTABLE = re.compile("[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\ud800-\udfff\ufeff]")
_JOINER = "\u200d"


class SpeakableText:
    """A filter for one reply. However the reply is cut into chunks, the same text comes out.

    It holds back only what may yet turn out to be a marker.
    """

    def __init__(self) -> None:
        self._held = ""
        self._before = "\n"  # the last character read
        self._last = "\n"  # the last character written
        self._out: list[str] = []
        self._line_start = True
        self._space_due = False
        self._dropped = False
        self._hidden_until = ""
        self._link_texts = 0
        self._link_target_depth = 0

    def feed(self, chunk: str, *, last: bool = False) -> str:
        """Take the next chunk, and return what is now safe to speak."""
        # A final line break decides every marker that is still open.
        text = self._held + chunk + ("\n" if last else "")
        at = 0
        while at < len(text) - last and (length := self._read(text[at : at + 256])):
            at += length
            self._before = text[at - 1]
        self._held = text[at:]
        out, self._out = "".join(self._out), []
        return out

    def _read(self, rest: str) -> int:
        """Deal with the start of `rest`, and return how much that was: 0 to wait for more."""
        first = rest[0]
        if self._hidden_until:
            if rest.lower().startswith(self._hidden_until):
                length, self._hidden_until = len(self._hidden_until), ""
                return length
            return 0 if self._hidden_until.startswith(rest.lower()) else 1
        if self._link_target_depth and first != "\n":
            self._link_target_depth += (first == "(") - (first == ")")
            return 1
        if first.isspace():
            self._space(first)
            return 1
        if self._line_start:
            if mark := _LINE_MARK.match(rest):
                return mark.end()
            if _LINE_MARK_SO_FAR.fullmatch(rest):
                return 0
        if first == "<":
            return self._tag(rest.lower())
        if run := _EMPHASIS.match(rest):
            return self._emphasis(run[0], rest[run.end() : run.end() + 1])
        if first in "![]":
            return self._link(rest)
        joins_emoji = first == _JOINER and _EMOJI.match(self._before)
        if first in "`|" or joins_emoji or _EMOJI.match(first) or _UNPRINTABLE.match(first):
            self._dropped = True
            self._space_due |= first == "|"
        else:
            self._write(first)
        return 1

    def _tag(self, rest: str) -> int:
        for tag in _TAGS:
            if rest.startswith(tag):
                self._hidden_until = _REASONING.get(tag, "")
                if tag in _BREAKS:
                    self._space("\n")
                return len(tag)
        if any(tag.startswith(rest) for tag in _TAGS):
            return 0
        self._write("<")
        return 1

    def _emphasis(self, run: str, after: str) -> int:
        if not after:
            return 0
        alone = self._before.isspace() and after.isspace() and not self._line_start
        between_numbers = self._before.isdigit() and after.isdigit()
        inside_word = self._before.isalnum() and after.isalnum() and run != "**"
        if alone or between_numbers or inside_word or run == "~":
            self._write(run)
        return len(run)

    def _link(self, rest: str) -> int:
        if rest[0] == "[" and not self._before.isalnum():
            self._link_texts += 1
        elif rest[0] == "]" and self._link_texts:
            if len(rest) == 1:
                return 0
            self._link_texts -= 1
            if rest[1] == "(":
                self._link_target_depth = 1
                return 2
        elif self._before.isspace() and "![".startswith(rest[:2]):
            return int(len(rest) > 1)
        else:
            self._write(rest[0])
        return 1

    def _space(self, character: str) -> None:
        if character == "\n":
            self._line_start, self._link_target_depth, self._link_texts = True, 0, 0
        # The voice learns from what follows a full stop that the sentence is over.
        if (character == "\n" and self._last != "\n") or self._last in ".,:;":
            self._last = "\n" if character == "\n" else " "
            self._out.append(self._last)
        else:
            self._space_due = True

    def _write(self, text: str) -> None:
        closes_up = self._dropped and text in ".,:;!?"
        if self._space_due and not self._last.isspace() and not closes_up:
            self._out.append(" ")
        self._out.append(text)
        self._last = text[-1]
        self._line_start = self._space_due = self._dropped = False


class WrittenText(SpeakableText):
    """For a reply that is read: it loses only the model's reasoning, and control characters."""

    _in_code = False

    def _read(self, rest: str) -> int:
        first = rest[0]
        if self._hidden_until:
            return super()._read(rest)
        if first == "<" and not self._in_code:
            for tag in (*_REASONING, *_REASONING.values()):
                if tag.startswith(rest[: len(tag)].lower()):
                    return self._tag(rest.lower())
        self._in_code ^= first == "`"
        if not _UNPRINTABLE.match(first):
            self._out.append(first)
        return 1
