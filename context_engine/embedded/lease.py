"""A private server shared by processes: the first in starts it, and the last out stops it.

Three lock files in its folder decide everything, so a killed process leaves nothing stale:

- `users.lock` is shared by everyone who needs the server.
- `gate.lock` is held alone to come, go, start or stop.
- `server.lock` is inherited by the server and its children, and holds the server's process id.
  That id counts only while the lock is held, so one left from before a reboot is never signalled.
"""

import asyncio
import logging
import os
import signal
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from context_engine.embedded.folders import disk_errors, make_folder
from context_engine.errors import AnnieError
from transcripts import locks

log = logging.getLogger(__name__)


START_SECONDS = 300  # recovery after a crash can be long on a slow disk
ADOPT_SECONDS = 30
STOP_SECONDS = 30
MAX_LOG_BYTES = 5_000_000

_REAPER = str(Path(__file__).with_name("reaper.py"))
_children: defaultdict[Path, list[subprocess.Popen[bytes]]] = defaultdict(list)


async def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    """Whether the condition came true in time."""
    began = time.monotonic()
    while not condition():
        if (waited := time.monotonic() - began) > seconds:
            return False
        await asyncio.sleep(0.003 if waited < 1 else 0.05)
    return True


class Server(ABC):
    name: str

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.log = folder / "server.log"
        self._users = folder / "users.lock"
        self._gate = folder / "gate.lock"
        self._running = folder / "server.lock"

    @abstractmethod
    async def launch(self) -> None:
        """Prepare what the server needs and `spawn` it. No part of an earlier one is running."""

    @abstractmethod
    def is_ready(self, process: psutil.Process) -> bool:
        """Whether that process takes connections."""

    def tidy(self) -> None:  # noqa: B027 (optional)
        """Remove what a stopped server leaves behind."""

    @asynccontextmanager
    async def lease(self) -> AsyncIterator[None]:
        """Keep the server running for the length of the block."""
        make_folder(self.folder)
        with ExitStack() as share:
            with disk_errors(self.folder):
                async with locks.acquire(self._gate):
                    share.enter_context(locks.shared(self._users))
                    try:
                        await self._start()
                    except BaseException:
                        await self._leave(share)
                        raise
            try:
                yield
            finally:
                with suppress(FileNotFoundError):  # the home was deleted meanwhile
                    async with locks.acquire(self._gate):
                        await self._leave(share)

    async def revive(self) -> bool:
        """Start the server if someone holds a lease and it is not running. Says whether it did."""
        if self._gate.exists():
            with disk_errors(self.folder):
                async with locks.acquire(self._gate):
                    if locks.is_held(self._users) and await self._start():
                        log.warning("%s had stopped, and was started again.", self.name)
                        return True
        return False

    def spawn(self, command: Sequence[str | Path], env: Mapping[str, str], **user: Any) -> int:
        """Run the server in a session of its own, out of reach of the terminal's Ctrl-C."""
        if self.log.exists() and self.log.stat().st_size > MAX_LOG_BYTES:
            self.log.replace(self.log.with_suffix(".old"))
        with ExitStack() as stack:
            lock = stack.enter_context(locks.exclusive(self._running))
            os.ftruncate(lock, 0)
            watched, alive = os.pipe()
            gate, users = os.open(self._gate, os.O_RDWR), os.open(self._users, os.O_RDWR)
            for descriptor in (watched, alive, gate, users):
                stack.callback(os.close, descriptor)
            # The child notes its own id, so that it is known even if this process dies now.
            wrapper = ["/bin/sh", "-c", 'echo $$ >&0 && exec "$@" </dev/null', "sh"]
            server = self.run([*wrapper, *command], env, stdin=lock, pass_fds=[lock, alive], **user)
            reaper = [sys.executable, "-I", "-S", _REAPER, *map(str, (server.pid, gate, users))]
            with suppress(OSError):  # without it, the next user to leave stops the server
                self.run(reaper, os.environ, stdin=watched, pass_fds=[gate, users])
        return server.pid

    def run(
        self, command: Sequence[str | Path], env: Mapping[str, str], **options: Any
    ) -> subprocess.Popen[bytes]:
        """Start a process that writes to the server's log."""
        with open(self.log, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as log:
            child = subprocess.Popen(
                command,
                env=env,
                cwd="/",
                stdout=log,
                stderr=log,
                start_new_session=True,
                umask=0o077,
                **options,
            )
        _children[self.folder].append(child)
        return child

    def process(self) -> psutil.Process | None:
        """The server's main process, if it is alive."""
        self._reap()
        with suppress(psutil.Error):
            if (pid := self._pid()) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                return psutil.Process(pid)
        return None

    def failure(self, what: str) -> AnnieError:
        lines = self.log.read_bytes()[-2000:].decode(errors="replace").splitlines()[-4:]
        tail = "".join(f"\n  {''.join(filter(str.isprintable, line))}" for line in lines)
        return AnnieError(f"The private {self.name} {what}. {self.log} ends with:{tail}")

    async def _start(self) -> bool:
        if await self._comes_up(ADOPT_SECONDS):
            return False
        await self._stop()
        await self.launch()
        await wait_until(lambda: self._pid() or not locks.is_held(self._running), START_SECONDS)
        if not await self._comes_up(START_SECONDS):
            await self._stop()
            raise self.failure("did not start")
        return True

    async def _leave(self, share: ExitStack) -> None:
        share.close()
        if not locks.is_held(self._users):
            await self._stop()

    def _reap(self) -> int:
        """Collect this process's children that have ended, and count the rest."""
        running = [child for child in _children[self.folder] if child.poll() is None]
        _children[self.folder] = running
        return len(running)

    def _pid(self) -> int:
        return int(self._running.read_text() or 0) if locks.is_held(self._running) else 0

    async def _comes_up(self, seconds: float) -> bool:
        def ready() -> bool:
            with suppress(psutil.Error, FileNotFoundError):
                return bool((process := self.process()) and self.is_ready(process))
            return False

        await wait_until(lambda: not self.process() or ready(), seconds)
        return ready()

    async def _stop(self) -> None:
        if process := self.process():
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGINT)
            await wait_until(lambda: not self.process(), STOP_SECONDS)
        if pid := self._pid():  # it hangs, or was killed and left children
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)
        if not await wait_until(lambda: not locks.is_held(self._running), STOP_SECONDS):
            raise AnnieError(
                f"Part of the private {self.name} will not stop. "
                f"End the processes that have {self._running} open, and start again."
            )
        await wait_until(lambda: not self._reap(), 1)
        self.tidy()
