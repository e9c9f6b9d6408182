"""`annie mcp`."""

from typing import TYPE_CHECKING, Annotated

import typer

from context_engine.asker import Asker, checked
from context_engine.cli.terminal import User, as_user

if TYPE_CHECKING:
    from context_engine.engine import Engine

app = typer.Typer()


@app.command()
def mcp(
    ctx: typer.Context,
    scope: Annotated[str | None, typer.Option(help="Read and write within this scope.")] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Offer no writing tool.")] = False,
    user: User = "default",
) -> None:
    """Give this memory to another assistant, as an MCP server on standard input and output."""
    from context_engine.mcp.server import serve_stdio
    from context_engine.mcp.tools import Access

    async def serve(engine: "Engine", _: Asker) -> None:
        await serve_stdio(Access(engine, user, scope or None, read_only))

    as_user(ctx.obj, checked(user, scope), serve)
