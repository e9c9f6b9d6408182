"""Tool calls that a model writes as text: never spoken, and run if they can be read."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

Call = tuple[str, dict[str, Any]]

#: How chat templates mark a call, in lower case.
MARKS = (
    *("<tool_call", "<toolcall", "<tool_use", "<tools>", "<function", "<invoke"),
    *("<|tool", "<|python_tag", "<｜tool", "[tool_call", "[tool_request", "functools["),
    *("```tool", "```function"),
)
NAME_KEYS = ("name", "tool", "tool_name", "function", "function_name", "action")
ARGUMENT_KEYS = ("arguments", "parameters", "args", "params", "input", "tool_input", "action_input")
LOOK_CHARS = 200  # enough to tell whether a call begins
_UNREADABLE = (ValueError, SyntaxError, TypeError, RecursionError, MemoryError)
_START = re.compile(r"[{\[`<]|(?<![\w-])\w")
_WRAPPING = re.compile(r"(?:```\w*\s|`+)?\s*\[?\s*")
_PIECE = re.compile(r"""(?s)"(?:\\.|[^"\\])*(?:"|\\?\Z)|'(?:\\.|[^'\\])*(?:'|\\?\Z)|[][{}()]""")


class WrittenCalls:
    """Passes a reply's words on at once, holding back only what may be the start of a call.

    From a call on, nothing is spoken: what follows is mostly a result that the model made up.
    """

    def __init__(self, tools: Sequence[dict[str, Any]]) -> None:
        self._fields = {tool["name"]: set(tool["parameters"]["properties"]) for tool in tools}
        self._named = rf"(?<![\w-])({'|'.join(map(re.escape, self._fields)) or '(?!)'})"
        self._openings = [
            '{"',
            "{'",
            *(name + after for name in self._fields for after in ("(", "{", ":{")),
        ]
        self._text, self._passed = "", 0
        self.withheld = self.spoke = False
        self.calls: list[Call] = []

    def feed(self, text: str, *, last: bool = False) -> str:
        """The words that can be spoken now."""
        self._text += text
        at = begin = self._passed
        while not self.withheld:
            start = _START.search(self._text, at)
            at = start.start() if start else len(self._text)
            if not start or not (length := self._harmless(self._text[at:], last)):
                break
            at += length
        self._passed = at
        self.spoke |= bool((words := self._text[begin:at]).strip())
        return words

    def end(self) -> str:
        """The last words. After this, `calls` has the calls that can be run."""
        words = self.feed("", last=True)
        if self.withheld and self._fields:
            self.calls = list(self._calls_in(self._text[self._passed :]))
        return words

    def _harmless(self, rest: str, last: bool) -> int:
        """How much of this text is known to be no call. 0 holds it, for now or for good."""
        head, wait = rest[:LOOK_CHARS], int(last)
        if head.startswith("<think>"):  # a call that is only being considered
            return rest.find("</think>") + 1 or len(rest) * wait
        marked = head.lower()
        if marked.startswith(MARKS):
            self.withheld = True
            return 0
        inside = rest[len(_WRAPPING.findall(head)[0]) :]
        bare = re.sub(r"\s+(?!\()", "", inside[:LOOK_CHARS])  # a bracket after a space is prose
        if not bare.startswith(tuple(self._openings)):
            may = any(mark.startswith(marked) for mark in (*MARKS, "<think>"))
            may |= any(opening.startswith(bare) for opening in self._openings)
            return wait if may or re.fullmatch(r"`+\w*", head) else 1
        if end := _closing(inside):
            self.withheld = any(self._calls_in(inside[:end]))
        elif not last:
            return 0
        self.withheld |= self._garbled(inside[:end] if end else inside, whole=bool(end))
        return 0 if self.withheld else 1

    def _garbled(self, text: str, *, whole: bool) -> bool:
        """Whether this is a call that was cut off, or that no parser reads."""
        if whole and _value(text) is not None:
            return False
        keys = f"{'|'.join(NAME_KEYS)})['\"]\\s*:\\s*['\"]{self._named}|['\"](arguments|parameters"
        return bool(re.search(rf"['\"]({keys})['\"]|^{self._named}(\(\w+=|[\s:(]*\{{)", text))

    def _calls_in(self, text: str) -> Iterator[Call]:
        """Each call in a text, whatever surrounds it."""
        start = re.compile(
            rf"{self._named}(?:(\()(?!\{{)|(>\s*<parameter)|(?:\[ARGS\]|[\s:>(`]|json)*(?=\{{))|(?=\{{)"
        )
        at = 0
        while found := start.search(text, at):
            name, python, tagged = found.groups()
            if tagged:
                inner = text[found.end(1) :].partition("</function")[0]
                pairs = re.findall(r"(?s)<parameter=(\w+)>(.*?)</parameter>", inner)
                yield name, {key: value.strip() for key, value in pairs}
                at = found.end(1) + len(inner)
                continue
            begin = found.end(1) if python else found.end()
            if not (length := _closing(text[begin:])):
                return
            piece, at = text[begin : begin + length], begin + length
            if python:
                yield from _keywords(name, piece)
            elif calls := self._calls_of(value := _value(piece)):
                yield from calls
            elif name and isinstance(value, dict):
                yield name, value

    def _calls_of(self, value: Any) -> list[Call]:
        """The calls that a JSON value stands for."""
        if isinstance(value, list):
            return [call for one in value for call in self._calls_of(one)]
        if not isinstance(value, dict):
            return []
        for key in ("tool_calls", "tool_call", "function_call", "function"):
            if calls := self._calls_of(value.get(key)):
                return calls
        rest = {key: one for key, one in value.items() if key not in ("type", "id")}
        naming = next((key for key in NAME_KEYS if isinstance(value.get(key), str)), None)
        if naming is None:
            known = [(name, one) for name, one in rest.items() if name in self._fields]
            given = [(name, one) for name, one in known if isinstance(one, dict)]
            return [(name, one) for name, one in given if one.keys() <= self._fields[name]]
        name = rest.pop(naming)
        if not re.fullmatch(r"[\w.-]{1,64}", name):
            return []
        for key in ARGUMENT_KEYS:
            arguments = _value(one) if isinstance(one := rest.get(key), str) else one
            if isinstance(arguments, dict):
                return [(name.removeprefix("functions."), arguments)]
        arguments = {key: one for key, one in rest.items() if one or key not in ARGUMENT_KEYS}
        flat = name in self._fields and arguments.keys() <= self._fields[name]
        return [(name, arguments)] if flat else []


def _closing(text: str) -> int:
    """Where the first bracket is closed, or 0 if it is not."""
    depth = 0
    for piece in _PIECE.finditer(text):
        if piece[0][0] not in "\"'" and not (depth := depth + (1 if piece[0] in "[{(" else -1)):
            return piece.end()
    return 0


def _value(text: str) -> Any:
    """JSON, or the same as Python writes it. None if it is neither."""
    for read in (json.loads, ast.literal_eval):
        with (
            suppress(*_UNREADABLE),
            warnings.catch_warnings(action="ignore"),
        ):
            return json.loads(json.dumps(read(text), allow_nan=False))
    return None


def _keywords(name: str, brackets: str) -> Iterator[Call]:
    """`(query="tides")` as a call, if that is what it is."""
    with (
        suppress(*_UNREADABLE),
        warnings.catch_warnings(action="ignore"),
    ):
        call = ast.parse(f"f{brackets}", mode="eval").body
        if isinstance(call, ast.Call) and not call.args:
            given = {one.arg: ast.literal_eval(one.value) for one in call.keywords}
            yield name, json.loads(json.dumps(given, allow_nan=False))
