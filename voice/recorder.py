"""Snapshots of `context.messages` to a journal."""

import asyncio
import json
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Any, Self

from pipecat.frames.frames import Frame, LLMMessagesAppendFrame
from pipecat.processors.aggregators.llm_context import LLMContext, standard_message_text
from pipecat.processors.aggregators.llm_response_universal import (
    AssistantTurnStoppedMessage,
    LLMContextAggregatorPair,
)

from transcripts.records import Address, End, Message, Record, Session, Summary, Tool, Trace
from transcripts.writer import JournalWriter, new_session_id

log = logging.getLogger(__name__)

PIPECAT_SUMMARY = "Conversation summary: "


@dataclass
class _Seen:
    entry: Any  # held, so that its `id()` is not reused
    address: Address | None = None
    record: Message | None = None


class Recorder:
    """Appends what is new or changed in a context to one session's journal.

    Use it as `async with`. What the context holds at the start was not said in this session, and
    is left out. With `folder=None` nothing is written.
    """

    def __init__(
        self,
        context: LLMContext,
        folder: Path | str | None,
        *,
        user: str = "default",
        zone: tzinfo = UTC,
        scope: str | None = None,
        continues: str | None = None,
        snapshot_seconds: float = 5,
    ) -> None:
        self.context = context
        self.end_reason = "hangup"
        self.on_trouble: Callable[[OSError | None], None] = lambda error: None
        """Called with the error when writing starts to fail, and with None when it works again."""
        self.on_message: Callable[[Message], None] = lambda message: None
        """Called with each new or revised message."""
        self.failing = False
        self._zone = zone
        self._snapshot_seconds = snapshot_seconds
        now = datetime.now(zone)
        self.session_id = new_session_id(now)
        header = Session(
            id=self.session_id,
            user=user,
            started_at=now,
            timezone=getattr(zone, "key", None),
            source="voice",
            scope=scope,
            continues=continues,
        )
        self._writer = None if folder is None else JournalWriter(Path(folder), header)
        self._seen = {id(entry): _Seen(entry) for entry in context.messages}
        self._counts = Counter[str]()
        self._unwritten: list[Record] = []
        self._wake = asyncio.Event()
        self._closing = False

    async def __aenter__(self) -> Self:
        self._wake.set()
        self._task = asyncio.create_task(self._keep_writing())
        return self

    async def __aexit__(self, *_: object) -> None:
        self.snapshot()
        self._queue(End(at=datetime.now(self._zone), reason=self.end_reason))
        self._closing = True
        await asyncio.shield(self._task)

    def watch(self, aggregators: LLMContextAggregatorPair) -> None:
        """Take a snapshot at the end of each turn, and mark the replies that were cut off."""

        def typed(_: object, frame: Frame) -> None:
            if isinstance(frame, LLMMessagesAppendFrame):
                self.snapshot()

        def replied(_: object, reply: AssistantTurnStoppedMessage) -> None:
            self.snapshot(cut_off=reply.content if reply.interrupted else None)

        user, assistant = aggregators.user(), aggregators.assistant()
        user.add_event_handler("on_user_turn_message_added", lambda *_: self.snapshot())
        user.add_event_handler("on_after_process_frame", typed)
        assistant.add_event_handler("on_assistant_turn_stopped", replied)

    def snapshot(self, *, cut_off: str | None = None) -> None:
        """Queue the difference for writing. The last reply with the text `cut_off` is marked."""
        entries: list[Any] = [entry for entry in self.context.messages if isinstance(entry, dict)]
        before, self._seen = self._seen, {}
        present = set(map(id, entries))
        gone = [seen for key, seen in before.items() if key not in present]
        marked = {"role": "assistant", "content": cut_off}
        cut = next((entry for entry in reversed(entries) if cut_off and entry == marked), None)

        for entry in entries:
            seen = before.get(id(entry))
            # A context rebuilt from copies holds the same turns as new objects.
            if not seen and (seen := next((s for s in gone if s.entry == entry), None)):
                gone.remove(seen)
                seen.entry = entry
            if seen and seen.record:
                self._revise(seen, seen.record, entry is cut)
            if seen := seen or self._record(entry, entries, entry is cut):
                self._seen[id(entry)] = seen

    def adopt(self, address: Address, entry: Any) -> None:
        """Put a message of an earlier session in the context, without recording it again."""
        self.context.add_message(entry)
        self._seen[id(entry)] = _Seen(entry, address)

    def addresses(self, entries: Iterable[Any]) -> list[Address]:
        """Where these entries of the context are recorded, for those that are messages."""
        self.snapshot()
        found = (self._seen.get(id(entry)) for entry in entries)
        return [seen.address for seen in found if seen and seen.address]

    def replace(self, old: Iterable[Any], new: Sequence[Any] = ()) -> None:
        """Take entries out of the context, and put others at its head. The journal keeps all."""
        self.snapshot()
        leaving = set(map(id, old))
        self.context.set_messages(
            [*new, *(e for e in self.context.messages if id(e) not in leaving)]
        )
        self._seen = {key: seen for key, seen in self._seen.items() if key not in leaving}

    def stand_in(self, old: Any, new: Any) -> None:
        """Swap an entry for one that only the model sees."""
        self.snapshot()
        self.context.set_messages([new if e is old else e for e in self.context.messages])
        self._seen[id(new)] = _Seen(new)

    def summarised(
        self, covered: Sequence[Address], text: str, origin: str, block: Any = None
    ) -> None:
        """Record the summary that now stands for the messages at these addresses."""
        through = "/".join(covered[-1]).removeprefix(f"{self.session_id}/") if covered else None
        fields = {"origin": origin, "through": through, "text": text, "block": block}
        self._queue(Summary(**self._stamp("s"), **fields))

    def trace(self, **fields: Any) -> str:
        """Record how a turn went, and return the trace's id."""
        record = Trace(**self._stamp("r"), **fields)
        self._queue(record)
        return record.id

    def _record(self, entry: Any, entries: list[Any], interrupted: bool) -> _Seen | None:
        role, text = entry.get("role"), standard_message_text(entry).strip()
        if role == "tool":
            if text == "IN_PROGRESS":  # Pipecat puts the result in its place later
                return None
            self._queue(self._tool(entry, entries))
        elif role == "user" and text.startswith(PIPECAT_SUMMARY) and entry is not entries[-1]:
            self.summarised([], text.removeprefix(PIPECAT_SUMMARY), "pipecat")
        elif role in ("user", "assistant"):
            if not text:
                return None
            record = Message(**self._stamp("m"), role=role, text=text, interrupted=interrupted)
            self._queue(record)
            return _Seen(entry, (self.session_id, record.id), record)
        return _Seen(entry)

    def _revise(self, seen: _Seen, old: Message, interrupted: bool) -> None:
        text = standard_message_text(seen.entry).strip() or old.text
        interrupted |= old.interrupted
        if (text, interrupted) != (old.text, old.interrupted):
            changes = {"text": text, "interrupted": interrupted, "rev": old.rev + 1}
            seen.record = old.model_copy(update=changes)
            self._queue(seen.record)

    def _tool(self, result: Any, entries: list[Any]) -> Tool:
        calls = (call for entry in reversed(entries) for call in entry.get("tool_calls") or ())
        function = next((c["function"] for c in calls if c["id"] == result["tool_call_id"]), {})
        arguments = function.get("arguments")
        with suppress(TypeError, ValueError):
            arguments = json.loads(arguments)  # type: ignore[arg-type]
        return Tool(
            **self._stamp("t"),
            name=function.get("name", ""),
            input=arguments,
            output=standard_message_text(result),
            error=bool(result.get("is_error")),
        )

    def _stamp(self, prefix: str) -> dict[str, Any]:
        self._counts[prefix] += 1
        return {"id": f"{prefix}{self._counts[prefix]}", "at": datetime.now(self._zone)}

    def _queue(self, record: Record) -> None:
        if isinstance(record, Message):
            self.on_message(record)
        self._unwritten.append(record)
        self._wake.set()

    async def _keep_writing(self) -> None:
        last = False
        while not last:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._wake.wait(), self._snapshot_seconds)
            if not (last := self._closing):
                self.snapshot()
            due = self._wake.is_set() or self.failing
            self._wake.clear()
            records, self._unwritten = self._unwritten, []
            if due and self._writer:
                await self._write(self._writer, records)
        if self._writer:
            await self._finish(self._writer)

    async def _write(self, writer: JournalWriter, records: list[Record]) -> None:
        trouble = None
        try:
            await asyncio.to_thread(writer.append, records)
        except OSError as error:
            trouble = error
        if self.failing != bool(trouble):
            self.failing = bool(trouble)
            if trouble:
                log.error("Cannot write %s: %s. Turns are held.", writer.path, trouble.strerror)
            self.on_trouble(trouble)

    async def _finish(self, writer: JournalWriter) -> None:
        """Close the journal. Turns that are still held keep waiting for room, after the call."""
        if not self.failing:
            return writer.close()

        async def retry() -> None:
            try:
                while self.failing:
                    await asyncio.sleep(self._snapshot_seconds)
                    await self._write(writer, [])
            finally:
                if self.failing:
                    log.error("The end of %s could never be written.", writer.path)
                writer.close()

        _retries.add(task := asyncio.create_task(retry()))
        task.add_done_callback(_retries.discard)
        return None


_retries: set[asyncio.Task[None]] = set()  # the event loop itself holds tasks only weakly
