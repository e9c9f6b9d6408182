"""Models from Hugging Face, fetched once into the cache.

This speaks plain HTTP because the hub's own client starts an interrupted file again from nothing.
No token and no telemetry is sent.
"""

import asyncio
import hashlib
import os
import re
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import quote

from context_engine.embedded.folders import building, disk_errors, make_folder
from context_engine.embedded.progress import announce as announce
from context_engine.embedded.progress import bar, say
from context_engine.errors import AnnieError
from transcripts import locks

if TYPE_CHECKING:
    import httpx


T = TypeVar("T")
_CONTENTS = ".contents"
_THREAD = "annie-in-thread"
# The revisions that Annie was tested with, by repository or by a folder in one. Stored vectors are
# keyed by the search model's hash, so hosts that share a database must all get the same file.
PINNED = {
    "HuggingFaceTB/SmolLM2-135M-Instruct/": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "HuggingFaceTB/SmolLM2-360M-Instruct/": "a10cc1512eabd3dde888204e902eca88bddb4951",
    "HuggingFaceTB/SmolLM2-1.7B-Instruct/": "31b70e2e869a7173562077fd711b654946d38674",
    "HuggingFaceTB/SmolLM3-3B/": "fcdab600285a1a9288ed2b08a38e2499bb9cca79",
    "Xenova/all-MiniLM-L6-v2/": "751bff37182d3f1213fa05d7196b954e230abad9",
    "openai/whisper-base/": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "rhasspy/piper-voices/en/en_US/ljspeech/": "787e2bde51f316fdd6727dbe37b765f37c766413",
}


@dataclass(frozen=True)
class Model:
    """Files of one repository. The name decides the folder, so other contents need another name.

    Without `convert`, the ready folder holds `files` at their paths in the repository. With it,
    the folder holds only what `convert(source_folder, target_folder)` wrote.
    """

    name: str
    repo: str
    files: tuple[str, ...]
    size_mb: int
    convert: Callable[[Path, Path], object] | None = None

    def folder(self, cache: Path) -> Path:
        return cache / "models" / re.sub(r"[^\w.]+", "-", self.name).strip(".-").lower()


def is_cached(model: Model, cache: Path) -> bool:
    """Whether the model is ready. It is not if a cache cleaner has taken one of its files."""
    folder = model.folder(cache)
    try:
        names = (folder / _CONTENTS).read_text().splitlines()
    except OSError:
        return os.path.isdir(folder) and any(folder.glob("*"))  # noqa: PTH112 (never raises)
    return all((folder / name).exists() for name in names)


def ensure(model: Model, cache: Path) -> Path:
    """The model's folder, downloaded and converted first if need be. Blocks."""
    target = model.folder(cache)
    if is_cached(model, cache):
        return target
    lock = make_folder(target.parent) / f"{target.name}.lock"
    with disk_errors(cache):
        if locks.is_held(lock):
            say(f"Waiting for another download of {model.name}")
        with locks.exclusive(lock):
            if not is_cached(model, cache):
                shutil.rmtree(target, ignore_errors=True)
                _build(model, target)
    return target


async def in_thread(work: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but Ctrl-C does not have to wait for the work to end."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name=_THREAD, daemon=True).start()
    return await asyncio.wrap_future(future)


def work_left_running() -> bool:
    """Whether anything given to `in_thread` has not ended."""
    return any(thread.name == _THREAD for thread in threading.enumerate())


def _build(model: Model, target: Path) -> None:
    with building(target) as (downloads, result):
        source = _download(model, downloads)
        if model.convert:
            say(f"Preparing {model.name}")
            model.convert(source, result)
        else:
            for name in model.files:
                (source / name).rename(make_folder((result / name).parent) / Path(name).name)
        names = [str(path.relative_to(result)) for path in result.rglob("*")]
        (result / _CONTENTS).write_text("\n".join(names))


def _download(model: Model, downloads: Path) -> Path:
    """Fetch the files, all from one revision, and return their folder."""
    import httpx

    hub = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    repo, name = f"{hub}/{model.repo}/resolve", model.files[0]
    missing = f"{model.name} is not in the cache yet, and"
    try:
        with (
            httpx.Client(
                follow_redirects=True,
                timeout=httpx.Timeout(120, connect=5),
                headers={"Accept-Encoding": "identity"},
            ) as client,
            bar(model.name, model.size_mb) as show,
        ):
            revision = _revision(client, repo, model)
            folder, done = downloads / revision, 0
            for name in model.files:
                path = make_folder((folder / name).parent) / Path(name).name
                url = f"{repo}/{revision}/{quote(name)}"
                while not path.exists():
                    _fetch(client, url, path, lambda size, done=done: show(done + size))
                done += path.stat().st_size
    except httpx.HTTPStatusError as error:
        raise AnnieError(
            f"{missing} Hugging Face answered {error.response.status_code} for {name} of "
            f"{model.repo}. Check the model's name, or try again later."
        ) from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise AnnieError(
            f"{missing} it could not be downloaded ({str(error) or type(error).__name__}). "
            "Connect to the internet and start again: the download carries on where it stopped."
        ) from None
    return folder


def _revision(client: "httpx.Client", repo: str, model: Model) -> str:
    """The pinned commit, else the one that `main` stands for just now."""
    first = quote(model.files[0])
    pinned = next((c for at, c in PINNED.items() if f"{model.repo}/{first}".startswith(at)), None)
    # A mirror may hold only the latest revision.
    if pinned and client.head(f"{repo}/{pinned}/{first}").status_code not in (403, 404):
        return pinned
    head = client.head(f"{repo}/main/{first}").raise_for_status()
    if pinned:
        say(f"The hub lacks the tested revision of {model.name}, so this is its latest.")
    commits = (reply.headers.get("x-repo-commit", "") for reply in (*head.history, head))
    return next((commit for commit in commits if re.fullmatch("[0-9a-f]{40}", commit)), "main")


def _fetch(client: "httpx.Client", url: str, path: Path, show: Callable[..., None]) -> None:
    """Add to a download. Returns without making `path` if the line broke after some progress."""
    import httpx

    head = client.head(url).raise_for_status()
    # The hub's redirect to a large file carries the file's SHA-256.
    linked = [r.headers.get("x-linked-etag", "").strip('"') for r in (*head.history, head)]
    sha256 = next((tag for tag in linked if len(tag) == 64), None)
    # Named by version, so that the halves of two versions are never joined.
    version = sha256 or head.headers.get("etag", "")
    part = path.with_name(f"{path.name}.{hashlib.sha256(version.encode()).hexdigest()[:16]}.part")
    had = part.stat().st_size if version and part.exists() else 0
    if had >= int(head.headers.get("content-length", 0)):
        had = 0
    try:
        with client.stream("GET", url, headers={"Range": f"bytes={had}-"} if had else {}) as reply:
            resumed = reply.raise_for_status().status_code == 206
            with part.open("ab" if resumed else "wb") as file:
                for chunk in reply.iter_bytes():
                    file.write(chunk)
                    show(file.tell())
                file.flush()
                os.fsync(file)
    except httpx.TransportError:
        if version and part.exists() and part.stat().st_size > had:
            return
        raise
    if sha256:
        with part.open("rb") as written:
            if hashlib.file_digest(written, "sha256").hexdigest() != sha256:
                part.unlink()
                raise AnnieError(f"{path.name} was damaged on its way here. Start again.")
    part.rename(path)
