"""Memory within a call: what each turn recalls by itself, and the tool to search for more."""

import asyncio
import logging
import time
from dataclasses import dataclass, field
from datetime import datetime
from itertools import accumulate
from typing import Any
from zoneinfo import ZoneInfo

from pipecat.adapters.llm.schemas.function_schema import FunctionSchema
from pipecat.frames.frames import Frame, LLMContextFrame
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor

from context_engine.asker import Asker
from context_engine.briefing import profile
from context_engine.briefing.compose import Briefing
from context_engine.engine import Engine
from context_engine.errors import AnnieError, MemoryUnavailableError
from context_engine.language.en.statements import names
from context_engine.language.period import period
from context_engine.memory.commands import NOTES_DESCRIPTION, NOTES_SCHEMA
from context_engine.recall.excerpts import excerpt
from context_engine.recall.hit import Hit
from transcripts.records import Address
from voice import prompt
from voice.context import Entry, insert_before, note, role_of, text_of
from voice.recorder import Recorder
from voice.tools import Tool

log = logging.getLogger(__name__)

NOTES = "memory"
QUERY_CHARS = 1000  # of a long turn, the end holds the question
BEST_LINE_CHARS = 240  # a budget below this is a slow model's, and is spent only on questions
FIRST_TURN_MS = 600  # the least that a conversation's first look-up gets, since all is cold
SEARCH_HITS = 8
NOTE_CHARS = 1000
KEPT_USES = 2000  # for a bot that never collects them
_REACHED = {"ok": True, "nothing": True, "unavailable": False}
SEARCH_SCHEMA = {
    "type": "object",
    "properties": {
        "query": {"type": "string", "description": "What to look for"},
        "since": {"type": "string", "description": "First day, YYYY-MM-DD"},
        "until": {"type": "string", "description": "Last day, YYYY-MM-DD"},
    },
    "required": ["query"],
}


@dataclass
class _Found:
    status: str
    hits: list[Hit] = field(default_factory=list)
    brief: bool = False


