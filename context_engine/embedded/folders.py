"""Making folders in the home and the cache, whatever the umask and however a start ends."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from context_engine.errors import AnnieError


def make_folder(path: Path) -> Path:
    """Create a folder and its parents, private but for letting PostgreSQL's user pass as root."""
    with disk_errors(path):
        for folder in reversed([p for p in (path, *path.parents) if not p.is_dir()]):
            with suppress(FileExistsError):
                folder.mkdir(0o700)
            if not folder.is_dir():
                raise AnnieError(
                    f"{folder} is not a folder. Move it, or set ANNIE_HOME or ANNIE_CACHE."
                )
            folder.chmod(0o711 if os.geteuid() == 0 else 0o700)
    return path


@contextmanager
def disk_errors(folder: Path) -> Iterator[None]:
    """Turn a full, read-only or forbidden disk into an error with a remedy."""
    try:
        yield
    except OSError as error:
        raise AnnieError(
            f"Cannot use {error.filename or folder}: {error.strerror or error}. Check its owner "
            "and the free space, or choose another place with ANNIE_HOME or ANNIE_CACHE."
        ) from error


@contextmanager
def building(target: Path) -> Iterator[tuple[Path, Path]]:
    """Yield a folder for downloads and an empty one that becomes `target` on success.

    So `target` is whole if it exists at all. Downloads outlive a failure, for the next try to
    build on, and are deleted after a success. The caller holds a lock.
    """
    work = target.with_name(f"{target.name}.partial")
    with disk_errors(work):
        shutil.rmtree(work / "result", ignore_errors=True)
        downloads, result = make_folder(work / "downloads"), make_folder(work / "result")
        yield downloads, result
        for path in result.rglob("*"):
            if not path.is_symlink():
                path.chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
                if path.stat().st_size > 1_000_000:  # the likeliest to be cut by a power failure
                    with path.open("rb") as file:
                        os.fsync(file)
        result.chmod(0o755)
        result.rename(target)
        shutil.rmtree(work, ignore_errors=True)
