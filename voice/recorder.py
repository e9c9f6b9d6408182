"""Snapshots of `context.messages` to a journal."""

import asyncio
import json
import logging
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Any, Self
from zoneinfo import ZoneInfo

from pipecat.frames.frames import CancelFrame, Frame, InterruptionFrame, LLMMessagesAppendFrame
from pipecat.processors.aggregators.llm_context import (
    LLMContext,
    LLMSpecificMessage,
    standard_message_text,
)
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
)

from context_engine.asker import Asker
from context_engine.embedded.folders import make_folder
from context_engine.environment import Environment
from context_engine.errors import AnnieError
from context_engine.settings import EngineSettings
from transcripts.records import Address, End, Message, Record, Session, Summary, Tool, Trace
from transcripts.writer import JournalWriter, new_session_id
from voice.context import Context

log = logging.getLogger(__name__)

PIPECAT_SUMMARY = "Conversation summary: "


class _Place(Environment):
    """The only settings that a recorder reads. The rest of a host bot's `.env` is its own."""

    timezone: str | None = None

    def zone(self) -> ZoneInfo:
        return EngineSettings.model_construct(timezone=self.timezone).zone()


@dataclass
class _Seen:
    entry: Any  # held, so that its `id()` is not reused
    address: Address | None = None
    record: Message | None = None


