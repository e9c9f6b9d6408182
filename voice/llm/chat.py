"""What a call needs from a language model, whichever it is."""

import json
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from voice.context import Context, Entry
from voice.tools import Tool
from voice.turn import Turn

TROUBLE = "Sorry, I lost my train of thought. Could you say that again?"
UNREACHABLE = "Sorry, I can't reach my language model just now."
BUSY = "Sorry, my language model is busy. Try me again in a moment."


class ModelError(Exception):
    """A reply failed. The message is the cause, for the log; `notice` is what Annie says."""

    def __init__(
        self, cause: str, notice: str = TROUBLE, *, retry: bool = False, wait: float = 0.3
    ) -> None:
        super().__init__(cause)
        self.notice = notice
        self.retry = retry
        self.wait = wait


class RefusalError(ModelError):
    """The model declined, and would decline again while that turn is in its context."""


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


Report = Callable[[Turn], object]  # takes the trace of work done between turns


class Backend(Protocol):
    """A model service, shared by all calls."""

    name: str
    model: str
    takes_tools: bool
    reads_ahead: bool
    """Whether warming its cache pays."""
    billed: bool
    """Whether its requests cost money."""
    briefing_chars: int
    recall_chars: int

    def describe(self) -> list[str]:
        """The start-up lines."""

    def chat(
        self, context: Context, system: str, tools: Sequence[Tool], report: Report
    ) -> Chat: ...
