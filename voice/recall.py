"""Memory within a call: what each turn recalls by itself, and the tool to search for more."""

import asyncio
import logging
import time
from datetime import datetime
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from pipecat.frames.frames import Frame, LLMContextFrame
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor

from context_engine.engine import Briefing, Engine
from context_engine.errors import AnnieError, MemoryUnavailableError
from context_engine.period import period
from transcripts.records import Address
from voice import prompt
from voice.llm.chat import Entry, role_of, text_of
from voice.recorder import Recorder
from voice.tools import Tool

if TYPE_CHECKING:
    from context_engine.recall.hit import Hit

log = logging.getLogger(__name__)

QUERY_CHARS = 1000  # of a long turn, the end holds the question
SEARCH_HITS = 8
SEARCH_SCHEMA = {
    "type": "object",
    "properties": {
        "query": {"type": "string", "description": "What to look for"},
        "since": {"type": "string", "description": "First day, YYYY-MM-DD"},
        "until": {"type": "string", "description": "Last day, YYYY-MM-DD"},
    },
    "required": ["query"],
}


class Recall:
    """Puts the time, and earlier lines that bear on the user's words, in a note before them.

    A note stays in the context as it was sent, which keeps the model's cache valid.
    """

    def __init__(
        self,
        engine: Engine,
        user: str = "default",
        *,
        recorder: Recorder | None = None,
        briefing: Briefing | None = None,
        scope: str | None = None,
        zone: ZoneInfo | None = None,
        deadline_ms: int = 150,
        max_chars: int = 2000,
    ) -> None:
        self.briefing = briefing
        self._engine, self._user, self._recorder, self._scope = engine, user, recorder, scope
        self._zone = zone or engine.settings.zone()
        self._deadline_ms, self._max_chars = deadline_ms, max_chars
        self._off = engine.settings.memory == "off"
        self._told_at = datetime.now(self._zone)
        self._notes: list[tuple[Entry, set[Address]]] = []
        self._answered: Entry = None
        self._reachable = True
        self._lookup: asyncio.Task[list[Hit] | None] | None = None

    def processor(self) -> FrameProcessor:
        """The processor to put between the user aggregator and the model."""
        return _Processor(self)

    def tool(self) -> Tool:
        """The model's own search of earlier conversations."""
        description = "Search everything said in earlier conversations with the user."
        return Tool("search_memory", description, SEARCH_SCHEMA, self._search)

    async def annotate(self, context: LLMContext) -> dict[str, Any]:
        """Add the note for the newest user message. Returns what the trace says of it."""
        entries: list[Entry] = context.messages
        if not entries or role_of(newest := entries[-1]) != "user" or newest is self._answered:
            return {"status": "skipped"}
        began = time.monotonic()
        status, hits = await self._recall(text_of(newest), entries)
        now = datetime.now(self._zone)
        lines = [prompt.clock(now, self._told_at), prompt.quoted(hits, self._zone)]
        if status in ("ok", "nothing", "unavailable"):
            was, self._reachable = self._reachable, status != "unavailable"
            if was != self._reachable:
                lines.append(f"({prompt.MEMORY_STATES['unavailable' if was else 'back']})")
        self._answered, self._told_at = newest, now
        found = {(hit.session, hit.id) for hit in hits}
        if text := "\n".join(filter(None, lines)):
            note = {"role": "developer", "content": text}
            entries.insert(max(i for i, entry in enumerate(entries) if entry is newest), note)
            self._notes += [(note, found)] if found else []
        ms = round((time.monotonic() - began) * 1000)
        return {"status": status, "ids": [f"{hit.session}/{hit.id}" for hit in hits], "ms": ms}

    async def close(self) -> None:
        if self._lookup:
            self._lookup.cancel()
            await asyncio.wait([self._lookup], timeout=1)

    async def _recall(self, text: str, entries: list[Entry]) -> tuple[str, list["Hit"]]:
        if self._off or not self._deadline_ms:
            return "off" if self._off else "skipped", []
        # A late look-up runs on, since it warms the index; none is piled on top of it.
        if self._lookup and not self._lookup.done():
            return "late", []
        present = set(map(id, entries))
        self._notes = [(note, found) for note, found in self._notes if id(note) in present]
        known = set(self.briefing.messages if self.briefing else ()).union(
            *(found for _, found in self._notes)
        )
        known.update(self._recorder.addresses(entries) if self._recorder else ())
        self._lookup = lookup = asyncio.create_task(self._look_up(text[-QUERY_CHARS:], known))
        await asyncio.wait([lookup], timeout=self._deadline_ms / 1000)
        if not lookup.done():
            return "late", []
        hits = lookup.result()
        return ("unavailable", []) if hits is None else ("ok" if hits else "nothing", hits)

    async def _look_up(self, text: str, known: set[Address]) -> "list[Hit] | None":
        try:
            return await self._engine.recall(
                self._user,
                text,
                scope=self._scope,
                zone=self._zone,
                exclude=known,
                max_chars=self._max_chars,
            )
        except Exception as error:  # whatever is wrong with memory, the call goes on
            log.warning("Recall failed: %s", error, exc_info=not isinstance(error, AnnieError))
            return None

    async def _search(self, arguments: dict[str, Any]) -> str:
        if self._off:
            return "Memory is off, so nothing was searched."
        if not (query := str(arguments.get("query") or "").strip()):
            raise AnnieError("Give a query.")
        since, until = (str(arguments.get(name) or "") for name in ("since", "until"))
        start, end = period(since, until, datetime.now(self._zone))
        try:
            hits = await self._engine.search(
                self._user,
                query,
                limit=SEARCH_HITS,
                since=start,
                until=end,
                scope=self._scope,
                zone=self._zone,
            )
        except MemoryUnavailableError:
            raise AnnieError("Memory is unavailable just now, so nothing was searched.") from None
        # The question that led here is on record too, and is its own best match.
        entries = self._recorder.context.messages if self._recorder else []
        present = set(self._recorder.addresses(entries)) if self._recorder else set()
        hits = [hit for hit in hits if (hit.session, hit.id) not in present]
        return prompt.quoted(hits, self._zone) or "Nothing found in earlier conversations."


class _Processor(FrameProcessor):
    def __init__(self, recall: Recall) -> None:
        super().__init__()
        self._recall = recall

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        if isinstance(frame, LLMContextFrame) and direction == FrameDirection.DOWNSTREAM:
            frame.metadata["recall"] = await self._recall.annotate(frame.context)
        await self.push_frame(frame, direction)

    async def cleanup(self) -> None:
        await super().cleanup()  # type: ignore[no-untyped-call]
        await self._recall.close()
