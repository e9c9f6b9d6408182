"""Claude's `memory_20250818` tool. Importing this imports the Anthropic SDK."""

from collections.abc import Awaitable, Callable
from typing import Any

from anthropic import BaseModel
from anthropic.tools.memory import BetaAsyncAbstractMemoryTool

from context_engine.errors import SettingError
from context_engine.memory.commands import Command


class NotesTool(BetaAsyncAbstractMemoryTool):
    """Hands each command to `run`, which keeps the notes. Failure raises `AnnieError`."""

    def __init__(self, run: Callable[[dict[str, Any]], Awaitable[str]]) -> None:
        super().__init__()
        self._run = run

    async def call(self, input: object) -> str:
        given = input if isinstance(input, dict) else {}
        try:
            checked = Command.read(given).model_dump(mode="json", exclude_unset=True)
        except SettingError:  # the SDK checks nothing, and `run` logs the refusal
            return await self._run(given)
        return str(await super().call(checked))

    async def view(self, command: BaseModel) -> str:
        return await self._run(command.to_dict())

    create = str_replace = insert = delete = rename = view
