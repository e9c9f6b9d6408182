"""The one path by which a tool runs: through the gate, under a timeout and a size cap."""

import asyncio
import logging
import re
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal

from context_engine.errors import AnnieError
from transcripts.text import storable
from voice.settings import Settings
from voice.tools.arguments import mend

log = logging.getLogger(__name__)

Decision = Literal["allowed", "denied", "not_allowed", "against_rule", "unknown"]


@dataclass(frozen=True)
class Tool:
    """Something the model can call. `run` signals failure by raising AnnieError."""

    name: str
    description: str
    schema: dict[str, Any]
    run: Callable[[dict[str, Any]], Awaitable[str]]
    outside: bool = False
    origin: tuple[str, str] | None = None  # an outside tool's server, and its name there
    claude_type: str | None = None  # if Claude knows the tool by a type, and needs no schema


@dataclass(frozen=True)
class Outcome:
    """What a call came to. `text` is for the model, and is never blank."""

    text: str
    error: bool
    decision: Decision
    ms: int


class Toolbox:
    """The tools of one call."""

    def __init__(
        self,
        settings: Settings,
        tools: Iterable[Tool],
        rules_allow: Callable[[str], bool] = lambda name: True,
    ) -> None:
        self._settings, self._rules_allow = settings, rules_allow
        self._known: dict[str, Tool] = {}
        # The order is part of the cached prompt, so it must not depend on how a server lists them.
        for tool in sorted(tools, key=lambda tool: (tool.outside, tool.name)):
            self._known.setdefault(tool.name, tool)
        self._allow = self._select("ANNIE_TOOLS_ALLOW", settings.tools_allow)
        self._deny = self._select("ANNIE_TOOLS_DENY", settings.tools_deny)
        self.tools = [tool for name, tool in self._known.items() if self._decide(name) == "allowed"]

    async def call(self, name: str, arguments: object) -> Outcome:
        """Run a tool if the gate lets it. Only cancellation is raised."""
        started = time.monotonic()
        decision = self._decide(name)
        if decision == "allowed" and not self._rules_allow(name):
            decision = "against_rule"
        log.info("Tool %.80r: %s", name, decision)
        if decision == "allowed":
            text, error = await self._run(self._known[name], arguments)
        elif decision == "unknown":
            text, error = f"There is no tool named {name!r}.", True
        elif decision == "against_rule":
            text, error = f"The user has a standing rule against {name}. Tell them so.", True
        else:
            text, error = f"The settings do not let {name} run. Tell the user so.", True
        text = fit(text, self._settings.tool_chars)
        if not text.strip():
            text = "The tool failed, giving no reason." if error else "The tool returned nothing."
        return Outcome(text, error, decision, round((time.monotonic() - started) * 1000))

    def _decide(self, name: str) -> Decision:
        if name not in self._known:
            return "unknown"
        if name in self._deny:
            return "denied"
        limited = self._known[name].outside and self._settings.tools_allow is not None
        return "not_allowed" if limited and name not in self._allow else "allowed"

    def _select(self, variable: str, patterns: str | None) -> set[str]:
        selected: set[str] = set()
        for entry in re.split(r"[,;\n]", patterns or ""):
            if pattern := entry.strip().strip("\"'“”‘’").lower():
                names = {name for name, tool in self._known.items() if _matches(pattern, tool)}
                if not names:
                    log.warning("%s: %r matches no tool.", variable, pattern)
                selected |= names
        return selected

    async def _run(self, tool: Tool, arguments: object) -> tuple[str, bool]:
        seconds = self._settings.tool_seconds
        try:
            async with asyncio.timeout(seconds) as limit:
                if not isinstance(arguments := mend(arguments, tool.schema), dict):
                    return "The arguments should be a JSON object.", True
                return await tool.run(arguments), False
        except AnnieError as error:
            log.warning("Tool %s reported a failure.", tool.name)
            return str(error), True
        except Exception as error:
            if limit.expired():
                log.warning("Tool %s ran past ANNIE_TOOL_SECONDS (%g).", tool.name, seconds)
                return (
                    f"No answer came in {seconds:g} seconds. The tool may still have acted.",
                    True,
                )
            # The message is left out, because it may quote the arguments.
            log.error("Tool %s raised %s.", tool.name, type(error).__name__)
            return f"The tool failed with {type(error).__name__}.", True


def _matches(pattern: str, tool: Tool) -> bool:
    server, name = (part.lower() for part in tool.origin or ("", tool.name))
    # A pattern that names a server never sees the bare name, which another server could choose.
    names = [f"{server}/{name}"] if "/" in pattern else [tool.name.lower(), name]
    return pattern in (server, *names) or any(fnmatchcase(each, pattern) for each in names)


def fit(text: str, limit: int) -> str:
    """At most `limit` characters, with none that an API or the database would refuse."""
    if len(text) > limit:
        note = f"\n[Cut short: the whole result has {len(text):,} characters.]"
        text = text[: limit - len(note)] + note
    return storable(text)
