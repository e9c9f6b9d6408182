"""What a call needs from a language model, whichever it is."""

import json
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from context_engine.models.client import TOKEN_KINDS
from voice.context import Context, Entry
from voice.tools import Tool
from voice.turn import Turn


@dataclass
class ToolCalls:
    """The tools that a reply asks for, with the reasoning that must go back beside them."""

    calls: list[tuple[str, str, dict[str, Any]]]  # id, name, arguments
    thinking: list[dict[str, Any]] = field(default_factory=list)

    def entry(self) -> Entry:
        calls = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(a)}}
            for id, name, a in self.calls
        ]
        return {"role": "assistant", "tool_calls": calls, "thinking": self.thinking}


@dataclass
class Delay:
    """The answer is known to be some way off."""

    notice: str | None = None  # what to say, if the holding phrase is not enough


Response = AsyncGenerator[str | ToolCalls | Delay]


class Chat(Protocol):
    """One session's conversation with a model."""

    thresholds: dict[str, int]
    """The context sizes at which it is shortened, by kind, for a client's gauge."""

    async def warm(self, ahead: Sequence[Entry] = ()) -> None:
        """Do what makes a reply start sooner, given how the next entries will begin."""

    def has_room(self, ahead: Sequence[Entry]) -> bool:
        """Whether these further entries can be answered without shortening the context."""

    def reply(self, turn: Turn, ahead: Sequence[Entry] = ()) -> Response:
        """Stream one response to the context, and any entries `ahead` of it. Raises ModelError."""

    async def rest(self) -> None:
        """Shorten the context if that is due. Runs in a pause, and may be cancelled."""

    async def close(self) -> None: ...


def count(turn: Turn, kind: str, usage: Mapping[str, int]) -> None:
    """Count one pass of the model. Figures that only bear on its price are no part of its size."""
    sizes = {name: usage[name] for kind in TOKEN_KINDS if (name := f"{kind}_tokens") in usage}
    turn.spent(kind, **sizes)
    turn.usage.update({name: usage[name] for name in usage.keys() - sizes})


Report = Callable[[Turn], object]  # takes the trace of work done between turns


class Backend(Protocol):
    """A model service, shared by all calls."""

    name: str
    model: str
    takes_tools: bool
    reads_ahead: bool
    """Whether warming its cache pays."""
    weak: bool
    """Whether it is known to be too small to read its memory reliably."""
    billed: bool
    """Whether its requests cost money."""
    briefing_chars: int
    recall_chars: int

    def describe(self) -> list[str]:
        """The start-up lines."""

    def chat(
        self, context: Context, system: str, tools: Sequence[Tool], report: Report
    ) -> Chat: ...
