"""Importing what is dropped in `$ANNIE_HOME/inbox`.

Files stay where they are. Each gets a report that ends with its fingerprint, and is read again
when that changes. So a copy that stalls and resumes is completed, where moving it would cut it off.
"""

import asyncio
import hashlib
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache, partial
from pathlib import Path

import psutil

from context_engine.engine import Engine
from context_engine.errors import AnnieError
from context_engine.ingest.store import Ingested
from context_engine.language.text import safe
from context_engine.retry import describe, every
from context_engine.transfer.importing import importing
from context_engine.transfer.report import Report
from transcripts import locks
from transcripts.importers.files import is_litter, on_disk
from transcripts.records import USER_NAME

log = logging.getLogger(__name__)

REPORTS = "_reports"
#: A file is read once it has not changed for this long, and nothing has it open for writing.
SETTLE_SECONDS = 2.0
#: An inbox with nothing new is left alone this many times as long as its scan took.
SCAN_REST_RATIO, LONGEST_REST_SECONDS = 1000, 900
_UNFINISHED = (".part", ".partial", ".crdownload", ".download", ".filepart", ".tmp")


@dataclass(frozen=True)
class _Drop:
    """A file or folder in the inbox, as it was at one moment."""

    user: str
    path: Path
    files: frozenset[str]
    changed: float
    fingerprint: str

    @classmethod
    def of(cls, user: str, path: Path) -> "_Drop":
        stats = {}
        for file in on_disk(path):
            with suppress(OSError):
                stats[str(file)] = file.stat()
        # A change time also moves when a file is renamed in or made readable.
        facts = [(file, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for file, s in stats.items()]
        digest = hashlib.blake2b(ascii(facts).encode(), digest_size=8).hexdigest()
        changed = max((stat.st_ctime for stat in stats.values()), default=0)
        return cls(user, path, frozenset(stats), changed, f"Fingerprint: {digest}\n")

    @property
    def report(self) -> Path:
        name = os.fsencode(self.path.name)
        if len(name) > 240:
            name = hashlib.blake2b(name, digest_size=16).hexdigest().encode()
        return self.path.parent / REPORTS / f"{os.fsdecode(name)}.txt"

    def is_new(self) -> bool:
        with suppress(OSError):
            return not self.report.read_bytes().endswith(self.fingerprint.encode())
        return bool(self.files)


def _whole(drops: list[_Drop]) -> list[_Drop]:
    """Those still new and as they were, which no program that this user can see is writing."""
    written: set[str] = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            # Only Linux tells how a file is open.
            written.update(f.path for f in process.open_files() if getattr(f, "mode", "w") != "r")
    return [
        drop
        for drop in drops
        if drop.is_new() and written.isdisjoint(map(os.path.realpath, drop.files))
        if drop == _Drop.of(drop.user, drop.path)
    ]


async def watch(engine: Engine) -> None:
    """Sweep the inbox until cancelled.

    Once all is done, only its folders' times are looked at. A file that is edited in place is
    found by a full scan, which comes the more seldom the longer it takes.
    """
    folder, seen, next_scan = _folder(engine), None, 0.0

    async def step() -> None:
        nonlocal seen, next_scan
        folders, began = await asyncio.to_thread(_times, folder), time.monotonic()
        if folders == seen and began < next_scan:
            return
        seen = None
        if drops := await asyncio.to_thread(_new, folder, None):
            for report in await _take(engine, drops):
                log.info("Inbox: %s", report.summary())
        else:
            rest = min((time.monotonic() - began) * SCAN_REST_RATIO, LONGEST_REST_SECONDS)
            seen, next_scan = folders, began + rest

    await every(min(engine.settings.rescan_seconds, SETTLE_SECONDS), "Reading the inbox", step)


async def catch_up(
    engine: Engine, user: str | None, note: Callable[[str], None] = log.warning
) -> Ingested:
    """Sweep once for a command, and tell `note` the reports' remarks."""
    total = Ingested()
    for report in await sweep(engine, user):
        for remark in report.remarks():
            note(remark)
        total += Ingested(report.sessions, report.messages, report.rejected)
    return total


async def sweep(engine: Engine, user: str | None = None) -> list[Report]:
    """Import what is new and whole, for one user or all, and return the reports."""
    return await _take(engine, await asyncio.to_thread(_new, _folder(engine), user))


def _folder(engine: Engine) -> Path:
    return engine.settings.home / "inbox"


def _times(folder: Path) -> list[int | None]:
    """When a name last came or went in an inbox or its reports."""

    def changed(path: Path) -> int | None:
        with suppress(OSError):
            return path.stat().st_mtime_ns
        return None

    inboxes = [folder, *_personal(folder, changed(folder))]
    return [changed(path) for inbox in inboxes for path in (inbox, inbox / REPORTS)]


@lru_cache(1)
def _personal(folder: Path, _changed: int | None) -> list[Path]:
    return sorted(folder.glob("@*"))


async def _take(engine: Engine, drops: list[_Drop]) -> list[Report]:
    reports: list[Report] = []
    for user in dict.fromkeys(drop.user for drop in drops):
        own = [drop for drop in drops if drop.user == user]
        await asyncio.sleep(min(own[-1].changed + SETTLE_SECONDS - time.time(), SETTLE_SECONDS))
        async with locks.acquire(engine.settings.home / "inbox.lock"):
            if own := await asyncio.to_thread(_whole, own):
                # A folder that cannot take the reports would be imported without end.
                for place in {drop.report.parent for drop in own}:
                    place.mkdir(mode=0o700, exist_ok=True)
                done, now = await _import(engine, user, own), (await engine.asker(user)).now()
                await asyncio.to_thread(list, map(partial(_write, now), own, done))
                reports += done
    return reports


async def _import(engine: Engine, user: str, drops: list[_Drop]) -> list[Report]:
    """One odd file must not hold up the others. An outage or a full disk is worth trying again."""
    try:
        async with importing(engine, user) as run:
            return [(await run({drop.path: drop.path.name})).report for drop in drops]
    except AnnieError:
        raise
    except Exception as error:
        if half := len(drops) // 2:
            first = await _import(engine, user, drops[:half])
            return first + await _import(engine, user, drops[half:])
        report = Report(ok=False)
        report.skip(drops[0].path.name, f"met a fault in Annie ({describe(error)})")
        return [report]


def _new(folder: Path, user: str | None) -> list[_Drop]:
    folder.mkdir(mode=0o700, exist_ok=True)
    drops = (_Drop.of(*entry) for entry in _entries(folder, "default") if user in (None, entry[0]))
    return sorted((drop for drop in drops if drop.is_new()), key=lambda drop: drop.changed)


def _entries(folder: Path, user: str, *, top: bool = True) -> Iterator[tuple[str, Path]]:
    for path in sorted(folder.iterdir()):
        name = path.name
        if name == REPORTS or is_litter(name) or name.lower().endswith(_UNFINISHED):
            continue
        if not (top and name.startswith("@") and path.is_dir()):
            yield user, path
        elif USER_NAME.fullmatch(owner := name[1:].lower()):  # never into another user's memory
            yield from _entries(path, owner, top=False)


def _write(now: datetime, drop: _Drop, report: Report) -> None:
    verdict = "Imported" if report.ok else "Not imported, or only in part,"
    lines = [
        f"{verdict} at {now:%Y-%m-%d %H:%M %Z} for {drop.user}: {drop.path.name}",
        report.summary(),
        *report.remarks(),
        "",
        "Annie never changes or removes your file. Delete this report to have it read again.",
        drop.fingerprint,
    ]
    drop.report.write_text(safe("\n".join(lines)), encoding="utf-8")
