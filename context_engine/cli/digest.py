"""The `digest` command."""

from typing import Annotated, Literal

import typer

from context_engine.cli.terminal import Json, User, as_user, echo, print_json

app = typer.Typer()


def _line(text: str | None) -> str:
    return " ".join((text or "").split())


@app.command()
def digest(
    ctx: typer.Context,
    week: Annotated[bool, typer.Option("--week", help="The week from Monday to Sunday.")] = False,
    on: Annotated[str | None, typer.Option(help="Such as 2026-03-04 or yesterday.")] = None,
    user: User = "default",
    as_json: Json = False,
) -> None:
    """Sum up a day or a week, with the promises that are still open."""
    span: Literal["day", "week"] = "week" if week else "day"
    found = as_user(ctx.obj, user, lambda engine, asker: engine.digest(asker, span, on))
    if as_json:
        print_json(found)
        return
    echo(f"{found.first:%A %Y-%m-%d}" + f" to {found.last:%A %Y-%m-%d}" * week, "bold")
    for session in reversed(found.sessions):
        echo(f"\n{session.started_at:%a %H:%M}  {session.id}", "dim")
        for text in dict.fromkeys(filter(None, [session.title, session.summary])):
            echo(f"  {_line(text)}")
    if not found.sessions:
        echo("Nothing was said.")
    echo("\nOpen promises" if found.promises else "\nNo open promises.", "bold")
    for promise in reversed(found.promises):
        who = {"user": "You", "assistant": ctx.obj.name}.get(promise.role, "Someone else")
        echo(f"  {promise.at:%Y-%m-%d}  {_line(promise.speaker or who)}: {_line(promise.text)}")
