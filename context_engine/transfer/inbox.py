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
from pathlib import Path

import psutil

from context_engine.engine import Engine
from context_engine.errors import AnnieError
from context_engine.ingest.store import Ingested
from context_engine.language.text import safe
from context_engine.retry import describe, every
from context_engine.transfer.importing import import_paths
from context_engine.transfer.report import Report
from transcripts import locks
from transcripts.importers.files import is_litter, on_disk
from transcripts.records import USER_NAME

log = logging.getLogger(__name__)

REPORTS = "_reports"
#: A file is read once it has not changed for this long, and nothing has it open for writing.
SETTLE_SECONDS = 2.0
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

    def is_whole(self) -> bool:
        """Whether it is still as it was, and no program that this user can see is writing it."""
        files = set(map(os.path.realpath, self.files))
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                # Only Linux tells how a file is open.
                if any(
                    f.path in files and getattr(f, "mode", "w") != "r" for f in process.open_files()
                ):
                    return False
        return self == self.of(self.user, self.path)


async def watch(engine: Engine) -> None:
    """Sweep the inbox until cancelled."""

    async def step() -> None:
        for report in await sweep(engine):
            log.info("Inbox: %s", report.summary())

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
    folder = engine.settings.home / "inbox"
    folder.mkdir(mode=0o700, exist_ok=True)
    reports = []
    for drop in await asyncio.to_thread(_new, folder, user):
        await asyncio.sleep(min(drop.changed + SETTLE_SECONDS - time.time(), SETTLE_SECONDS))
        async with locks.acquire(engine.settings.home / "inbox.lock"):
            if drop.is_new() and await asyncio.to_thread(drop.is_whole):
                # A folder that cannot take the report would be imported without end.
                drop.report.parent.mkdir(mode=0o700, exist_ok=True)
                report = await _import(engine, drop)
                _write(drop, report, (await engine.asker(drop.user)).now())
                reports.append(report)
    return reports


async def _import(engine: Engine, drop: _Drop) -> Report:
    try:
        return await import_paths(engine, drop.user, {drop.path: drop.path.name})
    except AnnieError:  # an outage or a full disk, which is worth trying again
        raise
    except Exception as error:  # one odd file must not hold up those behind it
        report = Report(ok=False)
        report.skip(drop.path.name, f"met a fault in Annie ({describe(error)})")
        return report


def _new(folder: Path, user: str | None) -> list[_Drop]:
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


def _write(drop: _Drop, report: Report, now: datetime) -> None:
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
