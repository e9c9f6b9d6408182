"""`annie import` and `annie export`."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from context_engine.cli.terminal import Json, User, echo, note, print_json, with_engine

if TYPE_CHECKING:
    from context_engine.engine import Engine
    from context_engine.transfer.report import Report

app = typer.Typer()


@app.command("import")
def import_(
    ctx: typer.Context,
    paths: Annotated[list[Path], typer.Argument(exists=True, help="Files, folders or zips.")],
    me: Annotated[str | None, typer.Option(help="The speaker who is you, in a meeting.")] = None,
    encoding: Annotated[str | None, typer.Option(help="For files that are not Unicode.")] = None,
    user: User = "default",
    as_json: Json = False,
) -> None:
    """Add conversations from ChatGPT, Claude, meetings and more. Only what is new is added."""
    from context_engine.activity import call_is_live
    from context_engine.transfer.importing import import_paths

    async def run(engine: "Engine") -> "Report":
        if call_is_live(engine.settings.home):
            note("A call is live. The import gives way to it, and so takes longer.")
        names = {path: str(path) for path in paths}
        with _bar(paths) as progress:
            report = await import_paths(
                engine, user, names, me=me, encoding=encoding, progress=progress
            )
        for remark in report.remarks():
            note(remark)
        if as_json:
            print_json(report)
        else:
            echo(report.summary())
        sys.stdout.flush()
        if report.messages >= 1000:
            note(
                "Summarising and indexing. If you stop this, Annie finishes it when she next runs."
            )
        await engine.derive(user)
        return report

    if not with_engine(ctx.obj, run).ok:
        raise typer.Exit(1)


@app.command()
def export(
    ctx: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    user: User = "default",
    as_json: Json = False,
) -> None:
    """Write all of a user's data as files to read, which `import` restores."""
    from context_engine.transfer.exporting import export_folder

    counts = with_engine(ctx.obj, lambda engine: export_folder(engine, user, folder))
    if as_json:
        print_json(counts)
    else:
        echo(f"Wrote {folder}. Sessions: {counts.sessions:,}. Messages: {counts.messages:,}.")


@contextmanager
def _bar(paths: Sequence[Path]) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the bytes just read. Only a terminal is shown the bar."""
    from rich import progress
    from rich.console import Console

    from transcripts.importers.files import on_disk

    total = 0
    for file in (file for path in paths for file in on_disk(path)):
        with suppress(OSError):
            total += file.stat().st_size
    with progress.Progress(
        progress.TextColumn("{task.description}"),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
        redirect_stdout=False,
    ) as display:
        task = display.add_task("Reading", total=total)

        def advance(size: int) -> None:
            display.advance(task, size)
            if display.finished:  # the second bar has no total, so it pulses and never finishes
                display.update(task, visible=False)
                display.add_task("Storing", total=None, completed=total)

        yield advance