class Recall:
    """Puts the time, and earlier lines that bear on the user's words, in a note before them.

    A note stays in the context as it was sent, which keeps the model's cache valid.
    """

    def __init__(
        self,
        engine: Engine,
        user: str | Asker = "default",
        *,
        recorder: Recorder | None = None,
        briefing: Briefing | None = None,
        scope: str | None = None,
        zone: ZoneInfo | str | None = None,
        deadline_ms: int = 150,
        max_chars: int = 2000,
    ) -> None:
        self._engine, self._recorder = engine, recorder
        self.memory = engine.memory.for_call(
            user,
            recorder.session_id if recorder else "",
            scope=scope,
            zone=ZoneInfo(zone) if isinstance(zone, str) else zone,
            incognito=bool(recorder and recorder.incognito),
        )
        self._asker = self.memory.asker
        if recorder:
            recorder.seal = lambda tool, value: self.memory.seal(value) if tool == NOTES else value
        self.uses: list[dict[str, Any]] = []
        """What the model has been given to read since this was last emptied."""
        self.briefed(briefing or Briefing(status="empty"))
        self._deadline_ms, self._max_chars = deadline_ms, max_chars
        self._off = engine.settings.memory == "off"
        self.opening = "." if self._off else prompt.BRIEF_OPENING
        """The likeliest start of a slow model's next message, which it may read in advance."""
        self._told_at = self._asker.now()
        self._notes: list[tuple[Entry, _Found]] = []
        self._answered: Entry = None
        self._reachable = True
        self._asked: str | None = None
        self._previewed: tuple[str, datetime] | None = None
        self._lookup: asyncio.Task[_Found] | None = None

    def briefed(self, briefing: Briefing) -> None:
        """Take note of what the prompt starts with, which is then never recalled."""
        self._briefing = briefing
        read = [("message", str(address)) for address in sorted(briefing.messages)]
        read += [("note" if id[0] == "n" else "memory", id) for id in sorted(briefing.memories)]
        self.uses = [{"kind": kind, "id": id, "how": "briefing"} for kind, id in read]

    def processor(self) -> FrameProcessor:
        """The processor to put between the user aggregator and the model."""
        return _Processor(self)

    def tool(self) -> Tool:
        """The model's own search of earlier conversations."""
        description = "Search everything said in earlier conversations with the user."
        return Tool("search_memory", description, SEARCH_SCHEMA, self._search)

    def notes(self) -> Tool:
        """The model's own notes."""
        return Tool(NOTES, NOTES_DESCRIPTION, NOTES_SCHEMA, self.memory.notes)

    def functions(self) -> list[FunctionSchema]:
        """Both tools with their handlers, for the context of a bot on Pipecat's own services."""
        return [_function(self.tool()), _function(self.notes())]

    async def preview(self, text: str, entries: list[Entry]) -> list[Entry]:
        """The note, if any, that these words would get. With no words, how any note will begin."""
        # The turn is still open, and a guess made without the lines would be thrown away.
        found = await self._recall(text, entries, patience=2) if text else _Found("skipped")
        self._previewed = (text, self._asker.now())
        return self._note(found, self._previewed[1])

    async def annotate(self, context: LLMContext) -> dict[str, Any]:
        """Add the note for the newest user message. Returns what the trace says of it."""
        entries: list[Entry] = context.messages
        if not entries or role_of(newest := entries[-1]) != "user" or newest is self._answered:
            return {"status": "skipped"}
        began = time.monotonic()
        found, now = await self._recall(text := text_of(newest), entries), self._asker.now()
        if self._previewed and self._previewed[0] == text:  # a new minute must not spoil a guess
            now = self._previewed[1]
        for added in self._note(found, now):
            insert_before(entries, newest, [added])
            self._notes.append((added, found))
        self._answered, self._told_at = newest, now
        self._asked = self._previewed = None
        self._reachable = _REACHED.get(found.status, self._reachable)
        self.uses = [*self.uses[-KEPT_USES:], *_uses(found, "recall")]
        ids = [hit.source for hit in found.hits]
        return {"status": found.status, "ids": ids, "ms": round((time.monotonic() - began) * 1000)}

    async def close(self) -> None:
        """Drop the look-up in hand."""
        self._asked = None
        if self._lookup:
            self._lookup.cancel()
            await asyncio.wait([self._lookup], timeout=1)

    def _note(self, found: _Found, now: datetime) -> list[Entry]:
        lines = [prompt.clock(now, self._told_at), self._quoted(found)]
        if found.status == "late":
            lines.append(prompt.LATE)
        if _REACHED.get(found.status, self._reachable) != self._reachable:
            lines.append(f"({prompt.MEMORY_STATES['unavailable' if self._reachable else 'back']})")
        text = "\n".join(filter(None, lines))
        return [note(text)] if text else []

    def _quoted(self, found: _Found) -> str:
        return prompt.quoted(found.hits, self._asker.now(), brief=found.brief)

    async def _recall(self, text: str, entries: list[Entry], patience: int = 1) -> _Found:
        if self._off or not self._deadline_ms:
            return _Found("off" if self._off else "skipped")
        patience_ms = max(patience * self._deadline_ms, 0 if self._lookup else FIRST_TURN_MS)
        deadline = time.monotonic() + patience_ms / 1000
        # A late look-up runs on, since it warms the index; none is piled on top of it.
        while True:
            if (lookup := self._lookup) and not lookup.done():
                await asyncio.wait([lookup], timeout=deadline - time.monotonic())
                if not lookup.done():
                    return _Found("late")
            elif lookup and self._asked == text:
                return lookup.result()
            else:
                self._asked = text
                self._lookup = asyncio.create_task(self._look_up(text, entries))

    async def _look_up(self, text: str, entries: list[Entry]) -> _Found:
        present = set(map(id, entries))
        self._notes = [(one, found) for one, found in self._notes if id(one) in present]
        briefing = self._briefing
        said = briefing.messages.union(self._recorder.addresses(entries) if self._recorder else ())
        said.update(Address("", id) for id in briefing.memories)
        said.update(hit.address for _, found in self._notes for hit in found.hits)
        asker, before, text = self._asker, _turn_before(text, entries), text[-QUERY_CHARS:]
        try:
            if brief := self._max_chars < BEST_LINE_CHARS:
                question = await self._engine.searcher.question(text, asker.now(), asker.language)
                if not question.asks:
                    return _Found("skipped")
                brief = not (question.asks_when or question.periods)
            room = max(self._max_chars, BEST_LINE_CHARS)
            hits = await self._engine.recall(
                asker, text, exclude=said, max_chars=room, before=before
            )
            await self._offer(hits)
            hits = profile.ahead_of(hits, briefing.profile, text, asker.language)
            hits = [h for h in hits if h.address not in said and f'"{h.text}"' not in briefing.text]
        except Exception as error:  # whatever is wrong with memory, the call goes on
            log.warning("Recall failed: %s", error, exc_info=not isinstance(error, AnnieError))
            return _Found("unavailable")
        # Dates and speakers cost tokens too, so the budget counts whole lines. The best one stays.
        found = _Found("ok" if hits else "nothing", hits, brief)
        lengths = [len(self._quoted(_Found("ok", [hit], brief))) + 1 for hit in hits]
        del hits[max(1, sum(total <= self._max_chars + 1 for total in accumulate(lengths))) :]
        return found

    async def _offer(self, hits: list[Hit]) -> None:
        ways = (hit.id for hit in hits if hit.memory_kind == "procedure")
        await self.memory.recalled(next(ways, None))

    async def _search(self, arguments: dict[str, Any]) -> str:
        if self._off:
            return "Memory is off, so nothing was searched."
        if not (query := str(arguments.get("query") or "").strip()):
            raise AnnieError("Give a query.")
        since, until = (str(arguments.get(name) or "") for name in ("since", "until"))
        start, end = period(since, until, self._asker.now())
        # The question that led here is on record too, and is its own best match.
        entries = self._recorder.context.messages if self._recorder else []
        present = set(self._recorder.addresses(entries)) if self._recorder else set()
        try:
            hits = await self._engine.search(
                self._asker, query, limit=SEARCH_HITS, since=start, until=end
            )
            hits = [excerpt(hit, NOTE_CHARS) if hit.kind == "note" else hit for hit in hits]
            found = _Found("ok", [hit for hit in hits if hit.address not in present])
            await self._offer(found.hits)
        except MemoryUnavailableError:
            raise AnnieError("Memory is unavailable just now, so nothing was searched.") from None
        self.uses += _uses(found, "tool")
        return self._quoted(found) or "Nothing found in earlier conversations."


