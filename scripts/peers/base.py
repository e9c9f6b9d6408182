"""What a peer is given, and what it gives back.

Each peer's module has a `NAME`, an `install(folder)` that may be run again, and
`running(folder, annie)`, an asynchronous context manager that yields a `Peer`.
"""

import asyncio
import os
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass
class Annie:
    url: str
    token: str
    wyoming_port: int
    speak: Callable[[str], bytes]
    """A caller's voice: 16-bit mono audio at 16 kHz."""


@dataclass
class Peer:
    version: str
    say: Callable[[str], Awaitable[str]]
    """Say this in a new conversation, and return her reply."""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def pip_install(folder: Path, *arguments: str) -> None:
    """Install into an environment of the peer's own, `folder/venv`."""
    uv, python = [sys.executable, "-m", "uv", "--quiet"], folder / "venv/bin/python"
    if not python.exists():
        subprocess.run([*uv, "venv", "--python", sys.executable, folder / "venv"], check=True)
    subprocess.run([*uv, "pip", "install", "--python", python, *arguments], check=True)


@asynccontextmanager
async def process(
    folder: Path, command: Sequence[object], variables: dict[str, str], **options: Any
) -> AsyncIterator[asyncio.subprocess.Process]:
    """Run a peer with none of this shell's settings. It writes `folder/log`."""
    plain = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    with (folder / "log").open("wb") as log:
        options = {"stdout": log, "stderr": log, "cwd": folder, "env": plain | variables} | options
        running = await asyncio.create_subprocess_exec(*map(str, command), **options)
        try:
            yield running
        finally:
            with suppress(ProcessLookupError):
                running.kill()
            await running.wait()
