"""The database: the configured one, or else a private PostgreSQL under the home."""

import hashlib
import os
import pwd
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import psutil

from context_engine.embedded.lease import START_SECONDS, Server, wait_until
from context_engine.embedded.programs import Program, install
from context_engine.errors import AnnieError, SettingError
from context_engine.settings import EngineSettings

MAJOR = 18  # data files do not carry over to another major version
POSTGRES = Program(
    f"PostgreSQL {MAJOR}",
    key=f"postgresql-{MAJOR}",
    specs=(f"postgresql {MAJOR}.*",),
    size_mb=42,
    setting="ANNIE_DATABASE_URL",
)

_ENV = {"PATH": "/usr/bin:/bin", "LC_ALL": "C", "TZ": "UTC"}
_OPTIONS = {
    "listen_addresses": "",
    "unix_socket_permissions": "0700",
    "io_method": "sync",  # no worker processes to start and stop
    "max_logical_replication_workers": "0",
    "jit": "off",
    # Statements and the details of errors can quote what was said.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
    "log_min_messages": "log",
    "log_checkpoints": "off",
}


@asynccontextmanager
async def database(settings: EngineSettings) -> AsyncIterator[str]:
    """Yield the database's URL. A private server runs at least until the block ends."""
    if settings.database_url:
        yield settings.database_url.get_secret_value()
    else:
        server = Postgres(settings)
        async with server.lease():
            yield server.url()


async def revive(settings: EngineSettings) -> None:
    """Inside `database`: start the private server again, at the same URL, if it has died."""
    if not settings.database_url:
        await Postgres(settings).revive()


def check_reachable(folder: Path, setting: str) -> None:
    """As root, refuse a folder that PostgreSQL's user cannot get into."""
    if not (user := _run_as()):
        return
    folder = folder.resolve()
    script = 'for folder; do test -x "$folder" || { printf %s "$folder"; break; }; done'
    existing = [path for path in (*reversed(folder.parents), folder) if path.exists()]
    found = subprocess.run(
        ["/bin/sh", "-c", script, "sh", *existing], capture_output=True, cwd="/", **user
    )
    if closed := os.fsdecode(found.stdout):
        raise SettingError(
            f"PostgreSQL will not run as root, and its user, nobody, cannot enter {closed}. "
            f"Set {setting} to a folder that it can reach, run `chmod o+x {shlex.quote(closed)}`, "
            "or run Annie as an ordinary user."
        )


class Postgres(Server):
    name = "PostgreSQL"

    def __init__(self, settings: EngineSettings) -> None:
        super().__init__(settings.home.resolve() / "postgres")
        self._cache = settings.cache
        self.data = self.folder / "data"
        self.sockets = self.folder / "socket"
        # A socket's path stops near 100 bytes, and both ends read some punctuation as syntax.
        if not re.fullmatch(r"[A-Za-z0-9_./-]{1,85}", str(self.sockets)):
            digest = hashlib.sha256(bytes(self.folder)).hexdigest()[:16]
            self.sockets = Path(f"/tmp/annie-{os.geteuid()}-{digest}")

    def url(self, name: str = "postgres") -> str:
        # Everything is spelt out, so that PGPORT and its like cannot change the meaning.
        return f"postgresql://annie@/{name}?host={self.sockets}&port=5432&sslmode=disable"

    async def launch(self) -> None:
        check_reachable(self.folder, "ANNIE_HOME")
        programs = await install(POSTGRES, self._cache)
        check_reachable(programs, "ANNIE_CACHE")
        if not self.data.exists():
            await self._initialise(programs)
        self._claim_data()
        self._make_socket_folder()
        options = _OPTIONS | {"unix_socket_directories": str(self.sockets)}
        flags = [f"--{name}={value}" for name, value in options.items()]
        self.spawn([programs / "postgres", "-D", self.data, *flags], _ENV, **_run_as())

    def is_ready(self, process: psutil.Process) -> bool:
        lines = (self.data / "postmaster.pid").read_bytes().split()
        return (
            lines[:1] == [b"%d" % process.pid]
            and lines[-1] == b"ready"
            and (self.sockets / ".s.PGSQL.5432").exists()
        )

    def tidy(self) -> None:
        if self._started_by_hand():
            return
        # PostgreSQL would trust these if another process had since been given the id in them.
        (self.data / "postmaster.pid").unlink(missing_ok=True)
        shutil.rmtree(self.sockets, ignore_errors=True)

    def _started_by_hand(self) -> bool:
        with suppress(OSError, ValueError, IndexError, psutil.Error):
            pid = int((self.data / "postmaster.pid").read_bytes().split()[0])
            return self.data.samefile(psutil.Process(pid).cwd())
        return False

    async def _initialise(self, programs: Path) -> None:
        for abandoned in self.folder.glob("new-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        # A name of its own, since the initdb of a killed start may still be writing.
        new = _hand_over(Path(tempfile.mkdtemp(prefix="new-", dir=self.folder)))
        flags = {
            "username": "annie",
            "auth-local": "trust",  # only the owner can open the socket
            "auth-host": "reject",
            "encoding": "UTF8",
            "locale-provider": "builtin",  # so that no system upgrade reorders an index
            "builtin-locale": "C.UTF-8",
            # Text search asks the C library what a letter is.
            "lc-ctype": "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8",
        }
        command: list[str | Path] = [programs / "initdb", "--no-instructions", "-D", new]
        initdb = self.run(
            [*command, *(f"--{name}={value}" for name, value in flags.items())],
            _ENV,
            stdin=subprocess.DEVNULL,
            **_run_as(),
        )
        try:
            await wait_until(lambda: initdb.poll() is not None, START_SECONDS)
        finally:
            if initdb.poll() is None:
                os.killpg(initdb.pid, signal.SIGKILL)
        if initdb.wait():
            raise self.failure("could not make its database")
        new.rename(self.data)

    def _claim_data(self) -> None:
        """Give a data folder that was copied from a backup the owner and mode that it needs."""
        if self.data.stat().st_uid == 0:
            for path in (*self.data.rglob("*"), self.data):
                _hand_over(path)
        self.data.chmod(0o700)

    def _make_socket_folder(self) -> None:
        try:
            self.sockets.mkdir(0o700)
        except FileExistsError:
            raise AnnieError(
                f"{self.sockets} is in use by another user or server. Stop it or remove the folder."
            ) from None
        _hand_over(self.sockets).chmod(0o700)


def _run_as() -> dict[str, Any]:
    """Arguments for `subprocess` that give up root, which PostgreSQL refuses to be."""
    if os.geteuid() != 0:
        return {}
    uid = gid = 65534
    with suppress(KeyError):
        uid, gid = pwd.getpwnam("nobody")[2:4]
    return {"user": uid, "group": gid, "extra_groups": []}


def _hand_over(path: Path) -> Path:
    if user := _run_as():
        os.chown(path, user["user"], user["group"], follow_symlinks=False)
    return path