def _uses(found: _Found, how: str) -> list[dict[str, Any]]:
    return [
        {"kind": hit.kind, "id": hit.source, "how": how, "score": hit.score} for hit in found.hits
    ]


def _turn_before(text: str, entries: list[Entry]) -> str:
    """The user's turn before this one, and the names in the reply to it."""
    said = [(role_of(e), text_of(e)) for e in entries[-12:] if role_of(e) != "developer"]
    if said[-1:] == [("user", text)]:
        said.pop()
    named: list[str] = []
    for role, words in reversed(said):
        if role == "user":
            return " ".join([words[-QUERY_CHARS:], *named[:3]])
        if role == "assistant":
            named += names(words[:QUERY_CHARS])
    return ""


def _function(tool: Tool) -> FunctionSchema:
    async def handle(call: Any) -> None:
        try:
            result = await tool.run(dict(call.arguments))
        except AnnieError as error:
            result = f"Error: {error}"
        await call.result_callback(result)

    fields, required = tool.schema["properties"], tool.schema["required"]
    return FunctionSchema(tool.name, tool.description, fields, required, handle)


class _Processor(FrameProcessor):
    def __init__(self, recall: Recall) -> None:
        super().__init__()
        self._recall = recall

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, LLMContextFrame) and direction == FrameDirection.DOWNSTREAM:
            await self._recall.annotate(frame.context)
        await self.push_frame(frame, direction)

    async def cleanup(self) -> None:
        await super().cleanup()  # type: ignore[no-untyped-call]
        await self._recall.close()
