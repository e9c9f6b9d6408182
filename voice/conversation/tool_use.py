"""A conversation's tools: which the model is offered, and running those that it calls."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

from voice.context import Context, Entry
from voice.conversation.guest import AWAITED
from voice.conversation.shared import Shared
from voice.conversation.tasks import Tasks
from voice.llm.chat import ToolCalls
from voice.recall import NOTES, Recall
from voice.tools import Outcome, Tool, Toolbox
from voice.tools.arguments import mend
from voice.tools.toolbox import fit
from voice.turn import Turn

CANCELLED = Outcome("Cancelled: the user spoke before this finished.", True, "allowed", 0)
UNANSWERED = "The app returned no result."


class ToolUse:
    def __init__(
        self,
        shared: Shared,
        context: Context,
        recall: Recall,
        tasks: Tasks,
        of_skills: Sequence[Tool],
        called_before: Collection[str],
        did: Callable[[str], None],
    ) -> None:
        """`did` is told of each call that may have changed something, other than a skill's."""
        self._did = did
        self._context, self._memory, self._tasks = context, recall.memory, tasks
        self._shared, self._of_skills = shared, of_skills
        self._own = [recall.tool(), recall.notes(), *of_skills]
        self._memory.tainted = bool(set(called_before) - {tool.name for tool in self._own})
        self.awaited: dict[str, tuple[str, object]] = {}
        """The name and arguments of each call that the client is to run, by its id."""
        self._unfilled: dict[str, Entry] = {}
        self.offer(())

    def offer(self, of_guest: Sequence[Tool]) -> None:
        """Offer the model a client's tools too."""
        shared, of_skills = self._shared, self._of_skills
        tools = [*self._own, *shared.tools, *of_guest]
        self._toolbox = Toolbox(shared.settings, tools, self._memory.allows_tool)
        self._outside = {tool.name for tool in self._toolbox.tools if tool.outside}
        self._of_guest = {tool.name: tool for tool in self._toolbox.tools if tool in of_guest}
        remembers = shared.settings.memory != "off"
        usable = self._toolbox.tools if shared.backend.takes_tools else []
        self.offered = [tool for tool in usable if tool.outside or remembers or tool in of_skills]

    @contextmanager
    def running(self, turn: Turn, wanted: ToolCalls) -> Iterator[Awaitable[object]]:
        """Start the calls. Even after a barge-in each gets a result, since it may have run."""
        tasks = [asyncio.create_task(self._run(name, given)) for _, name, given in wanted.calls]
        try:
            yield asyncio.gather(*tasks, return_exceptions=True)
        finally:
            self._context.add(wanted.entry())
            for (id, name, given), task in zip(wanted.calls, tasks, strict=True):
                done = CANCELLED if task.cancel() or task.cancelled() else task.result()
                result = {"tool_call_id": id, "content": done.text, "is_error": done.error}
                self._context.add(entry := {"role": "tool"} | result)
                if name in self._of_guest and not done.error:
                    self.awaited[id] = name, mend(given, self._of_guest[name].schema)
                    self._unfilled[id] = entry
                turn.tools.append(
                    {"name": name, "decision": done.decision, "ms": done.ms, "error": done.error}
                )

    def returned(self, id: str, text: str) -> None:
        """Take the client's result for an awaited call."""
        text = fit(text, self._shared.settings.tool_chars).strip()
        self._unfilled.pop(id)["content"] = f"{text}." if text == AWAITED else text or UNANSWERED
        self._ran(*self.awaited.pop(id), Outcome(text, False, "allowed", 0))

    def give_up(self) -> None:
        """Wait no longer for the client's results."""
        for entry in self._unfilled.values():
            entry.update(content=UNANSWERED, is_error=True)
        self.awaited, self._unfilled = {}, {}

    async def _run(self, name: str, arguments: object) -> Outcome:
        outcome = await self._toolbox.call(name, arguments)
        if name not in self._of_guest:
            self._ran(name, arguments, outcome)
        return outcome

    def _ran(self, name: str, arguments: object, outcome: Outcome) -> None:
        if name in self._outside and outcome.decision == "allowed":
            self._memory.tainted = True
            self._tasks.start(self._memory.tool_ran(name, arguments, not outcome.error))
        reads_notes = isinstance(arguments, dict) and arguments.get("command") == "view"
        if not outcome.error and (name in self._outside or (name == NOTES and not reads_notes)):
            self._did(f"{name.replace('_', ' ')} {arguments}")
