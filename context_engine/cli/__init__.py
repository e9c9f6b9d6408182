"""The engine's commands. Each finds the settings in `ctx.obj`, and needs no running server."""

import typer

from context_engine.cli import (
    agenda,
    digest,
    forget,
    history,
    mcp,
    memory,
    people,
    running,
    transfer,
    usage,
)

__all__ = ["app"]

app = typer.Typer()
app.add_typer(running.app)
app.add_typer(history.app)
app.add_typer(digest.app)
app.add_typer(agenda.app)
app.add_typer(usage.app)
app.add_typer(transfer.app)
app.add_typer(memory.app)
app.add_typer(forget.app)
app.add_typer(people.app)
app.add_typer(mcp.app)
