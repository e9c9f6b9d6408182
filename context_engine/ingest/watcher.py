"""Ingesting for as long as the engine runs. File events are hints; a timed scan is the promise."""

import asyncio
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver

from context_engine.activity import Pace
from context_engine.ingest.ingester import Ingester, is_journal
from context_engine.ingest.tailer import UnreadableFolderError
from context_engine.retry import Backoff
from transcripts.records import USER_NAME

log = logging.getLogger(__name__)

#: Users who are read at once. Each takes a connection, and the pool must keep some for other work.
READERS = 4

# Reading a file raises events too, and following those would never end.
_EVENTS = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.DirCreatedEvent,
    events.DirMovedEvent,
    events.EventsLostEvent,
]


class _Handler(events.FileSystemEventHandler):
    def __init__(self, handle: Callable[[events.FileSystemEvent], None]) -> None:
        self._loop, self._handle = asyncio.get_running_loop(), handle

    def dispatch(self, event: events.FileSystemEvent) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._handle, event)


class Watcher:
    """Reads what changes, a batch for each user in turn, so that no backlog starves another.

    Several users have their turns at once, because one batch can take long: it may be large, wait
    for an import that holds its user's lock, or fail and be waited out.
    """

    def __init__(self, ingester: Ingester, *, rescan_seconds: float, watch: bool = True) -> None:
        self._ingester = ingester
        self._rescan_seconds = rescan_seconds
        self._watch = watch
        self._observer: BaseObserver | None = None
        # Users in the order of their turns, each with paths to read, the most urgent last.
        self._pending: dict[str, dict[str, None]] = {}
        self._reading: set[str] = set()
        self._work, self._rescan = asyncio.Event(), asyncio.Event()
        self._warned: set[str] = set()

    async def run(self) -> None:
        """Run until cancelled, through any outage."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._scan())
                for _ in range(READERS):
                    tasks.create_task(self._read())
        finally:
            self._stop_observer()

    async def _scan(self) -> None:
        backoff = Backoff("Scanning the journals")
        while True:
            self._rescan.clear()
            async with backoff:
                if self._watch:  # first, or a change just after the scan would wait for the next
                    self._observe()
                for stray in self._ingester.strays():
                    self._warn(stray)
                for user in self._ingester.users():
                    try:
                        stale = await self._ingester.stale(user)
                    except UnreadableFolderError as error:
                        self._warn(str(error))
                    else:
                        self._queue(user, stale, urgent=False)
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._rescan.wait(), self._rescan_seconds)

    async def _read(self) -> None:
        backoff = Backoff("Ingest")
        while True:
            while not (user := next((u for u in self._pending if u not in self._reading), None)):
                self._work.clear()
                await self._work.wait()
            self._reading.add(user)
            paths = list(reversed(self._pending.pop(user)))
            pace = Pace(self._ingester.folder.parent)
            async with backoff:
                ingested, paths = await self._ingester.batch(user, paths)
                for reject in ingested.rejects:
                    log.warning("Set aside: %r", str(reject))
            if paths and len(self._reading) < READERS:  # a backlog, and a reader free for others
                await pace.rest()
            self._reading.remove(user)
            self._queue(user, paths, urgent=False)

    def _queue(self, user: str, paths: list[str], *, urgent: bool) -> None:
        if not paths:
            return
        waiting = self._pending.setdefault(user, {})
        if urgent:
            for path in paths:
                waiting[path] = waiting.pop(path, None)
        else:
            older = dict.fromkeys(path for path in reversed(paths) if path not in waiting)
            self._pending[user] = older | waiting
        self._work.set()

    def _handle(self, event: events.FileSystemEvent) -> None:
        path = Path(os.fsdecode(event.dest_path or event.src_path))
        if event.is_directory or isinstance(event, events.EventsLostEvent):
            self._rescan.set()
            return
        # macOS reports paths with their links resolved, so the path is rebuilt from its names.
        user, folder = path.parent.name, self._ingester.folder
        if is_journal(path.name) and USER_NAME.fullmatch(user):
            self._queue(user, [f"{folder / user}/{path.name}"], urgent=True)

    def _observe(self) -> None:
        # The watch ends silently when its folder is deleted.
        observer = self._observer
        if observer and observer.is_alive() and all(e.is_alive() for e in observer.emitters):
            return
        self._stop_observer()
        try:
            self._ingester.folder.mkdir(mode=0o700, exist_ok=True)
            self._observer = observer = Observer()
            folder, handler = str(self._ingester.folder), _Handler(self._handle)
            observer.schedule(handler, folder, recursive=True, event_filter=_EVENTS)
            observer.start()
        except OSError as error:
            self._warn(f"No file events ({error.strerror}): journals are read on a timer alone.")

    def _stop_observer(self) -> None:
        if observer := self._observer:
            self._observer = None
            observer.stop()
            if observer.is_alive():
                observer.join()

    def _warn(self, warning: str) -> None:
        if warning not in self._warned:
            self._warned.add(warning)
            log.warning("%s", warning)
