"""Every file under a path: the file itself, a folder's files, and the members of zips."""

import os
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from transcripts.importers.conversation import UnknownFormatError, UnreadableError

MAX_MEMBERS = 200_000
MAX_DEPTH = 4
MAX_UNPACKED_BYTES = 100 * 2**30
#: Text shrinks to about a fifth in a zip; only a run of one byte gets near a thousandth.
MAX_RATIO = 500
_SMALL_BYTES = 16 * 2**20

#: What reading a file or a damaged zip can raise.
READ_ERRORS = (OSError, EOFError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True, slots=True)
class File:
    """One file, readable until the next is asked for."""

    #: For people, such as `export.zip/conversations.json`.
    name: str
    #: Raises `UnreadableError` or one of `READ_ERRORS` if the file cannot be had.
    read: Callable[[int], bytes]
    #: Local time if it has no zone.
    modified: datetime
    #: Whether it was found in a folder or a zip, rather than asked for.
    found: bool


def is_litter(name: str) -> bool:
    """Whether a file or folder is one that a system or an editor leaves behind."""
    return name.startswith((".", "~$")) or name.lower() in ("__macosx", "thumbs.db", "desktop.ini")


def on_disk(path: Path) -> list[Path]:
    """The files at or under a path, and any folder that cannot be listed."""
    if not path.is_dir():
        return [path]
    found: list[Path] = []
    errors: list[OSError] = []
    for folder, folders, names in os.walk(path, onerror=errors.append):
        folders[:] = [name for name in folders if not is_litter(name)]
        found += [Path(folder, name) for name in names if not is_litter(name)]
    return sorted(found + [Path(error.filename) for error in errors])


def walk(path: Path, name: str, progress: Callable[[int], None]) -> Iterator[File]:
    """`progress` gets the bytes on disk that each read has got through."""
    for file in on_disk(path):
        shown = name if file == path else f"{name}/{file.relative_to(path)}"
        try:
            # Without O_NONBLOCK, opening a pipe would wait for ever.
            with os.fdopen(os.open(file, os.O_RDONLY | os.O_NONBLOCK), "rb") as stream:
                if not stream.seekable():
                    raise UnreadableError("is not a regular file; save it to one first")
                stat = os.fstat(stream.fileno())
                unpacker = _Unpacker(stream, stat.st_size, progress)
                modified = datetime.fromtimestamp(stat.st_mtime, UTC)
                yield from unpacker.open(stream, shown, modified, found=file != path)
                unpacker.reach(stat.st_size)
        except (UnreadableError, *READ_ERRORS) as error:
            yield _refused(shown, error, file != path)


def _refused(name: str, error: Exception, found: bool = True) -> File:
    def read(_: int) -> bytes:
        raise error

    return File(name, read, datetime.now(UTC), found)


class _Unpacker:
    """Opens one file on disk. The limits count all the zips inside it together."""

    def __init__(self, outer: IO[bytes], size: int, progress: Callable[[int], None]) -> None:
        self._outer, self._progress, self._reached = outer, progress, 0
        self._members = MAX_MEMBERS
        self._bytes = min(size * MAX_RATIO + _SMALL_BYTES, MAX_UNPACKED_BYTES)

    def reach(self, offset: int) -> None:
        self._progress(max(offset - self._reached, 0))
        self._reached = max(offset, self._reached)

    def _read(self, stream: IO[bytes], size: int) -> bytes:
        block = stream.read(size)
        self.reach(self._outer.tell())
        return block

    def open(
        self, stream: IO[bytes], name: str, modified: datetime, *, found: bool, depth: int = 0
    ) -> Iterator[File]:
        zipped = stream.read(4) in (b"PK\3\4", b"PK\5\6")
        stream.seek(0)
        if not zipped:
            yield File(name, partial(self._read, stream), modified, found)
        elif depth == MAX_DEPTH:
            raise UnreadableError(f"is inside {MAX_DEPTH} other zips; unpack it first")
        elif depth == 0:
            yield from self._unzip(stream, name, modified, depth)
        else:
            with tempfile.TemporaryFile() as copy:  # a zip is read from its end
                shutil.copyfileobj(stream, copy)
                yield from self._unzip(copy, name, modified, depth)

    def _unzip(
        self, stream: IO[bytes], name: str, modified: datetime, depth: int
    ) -> Iterator[File]:
        try:
            archive = zipfile.ZipFile(stream)
        except (zipfile.BadZipFile, NotImplementedError, ValueError):
            raise UnreadableError("is a zip that is damaged or cut short; fetch it again") from None
        members = archive.infolist()
        if any(member.filename in ("[Content_Types].xml", "mimetype") for member in members):
            raise UnknownFormatError("is an office document; save the transcript as WebVTT")
        # A member never yields more than its stated size, so the statements can be trusted.
        self._members -= len(members)
        self._bytes -= sum(member.file_size for member in members)
        if self._members < 0 or self._bytes < 0:
            raise UnreadableError(
                f"unpacks to over {MAX_MEMBERS:,} files, {MAX_UNPACKED_BYTES >> 30} GB or "
                f"{MAX_RATIO} times its size; if you trust it, unpack it and import the folder"
            )
        for member in members:
            parts = PurePosixPath(member.filename.replace("\\", "/")).parts
            if member.filename.endswith(("/", "\\")) or any(map(is_litter, parts)):
                continue
            shown, dated = "/".join([name, *parts]), modified
            with suppress(ValueError):
                if member.date_time[0] > 1980:  # which is what a zip without dates says
                    dated = datetime(*member.date_time)  # noqa: DTZ001
            try:
                if member.flag_bits & 1:
                    raise UnreadableError("needs a password; unpack the zip first")
                # Other methods are unpacked without a bound on memory.
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise UnreadableError("is packed in an unusual way; unpack the zip first")
                with archive.open(member) as inner:
                    yield from self.open(inner, shown, dated, found=True, depth=depth + 1)
            except (ValueError, NotImplementedError, *READ_ERRORS) as error:
                known = isinstance(error, (UnreadableError, *READ_ERRORS))
                yield _refused(shown, error if known else zipfile.BadZipFile())
