"""What a start would still download, and whether it could. Nothing here downloads or starts."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from context_engine.check import Check
from context_engine.embedded import ollama, ollama_server, smollm
from context_engine.embedded.downloads import in_thread
from context_engine.embedded.postgres import POSTGRES, check_reachable
from context_engine.embedded.programs import Program, is_installed
from context_engine.errors import AnnieError
from context_engine.settings import EngineSettings

SPARE_MB = 500
_FIRST_START = "Start Annie once with a network, and she downloads it."


def pending(settings: EngineSettings, *, chat: bool) -> list[tuple[str, int]]:
    """Names and megabytes: of PostgreSQL and, with `chat`, of Ollama and its model."""
    database = [] if settings.database_url else _missing(POSTGRES, settings.cache)
    return database + (chat_pending(settings) if chat else [])


def chat_pending(settings: EngineSettings) -> list[tuple[str, int]]:
    """Ollama and its model. A model whose size only Ollama's library knows is left out."""
    try:
        host, name = ollama.find_server(settings), ollama.wanted(settings)
    except AnnieError:  # the start itself reports it
        return []
    missing = [] if host else _missing(ollama_server.program(), settings.cache)
    if not ollama.has_model(settings, host, name):
        if small := smollm.find(name):
            missing.append((small.name, small.size_mb))
        elif name == ollama.LARGE:
            missing.append((name, ollama.LARGE_MB))
    return missing


async def checks(settings: EngineSettings) -> list[Check]:
    """The folders, and PostgreSQL if it is private. The model's provider has its own checks."""
    return await in_thread(lambda: list(_checks(settings)))


def chat_checks(settings: EngineSettings) -> list[Check]:
    """Ollama and its model. Blocks briefly."""
    try:
        host, name = ollama.find_server(settings), ollama.wanted(settings)
    except AnnieError as error:
        return [Check(name="Ollama", ok=False, detail="cannot be used", remedy=str(error))]
    return [
        Check(name="Ollama", ok=True, detail=f"answers at {ollama.shown(host)}")
        if host
        else _program(ollama_server.program(), settings.cache),
        _present("Chat model", name, ollama.has_model(settings, host, name)),
    ]


def _checks(settings: EngineSettings) -> Iterator[Check]:
    downloads = pending(settings, chat=False) + settings.model.downloads()
    # A download and what is made from it lie side by side for a moment.
    room_mb = 2 * sum(size_mb for _, size_mb in downloads)
    yield _folder("Home", settings.home, "ANNIE_HOME", SPARE_MB, settings)
    yield _folder("Cache", settings.cache, "ANNIE_CACHE", room_mb, settings)
    if not settings.database_url:
        yield _program(POSTGRES, settings.cache)


def _missing(program: Program, cache: Path) -> list[tuple[str, int]]:
    return [] if is_installed(program, cache) else [(program.name, program.size_mb)]


def _program(program: Program, cache: Path) -> Check:
    return _present(program.name, "the program", is_installed(program, cache))


def _present(name: str, what: str, ok: bool) -> Check:
    detail = f"{what} is {'installed' if ok else 'not downloaded yet'}"
    return Check(name=name, ok=ok, detail=detail, remedy="" if ok else _FIRST_START)


def _folder(name: str, path: Path, setting: str, room_mb: int, settings: EngineSettings) -> Check:
    def problem(detail: str, remedy: str) -> Check:
        return Check(name=name, ok=False, detail=f"{path} {detail}", remedy=remedy)

    nearest = next(folder for folder in (path, *path.parents) if os.access(folder, os.F_OK))
    if not nearest.is_dir() or (room_mb and not os.access(nearest, os.W_OK | os.X_OK)):
        return problem("cannot be written", f"Check {nearest}, or set {setting} to another folder.")
    if not settings.database_url:
        try:
            check_reachable(path, setting)
        except AnnieError as error:
            return problem("is closed to PostgreSQL", str(error))
    free_mb = shutil.disk_usage(nearest).free // 1_000_000
    if free_mb < room_mb:
        remedy = f"Make {room_mb:,} MB free, or set {setting} to a folder on another disk."
        return problem(f"has only {free_mb:,} MB free", remedy)
    return Check(name=name, ok=True, detail=f"{path}, with {free_mb:,} MB free", remedy="")
