"""What another app brings to a conversation: a system prompt, and tools that it runs itself."""

from dataclasses import dataclass
from typing import Any

from voice.context import Entry, note
from voice.tools import Tool

#: The result of an app's tool until the app returns one. The recorder waits for it to change.
AWAITED = "IN_PROGRESS"
#: A prompt that differs in more lines than this is a new one.
AMENDED_LINES = 3
HEADING = "The app through which the user talks to you gives these instructions. Follow them.\n"


async def _hand_over(arguments: dict[str, Any]) -> str:
    return AWAITED


def guest_tool(name: str, description: str, schema: dict[str, Any]) -> Tool:
    """One of the app's tools. It passes the same gate as any other from outside."""
    return Tool(name, description, schema, _hand_over, outside=True)


@dataclass(frozen=True)
class Guest:
    instructions: str = ""
    tools: tuple[Tool, ...] = ()

    @property
    def told(self) -> str:
        """What the model's system prompt says of it."""
        return HEADING + self.instructions if self.instructions else ""

    def amendment(self, later: "Guest") -> list[Entry] | None:
        """A note of how a later prompt differs, or None if it takes more than a note.

        Many apps put the time in their prompt. A note leaves the model's cache valid.
        """
        old, new = self.instructions.splitlines(), later.instructions.splitlines()
        if self.tools != later.tools or len(old) != len(new):
            return None
        changes = [
            f'(In the app\'s instructions, "{was}" now reads "{now}".)'
            for was, now in zip(old, new, strict=True)
            if was != now
        ]
        if len(changes) > min(AMENDED_LINES, len(old) // 2):
            return None
        return [note("\n".join(changes))] if changes else []
