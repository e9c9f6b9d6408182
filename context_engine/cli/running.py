"""Commands that fill the database: `engine`, `ingest` and `reindex`."""

import os
import signal
import sys
import threading
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from context_engine.activity import lower_priority
from context_engine.cli.terminal import Json, User, echo, note, print_json, with_engine

if TYPE_CHECKING:
    import socket

    from context_engine.engine import Engine
    from context_engine.ingest.store import Ingested

app = typer.Typer()


@app.command()
def engine(
    ctx: typer.Context,
    host: Annotated[str, typer.Option(help="Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="0 takes any free port.")] = 7860,
    user: User = "default",
    worker: Annotated[bool, typer.Option("--worker", hidden=True)] = False,
) -> None:
    """Run the watcher, the jobs and the API, without voice."""
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        if worker:
            lower_priority(os.getpid())
            stop_with_parent()
            listener = None
        else:
            from context_engine.http.listening import listen

            listener = stack.enter_context(listen(host, port))
        with_engine(ctx.obj, lambda engine: _run(engine, listener, user))


def stop_with_parent() -> None:
    """The parent holds the other end of standard input, which closes however the parent ends."""

    def watch() -> None:
        with suppress(OSError):
            while os.read(sys.stdin.fileno(), 4096):
                pass
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


async def _run(engine: "Engine", listener: "socket.socket | None", user: str) -> None:
    from context_engine.jobs import work

    if listener is None:
        return await work(engine)

    from context_engine.http.app import create_app
    from context_engine.http.listening import serving

    async with serving(create_app(engine, user), listener) as url:
        echo(f"The engine is ready at {url}", "bold green")
        return await work(engine)


def report(ingested: "Ingested", as_json: bool) -> None:
    """Print what a run added, with its rejects on standard error."""
    for reject in ingested.rejects:
        note(f"Set aside: {reject}")
    if ingested.rejects and (more := ingested.rejected - len(ingested.rejects)):
        note(f"Set aside: {more:,} more.")
    counts = {name: getattr(ingested, name) for name in ("sessions", "messages", "rejected")}
    if as_json:
        print_json(counts)
    else:
        echo(
            "New sessions: {sessions:,}. Messages: {messages:,}. Set aside: {rejected:,}.".format(
                **counts
            )
        )


@app.command()
def ingest(
    ctx: typer.Context,
    user: Annotated[str | None, typer.Option(help="Only this user. Default: all.")] = None,
    as_json: Json = False,
) -> None:
    """Catch up with the journals and the inbox, index them, and exit."""
    from context_engine.transfer import inbox

    async def run(engine: "Engine") -> None:
        for stray in engine.ingester.strays():
            note(stray)
        report(await engine.ingest(user) + await inbox.catch_up(engine, user, note), as_json)
        await engine.derive(user)

    with_engine(ctx.obj, run)


@app.command()
def reindex(ctx: typer.Context, user: User = "default", as_json: Json = False) -> None:
    """Read the journals again and rebuild the search index. Nothing is deleted."""
    report(with_engine(ctx.obj, lambda engine: engine.reindex(user)), as_json)
