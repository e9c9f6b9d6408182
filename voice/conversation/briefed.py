"""A conversation's model, with what it has been told from memory, which an erasure takes back."""

import asyncio
from collections.abc import Sequence
from typing import Any

from context_engine.memory.notes import NOTES_PROMPT
from transcripts.ledger import Erased, Ledger
from transcripts.records import Address
from voice import prompt
from voice.context import Context, Entry, note, role_of, text_of
from voice.conversation.shared import Shared
from voice.conversation.tasks import Tasks
from voice.llm.chat import Report
from voice.recall import NOTES, Recall
from voice.tools import Tool

NO_RULES = "The user has no standing instructions now."
INSTEAD = "(This replaces any earlier standing instructions.) "


class BriefedModel:
    """`chat`, `briefing` and `memory_status` come when it opens, and change with an erasure."""

    def __init__(
        self,
        shared: Shared,
        context: Context,
        recall: Recall,
        tasks: Tasks,
        tools: Sequence[Tool],
        abilities: str,
        sessions: Sequence[str],
        report: Report,
    ) -> None:
        """The context was made in these `sessions`."""
        self._shared, self._context, self._recall, self._tasks = shared, context, recall, tasks
        self._tools, self._sessions, self._report = tools, sessions, report
        self._memory, self._abilities = recall.memory, abilities
        self._ledger = Ledger(shared.settings.transcripts, self._memory.asker.user)
        self._read: set[str] = set()  # the ids of all that the model has been given
        self._restated: Entry = None
        self._purging: asyncio.Task[None] | None = None

    async def open(self) -> None:
        await asyncio.to_thread(self._ledger.news)  # what is forgotten already is not read
        await self._brief()

    async def tell(self, abilities: str, tools: Sequence[Tool]) -> None:
        """Start its prompt again, with other abilities and tools."""
        self._abilities, self._tools = abilities, tools
        self._warming.cancel()
        await self.chat.close()
        await self._brief()

    async def warmed(self) -> None:
        """Wait until the model has read the briefing."""
        await asyncio.wait([self._warming])

    @property
    def purging(self) -> bool:
        return bool(self._purging and not self._purging.done())

    def take_uses(self) -> list[dict[str, Any]]:
        """What the model has been given to read since this was last asked."""
        uses, self._recall.uses = self._recall.uses, []
        self._read.update(use["id"] for use in uses)
        return uses

    def changed_rules(self) -> list[Entry]:
        """A note of the rules, if they differ from those that the model can see.

        The system prompt stays as it is, so they are stated again whenever compaction has taken
        their note away.
        """
        present = any(entry is self._restated for entry in self._context.entries)
        stated = text_of(self._restated) if present else self._rules or NO_RULES
        if (rules := self._memory.rules or NO_RULES) == stated.removeprefix(INSTEAD):
            return []
        self._restated = note(INSTEAD + rules)
        return [self._restated]

    async def drop_forgotten(self) -> None:
        """Take whatever has been erased, here or by another process, out of the prompt."""
        if self._purging:  # a barge-in ends only the waiting for it
            await asyncio.wait([self._purging])
        self._purging = self._tasks.start(self._purge())
        await asyncio.wait([self._purging])

    async def _brief(self) -> None:
        shared, asker = self._shared, self._memory.asker
        briefing, _ = await asyncio.gather(
            shared.engine.briefing(
                asker, max_chars=shared.backend.briefing_chars, without=self._sessions, rules=False
            ),
            self._memory.open(),
        )
        self.briefing, self.memory_status = briefing.text, briefing.status
        self._recall.briefed(briefing)
        self._rules = self._memory.rules
        standing = f"{self._abilities}\n\n{self._rules}".strip()
        if any(tool.name == NOTES for tool in self._tools):
            standing = f"{standing}\n\n{NOTES_PROMPT}".strip()
        system = prompt.system_prompt(shared.settings, standing, briefing, asker.now())
        self.chat = shared.backend.chat(self._context, system, self._tools, self._report)
        self._warming = self._tasks.start(self.chat.warm())
        if shared.settings.memory != "off":
            self._tasks.start(shared.engine.warm(asker.user))

    async def _purge(self) -> None:
        if erased := await asyncio.to_thread(self._ledger.news):
            self._warming.cancel()
            await self.chat.close()
            await self._recall.close()
            self._keep_what_stands(erased)
            await self._brief()

    def _keep_what_stands(self, erased: Erased) -> None:
        """Every note and tool call goes, since any of them may quote what was erased.

        So does a summary that could know of it.
        """
        context, read = self._context, self._read.union(use["id"] for use in self._recall.uses)
        exposed = (
            not erased.named.isdisjoint(self._sessions)
            or not erased.memories.isdisjoint(read)
            or any(erased.is_forgotten(Address.parse(id)) for id in read)
        )

        def stays(entry: Entry) -> bool:
            if role_of(entry) == "provider" or text_of(entry).startswith(prompt.SUMMARY_HEADING):
                return not (exposed or erased.holds(str(entry)))
            if role_of(entry) not in ("user", "assistant") or "tool_calls" in entry:
                return False
            if any(map(erased.is_forgotten, context.addresses([entry]))):
                return False
            # Words that the user says again afterwards are new.
            return entry is context.entries[-1] or not erased.holds(text_of(entry))

        context.replace([entry for entry in context.entries if not stays(entry)])
        context.forget_thinking()
