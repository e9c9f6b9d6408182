"""The engine's commands. Each finds the settings in `ctx.obj`, and needs no running server."""

import typer

from context_engine import cli_history, cli_running, cli_usage
from context_engine.digest import cli as digest
from context_engine.forget import cli as forget
from context_engine.mcp import cli as mcp
from context_engine.memory import cli as memory
from context_engine.people import cli as people
from context_engine.transfer import cli as transfer

__all__ = ["app"]

app = typer.Typer()
app.add_typer(cli_running.app)
app.add_typer(cli_history.app)
app.add_typer(digest.app)
app.add_typer(cli_usage.app)
app.add_typer(transfer.app)
app.add_typer(memory.app)
app.add_typer(forget.app)
app.add_typer(people.app)
app.add_typer(mcp.app)