class Recorder:
    """Appends what is new or changed in a context to one session's journal.

    Use it as `async with`. What the context holds at the start was not said in this session, and
    is left out. Journals go in `folder`: by default the one in Annie's home, where the engine
    finds them. With `incognito` nothing is written.
    """

    def __init__(
        self,
        context: LLMContext,
        user: str | Asker = "default",
        *,
        folder: Path | str | None = None,
        incognito: bool = False,
        zone: tzinfo | str | None = None,
        scope: str | None = None,
        continues: str | None = None,
        snapshot_seconds: float = 5,
    ) -> None:
        self.context, self.incognito = context, incognito
        self.editor = Context(context.messages, self)
        self.end_reason = "hangup"
        self.on_trouble: Callable[[OSError | None], None] = lambda error: None
        """Called with the error when writing starts to fail, and with None when it works again."""
        self.on_message: Callable[[Message], None] = lambda message: None
        """Called with each new or revised message."""
        self.seal: Callable[[str, Any], Any] = lambda tool, value: value
        """Gives the form in which a tool's input or output is recorded."""
        self.cutting_off = False
        """While set, a reply that enters the context is marked as interrupted."""
        self.next_id: str | None = None
        """The id for the user's next message, in place of a number."""
        self.failing = False
        self.write_seconds = 0.0
        """How long the latest write took, with its sync."""
        assumed, language = not zone, None
        if isinstance(user, Asker):
            zone, scope, assumed = user.zone, user.scope, user.zone_assumed
            language, user = user.language, user.user
        zone = ZoneInfo(zone) if isinstance(zone, str) else zone
        if not (folder or incognito):
            place = _Place.load()
            zone, folder = zone or place.zone(), make_folder(place.home) / "transcripts"
        self._user = user
        self._zone = zone = zone or _Place(timezone=os.getenv("ANNIE_TIMEZONE")).zone()
        self._snapshot_seconds = snapshot_seconds
        now = datetime.now(zone)
        self.session_id = new_session_id(now)
        header = Session(
            id=self.session_id,
            user=user,
            started_at=now,
            timezone=getattr(zone, "key", None),
            timezone_assumed=assumed,
            language=language,
            source="voice",
            scope=scope,
            continues=continues,
        )
        self._writer = None if incognito or not folder else JournalWriter(Path(folder), header)
        self._seen = {id(entry): _Seen(entry) for entry in context.messages}
        self._settled: list[Any] = []  # the head of the context that is known to be recorded
        self._superseded: list[Message] = []
        self._counts = Counter[str]()
        self._unwritten: list[Record] = []
        self._wake = asyncio.Event()
        self._written = asyncio.Event()
        self._closing = False

    async def __aenter__(self) -> Self:
        self._wake.set()
        self._task = asyncio.create_task(self._keep_writing())
        _recording.add(self)
        self._task.add_done_callback(lambda _: _recording.discard(self))
        return self

    async def __aexit__(self, *_: object) -> None:
        self._compare()
        self._queue(End(at=datetime.now(self._zone), reason=self.end_reason))
        self._closing = True
        await asyncio.shield(self._task)

    def watch(self, aggregators: LLMContextAggregatorPair) -> None:
        """Take a snapshot at the end of each turn, and mark the replies that were cut off."""

        def typed(_: object, frame: Frame) -> None:
            if isinstance(frame, LLMMessagesAppendFrame):  # which fires no turn event
                self.snapshot()

        def before(_: object, frame: Frame) -> None:
            if isinstance(frame, InterruptionFrame | CancelFrame):
                self.snapshot()
                self.cutting_off = True

        def after(_: object, frame: Frame) -> None:
            if isinstance(frame, InterruptionFrame | CancelFrame):
                self.snapshot()
                self.cutting_off = False

        user, assistant = aggregators.user(), aggregators.assistant()
        user.add_event_handler("on_user_turn_message_added", lambda *_: self.snapshot())
        assistant.add_event_handler("on_assistant_turn_stopped", lambda *_: self.snapshot())
        assistant.add_event_handler("on_before_process_frame", before)
        assistant.add_event_handler("on_after_process_frame", after)
        user.add_event_handler("on_after_process_frame", typed)

    def snapshot(self) -> None:
        """Queue what was added to the context. This is cheap however long the context is."""
        entries, settled = self.context.messages, len(self._settled)
        if entries[:settled] == self._settled:  # by identity, for as long as that holds
            self._take(entries[settled:])
        else:
            self._compare()

    async def flush(self) -> None:
        """Wait until all that the context holds is in the journal, or has failed to get there."""
        self.snapshot()
        await self._written.wait()

    def _compare(self) -> None:
        """Queue every difference between the context and the journal, edits in place included."""
        entries: list[Any] = self.context.messages
        present = set(map(id, entries))
        gone = [self._seen.pop(key) for key in list(self._seen) if key not in present]
        for entry in entries:
            # A context rebuilt from copies holds the same turns as new objects.
            if id(entry) not in self._seen:
                if twin := next((seen for seen in gone if seen.entry == entry), None):
                    gone.remove(twin)
                    twin.entry, self._seen[id(entry)] = entry, twin
            elif (seen := self._seen[id(entry)]).record:
                self._revise(seen, seen.record)
        self._settled = []
        self._take(entries)

    def _take(self, entries: Sequence[Any]) -> None:
        unsettled = False
        for entry in entries:
            if id(entry) not in self._seen and (seen := self._record(entry)):
                self._seen[id(entry)] = seen
            unsettled |= id(entry) not in self._seen
            if not unsettled:
                self._settled.append(entry)

    def _exempt(self, entry: Any, address: Address | None = None) -> None:
        self._seen[id(entry)] = _Seen(entry, address)

    def _release(self, entries: Iterable[Any]) -> None:
        for entry in entries:
            self._seen.pop(id(entry), None)

    def _supersede(self, entries: Iterable[Any]) -> None:
        """Record the next messages as revisions of these, for as long as their roles agree."""
        found = (self._seen.get(id(entry)) for entry in entries)
        self._superseded = [seen.record for seen in found if seen and seen.record]

    def addresses(self, entries: Iterable[Any]) -> list[Address]:
        """Where these entries of the context are recorded, for those that are messages."""
        entries = list(entries)
        if any(id(entry) not in self._seen for entry in entries):
            self._compare()
        found = (self._seen.get(id(entry)) for entry in entries)
        return [seen.address for seen in found if seen and seen.address]

    # Released, so they stay. The editor does the work.

    def adopt(self, address: Address, entry: Any) -> None:
        self.editor.adopt(address, entry)

    def replace(self, old: Iterable[Any], new: Sequence[Any] = ()) -> None:
        self.editor.replace(old, new)

    def stand_in(self, old: Any, new: Any) -> None:
        self.editor.stand_in(old, new)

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

    def _record(self, entry: Any) -> _Seen | None:
        if isinstance(entry, LLMSpecificMessage):
            return _Seen(entry)
        entries = self.context.messages
        role, text = entry.get("role"), standard_message_text(entry).strip()
        if role == "tool":
            if text == "IN_PROGRESS":  # Pipecat puts the result in its place later
                return None
            self._queue(self._tool(entry, entries))
        elif role == "user" and text.startswith(PIPECAT_SUMMARY) and entry is not entries[-1]:
            self.summarised([], text.removeprefix(PIPECAT_SUMMARY), "pipecat")
        elif text and role in ("user", "assistant"):
            interrupted = self.cutting_off and role == "assistant"
            if self._superseded and self._superseded[0].role == role:
                old = self._superseded.pop(0)
                record = old.model_copy(update={"text": text, "interrupted": interrupted})
                if record != old:
                    self._queue(record := record.model_copy(update={"rev": old.rev + 1}))
            else:
                self._superseded.clear()
                stamp = self._stamp("m")
                if role == "user" and self.next_id:
                    stamp["id"], self.next_id = self.next_id, None
                record = Message(**stamp, role=role, text=text, interrupted=interrupted)
                self._queue(record)
            return _Seen(entry, Address(self.session_id, record.id), record)
        return _Seen(entry)

    def _revise(self, seen: _Seen, old: Message) -> None:
        text = standard_message_text(seen.entry).strip() or old.text
        if text != old.text:
            seen.record = old.model_copy(update={"text": text, "rev": old.rev + 1})
            self._queue(seen.record)

    def _tool(self, result: Any, entries: list[Any]) -> Tool:
        dicts = (entry for entry in reversed(entries) if isinstance(entry, dict))
        calls = (call for entry in dicts for call in entry.get("tool_calls") or ())
        function: Any = next(
            (c["function"] for c in calls if c["id"] == result["tool_call_id"]), {}
        )
        arguments = function.get("arguments")
        with suppress(TypeError, ValueError):
            arguments = json.loads(arguments)
        name = function.get("name", "")
        return Tool(
            **self._stamp("t"),
            name=name,
            input=self.seal(name, arguments),
            output=self.seal(name, standard_message_text(result)),
            error=bool(result.get("is_error")),
        )

    def _stamp(self, prefix: str) -> dict[str, Any]:
        self._counts[prefix] += 1
        return {"id": f"{prefix}{self._counts[prefix]}", "at": datetime.now(self._zone)}

    def _queue(self, record: Record) -> None:
        if isinstance(record, Message):
            self.on_message(record)
        self._unwritten.append(record)
        self._written.clear()
        self._wake.set()

    async def _keep_writing(self) -> None:
        clock = asyncio.get_running_loop().time
        last, next_comparison = False, clock()
        while not last:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(next_comparison):
                    await self._wake.wait()
            if not (last := self._closing) and clock() >= next_comparison:
                next_comparison = clock() + self._snapshot_seconds
                self._compare()
            due = self._wake.is_set() or self.failing
            self._wake.clear()
            records, self._unwritten = self._unwritten, []
            if due and self._writer:
                await self._write(self._writer, records)
            if not self._unwritten:
                self._written.set()
        if self._writer:
            await self._finish(self._writer)

    async def _write(self, writer: JournalWriter, records: list[Record]) -> None:
        def append() -> None:
            try:
                writer.append(records)
            finally:  # here, since the event loop may be busy with a request for long afterwards
                self.write_seconds = time.monotonic() - began

        trouble, began = None, time.monotonic()
        try:
            await asyncio.to_thread(append)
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
                last = False
                while self.failing and not last:
                    with suppress(TimeoutError):
                        last = await asyncio.wait_for(stopping.wait(), self._snapshot_seconds)
                    await self._write(writer, [])
            finally:
                if self.failing:
                    log.error(
                        "The end of %s could never be written. %s", writer.path, _rescue(writer)
                    )
                writer.close()

        stopping = asyncio.Event()
        _retries[task := asyncio.create_task(retry())] = self, stopping
        task.add_done_callback(_retries.pop)
        return None


def _rescue(writer: JournalWriter) -> str:
    """Save a journal in the system's temporary folder, which is often on another disk."""
    try:
        with tempfile.NamedTemporaryFile(prefix="annie-", suffix=".jsonl", delete=False) as file:
            try:
                file.write(writer.whole())
                file.flush()
            except OSError:
                Path(file.name).unlink()
                raise
    except OSError:
        return "Its last turns are lost."
    user = writer.path.parent.name
    return f"Make room, run `annie import --user {user} {file.name}`, and delete that copy."


async def finish_journals() -> None:
    """Try once more to write the turns that a full disk has held up, and fail if any is left."""
    waiting = dict(_retries)
    for _, stopping in waiting.values():
        stopping.set()
    await asyncio.gather(*waiting)
    if count := sum(recorder.failing for recorder, _ in waiting.values()):
        raise AnnieError(f"Journals that could not be finished: {count}. The log says what to do.")


async def flush_journals(user: str) -> None:
    """Wait until all that this process has heard from a user is in their journals."""
    for recorder in [one for one in _recording if one._user == user]:
        await recorder.flush()


_recording: set[Recorder] = set()
_retries: dict[asyncio.Task[None], tuple[Recorder, asyncio.Event]] = {}
