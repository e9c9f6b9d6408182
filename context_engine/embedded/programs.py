"""Programs from conda-forge, installed once into the cache."""

import asyncio
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from context_engine.embedded.folders import building, disk_errors, make_folder
from context_engine.embedded.progress import bar, say
from context_engine.errors import AnnieError
from transcripts import locks

if TYPE_CHECKING:
    from rattler.install import InstallerReporter


CHANNEL = "conda-forge"


@dataclass(frozen=True)
class Program:
    name: str
    key: str  # its folder in the cache, where an earlier install is used whatever its specs were
    specs: tuple[str, ...]
    size_mb: int
    setting: str  # the variable that names a server to use instead

    def folder(self, cache: Path) -> Path:
        return cache / "programs" / self.key


def is_installed(program: Program, cache: Path) -> bool:
    return os.path.isdir(program.folder(cache))  # noqa: PTH112 (false too if it is forbidden)


async def install(program: Program, cache: Path) -> Path:
    """The folder of the program's executables, installed first if need be."""
    target = program.folder(cache)
    if not is_installed(program, cache):
        lock = make_folder(target.parent) / f"{program.key}.lock"
        with disk_errors(cache):
            if locks.is_held(lock):
                say(f"Waiting for another download of {program.name}")
            async with locks.acquire(lock):
                if not target.is_dir():
                    with building(target) as (downloads, result):
                        await _install(program, downloads, result, target)
    return target / "bin"


async def _install(program: Program, downloads: Path, result: Path, target: Path) -> None:
    import rattler

    try:
        with bar(program.name, program.size_mb) as show:
            records = await rattler.solve(
                [CHANNEL],
                program.specs,
                gateway=rattler.Gateway(cache_dir=downloads / "index"),
                virtual_packages=rattler.VirtualPackage.detect(),
            )
            await rattler.install(
                records,
                result,
                alternative_target_prefix=target,
                cache_dir=downloads / "packages",
                execute_link_scripts=False,
                reporter=_reporter(show),
            )
    except asyncio.CancelledError:
        await asyncio.sleep(0.5)  # rattler's threads panic if Python exits before they notice
        raise
    except Exception as error:  # rattler's errors share no base class
        cause = " ".join(str(error).split())[:300]
        raise AnnieError(
            f"{program.name} is not in the cache yet, and could not be installed from {CHANNEL} "
            f"({cause}). Connect to the internet and start again, or set {program.setting} to a "
            "server of your own."
        ) from None


def _reporter(show: Callable[[int], None]) -> "InstallerReporter":
    from rattler.install import InstallerReporter

    received: dict[int, int] = {}

    class Reporter(InstallerReporter):
        def on_populate_cache_start(self, operation: int, package_name: str) -> int:
            return operation

        def on_download_start(self, cache_entry: int) -> int:
            return cache_entry

        def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
            received[download_idx] = progress
            show(sum(received.copy().values()))

    return Reporter()  # type: ignore[abstract]  # the other callbacks do nothing by default
