"""What the commands share: options, running against an engine, and printing data as plain text."""

import asyncio
import json
import signal
import sys
import textwrap
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from itertools import zip_longest
from threading import current_thread, main_thread
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer
from pydantic_core import to_jsonable_python
from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from context_engine.asker import Asker
from context_engine.language.text import safe
from context_engine.settings import EngineSettings
from transcripts.records import USER_NAME

if TYPE_CHECKING:
    from context_engine.engine import Engine

T = TypeVar("T")

PADDED_CELLS = 200
_IMPERSONAL = {"serve", "engine", "config", "doctor", "users", "store"}


def user_name(name: str) -> str:
    if not USER_NAME.fullmatch(name):
        raise typer.BadParameter("use a-z, 0-9, _ and -, 63 at most, starting with a-z or 0-9")
    return name


def chosen_user(ctx: typer.Context, name: str) -> str:
    """Remark on a forgotten `--user`, which looks like a lost memory once `default` is adopted."""
    source = ctx.get_parameter_source("user")
    personal = ctx.find_root().invoked_subcommand not in _IMPERSONAL
    personal &= not ctx.params.get("url")  # another Annie goes by the token
    if ctx.obj and personal and source and source.name == "DEFAULT":
        folder = ctx.obj.transcripts
        with suppress(OSError):
            if not any((folder / name).glob("*.jsonl")) and (
                other := next(folder.glob("[a-z0-9]*/*.jsonl"), None)
            ):
                note(f"Acting as {name}, who has no transcripts. Try --user {other.parent.name}.")
    return user_name(name)


User = Annotated[str, typer.Option("--user", callback=chosen_user, help="Whose memory to use.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]
Scope = Annotated[str | None, typer.Option("--scope", help="Include what was said in this scope.")]


def echo(text: str | Text = "", style: str = "", *, err: bool = False) -> None:
    """Print a line. A string is data: it is never read as markup."""
    line = Text(safe(text), style) if isinstance(text, str) else text
    Console(stderr=err, soft_wrap=True).print(line)


def note(text: str) -> None:
    """Print a remark to standard error, which leaves standard output to the data."""
    echo(text, "yellow", err=True)


def print_json(value: object) -> None:
    # ASCII only, so that no locale can fail to encode it and no control code gets through.
    sys.stdout.write(json.dumps(to_jsonable_python(value), indent=2) + "\n")


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns, folded to fit a terminal. Rich's own table takes seconds for thousands of rows."""
    table = [
        [safe("" if cell is None else str(cell)).expandtabs(4).split("\n") for cell in row]
        for row in (headers, *rows)
    ]
    columns = zip_longest(*table, fillvalue=[""])
    widths = [max(1, *(cell_len(line) for cell in cells for line in cell)) for cells in columns]
    if sys.stdout.isatty():
        room, most = Console().width - 2 * (len(widths) - 1), max(widths)
        for most in range(min(max(widths), room), 1, -1):
            if sum(min(width, most) for width in widths) <= room:
                break
        widths = [min(width, most) for width in widths]
    else:  # so that one long text does not pad every row
        widths = [min(width, PADDED_CELLS) for width in widths]

    def fold(cell: list[str], width: int) -> list[str]:
        if not sys.stdout.isatty() or all(cell_len(line) <= width for line in cell):
            return cell
        wrapped = (part for line in cell for part in textwrap.wrap(line, width) or [""])
        return [piece for part in wrapped for piece in chop_cells(part, width) or [""]]

    def draw(row: list[list[str]]) -> str:
        lines = zip_longest(*map(fold, row, widths), fillvalue="")
        padded = (
            (
                part + " " * (width - cell_len(part))
                for part, width in zip(line, widths, strict=False)
            )
            for line in lines
        )
        return "\n".join("  ".join(line).rstrip() for line in padded)

    heading, *body = map(draw, table)
    echo(heading, "bold")
    sys.stdout.write("".join(f"{row}\n" for row in body))


def as_user(
    settings: EngineSettings,
    user: str,
    work: Callable[["Engine", Asker], Awaitable[T]],
    *,
    ingest: bool = True,
    scope: str | None = None,
) -> T:
    """Run `work` for a user. With `ingest`, first catch up with all of their journals."""

    async def run(engine: "Engine") -> T:
        for reject in (await engine.ingest(user)).rejects if ingest else ():
            note(f"Set aside: {reject}")
        return await work(engine, await engine.asker(user, scope=scope, actor="cli"))

    return with_engine(settings, run)


def with_engine(settings: EngineSettings, work: Callable[["Engine"], Awaitable[T]]) -> T:
    """Run `work` on an engine."""
    from context_engine.engine import Engine

    async def run() -> T:
        # SIGTERM ends it as Ctrl-C does, so that the last process out stops the private servers.
        if (task := asyncio.current_task()) and current_thread() is main_thread():
            asyncio.get_running_loop().add_signal_handler(
                signal.SIGTERM, lambda: task.cancelling() or task.cancel()
            )
        async with Engine.open(settings) as engine:
            return await work(engine)

    try:
        return asyncio.run(run())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None
