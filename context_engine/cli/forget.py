"""`annie forget`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from context_engine.asker import Asker
from context_engine.cli.terminal import Json, User, as_user, echo, note, print_json, with_engine
from context_engine.errors import AnnieError, SettingError
from transcripts.records import Address

if TYPE_CHECKING:
    from context_engine.engine import Engine
    from context_engine.forget.plan import Plan

app = typer.Typer()


@app.command()
def forget(
    ctx: typer.Context,
    session: Annotated[str | None, typer.Option(metavar="ID", help="A whole session.")] = None,
    matching: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="All that holds these letters, in any case or accent."),
    ] = None,
    whole_words: Annotated[
        bool, typer.Option("--whole-words", help="With --matching: not inside longer words.")
    ] = False,
    message: Annotated[
        list[str] | None, typer.Option(metavar="SESSION/ID", help="A message. May be repeated.")
    ] = None,
    memory: Annotated[
        str | None, typer.Option(metavar="ID", help="A memory, and the messages it came from.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="All of this user's data.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Erase without asking.")] = False,
    user: User = "default",
    as_json: Json = False,
) -> None:
    """Show what would be forgotten, ask, and erase it for good."""
    if sum(value is not None for value in (session, matching, message, memory)) + everything != 1:
        raise SettingError("Give one of --session, --matching, --message, --memory and --all.")

    async def look(engine: "Engine", asker: Asker) -> "Plan":

        plan = await engine.forgetting.plan(
            asker,
            matching=matching,
            whole_words=whole_words,
            messages=map(Address.parse, message or ()),
            session=session,
            memory=memory,
            everything=everything,
        )
        _show(plan, err=as_json)
        return await engine.forgetting.erase(plan) if yes else plan

    plan = as_user(ctx.obj, user, look)
    can_ask = sys.stdin is not None and sys.stdin.isatty()
    if plan and not yes and can_ask and _agrees():
        plan = with_engine(ctx.obj, lambda engine: engine.forgetting.erase(plan))
    if as_json:
        print_json(plan)
    if plan.erased:
        echo(f"Erased {plan.describe()}, from the journals too.", "green", err=as_json)
        note(_beyond_reach(ctx.obj.home / "inbox"))
    elif plan:
        remedy = "" if can_ask else " There is no terminal to ask at, so pass --yes to erase."
        raise AnnieError(f"Nothing was erased.{remedy}")


def _agrees() -> bool:
    with suppress(typer.Abort):
        return typer.confirm("Erase for good?", err=True)
    return False


def _show(plan: "Plan", *, err: bool) -> None:
    if not plan:
        note("Nothing to forget.")
        return
    for item in plan.preview:
        line = f"{item.at:%Y-%m-%d %H:%M}  {item.kind:7}  {' '.join(item.id.split())}  {item.text}"
        echo(line, err=err)
    counts = ", ".join(f"{name}: {count:,}" for name, count in plan.counts if count)
    echo(f"To be erased in all ({counts}).", "bold", err=err)


def _beyond_reach(inbox: Path) -> str:
    originals = f", your own files in {inbox}" if any(inbox.glob("[!_.]*")) else ""
    return f"Not reached: backups, exports{originals}, and what a cloud service was sent."
