"""What one turn measured and met, gathered for its trace."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass
class Turn:
    """One answer in the making, with all of its requests and tool calls."""

    began: float = field(default_factory=time.monotonic)
    timings: dict[str, float] = field(default_factory=dict)
    usage: Counter[str] = field(default_factory=Counter)
    context_tokens: int = 0
    iterations: list[dict[str, Any]] = field(default_factory=list)
    edits: list[dict[str, Any]] = field(default_factory=list)
    recall: dict[str, Any] = field(default_factory=dict)
    uses: list[dict[str, Any]] = field(default_factory=list)
    guess: Literal["kept", "discarded"] | None = None
    tools: list[dict[str, Any]] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    chat: dict[str, Any] = field(default_factory=dict)
    """Its place in a chat, by which a request is known again after a restart."""

    def mark(self, stage: str) -> None:
        """Note when a stage was first reached, counted from the end of the user's input."""
        self.timings.setdefault(f"{stage}_ms", round((time.monotonic() - self.began) * 1000))

    def spent(self, kind: str, **tokens: int) -> None:
        """Count one pass of the model: a `message`, or a `compaction`."""
        self.iterations.append({"type": kind, **tokens})
        self.usage.update(tokens)
        if kind == "message":
            self.context_tokens = sum(tokens.values())

    def absorb(self, other: "Turn") -> None:
        """Count a request that was made for this turn before it began."""
        self.usage.update(other.usage)
        self.context_tokens = other.context_tokens or self.context_tokens
        self.iterations += other.iterations
        self.edits += other.edits
        self.errors += other.errors

    def fields(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value and name != "began"}
