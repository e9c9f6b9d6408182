"""Telling the person at the terminal what a first start is doing, on standard error."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


_drawing = threading.Lock()


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def announce(items: Iterable[tuple[str, int]]) -> None:
    """List what is about to be downloaded, as names with megabytes. Silent if there is nothing."""
    if sizes := dict(items):
        say(f"Annie needs to download about {sum(sizes.values()):,} MB, once:")
        for name, size_mb in sizes.items():
            say(f"  {size_mb:>6,} MB  {name}")


@contextmanager
def bar(name: str, size_mb: float) -> Iterator[Callable[[int], None]]:
    """Show a download; yields a function that takes the bytes so far. A log gets one line."""
    say(f"Downloading {name} ({size_mb:,.0f} MB)")
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    with _drawing:
        display = _display()
        task = display.add_task(name, total=size_mb * 1e6)
        display.start()
    try:
        yield lambda done: display.update(task, completed=done, total=max(done, size_mb * 1e6))
    finally:
        with _drawing:
            display.remove_task(task)
            if not display.tasks:
                display.stop()


@cache
def _display() -> "Progress":
    """One display for all bars, since downloads run side by side."""
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
