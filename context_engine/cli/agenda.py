"""`annie agenda` and `annie lists`."""

import sys
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from context_engine.asker import Asker
from context_engine.cli.terminal import (
    Json,
    Scope,
    User,
    as_user,
    chosen_user,
    echo,
    note,
    print_json,
    print_table,
)
from context_engine.errors import SettingError
from context_engine.memory.records import Origin
from context_engine.reach import find

if TYPE_CHECKING:
    from context_engine.agenda.records import Item
    from context_engine.engine import Engine

app = typer.Typer()
agenda = typer.Typer()
app.add_typer(agenda, name="agenda")

CLI = Origin("cli")
Id = Annotated[str, typer.Argument(metavar="ID", help="As `annie agenda` or `annie lists` shows.")]
Day = Annotated[str | None, typer.Option(help="Such as 2026-03-04 or tomorrow; included.")]


def _print(items: "list[Item]") -> None:
    from context_engine.language.saying import say_repeat
    from context_engine.language.when import end_of

    def until(item: "Item") -> str:
        end = end_of(item.repeat)
        return (
            f" until {end.astimezone(item.due_at.tzinfo):%Y-%m-%d}" if end and item.due_at else ""
        )

    rows = [
        (
            item.id,
            item.kind,
            item.due_at and f"{item.due_at:%a %Y-%m-%d{'' if item.all_day else ' %H:%M'}}",
            item.repeat and say_repeat(item.repeat) + until(item),
            "moved" if item.moved_to else item.state,
            item.text,
        )
        for item in items
    ]
    print_table(["ID", "Kind", "When", "Repeats", "State", "Text"], rows)


def _print_one(item: "Item", as_json: bool) -> None:
    return print_json(item) if as_json else _print([item])


@agenda.callback(invoke_without_command=True)
def show(
    ctx: typer.Context,
    since: Day = None,
    until: Day = None,
    all: Annotated[
        bool, typer.Option("--all", help="Add what is over, done, cancelled or moved.")
    ] = False,
    ics: Annotated[bool, typer.Option("--ics", help="Print an iCalendar file.")] = False,
    scope: Scope = None,
    user: Annotated[str, typer.Option("--user", help="Whose memory to use.")] = "default",
    as_json: Json = False,
) -> None:
    """Show timers, reminders, events and promises that are open or ahead, soonest first."""
    if command := ctx.invoked_subcommand:
        if any((since, until, all, ics, scope, as_json, user != "default")):
            raise SettingError(f"Put the options after `annie agenda {command}`.")
        return
    if ics and as_json:
        raise SettingError("Choose --ics or --json.")
    from context_engine.agenda import worded

    async def run(engine: "Engine", asker: Asker) -> "list[Item]":
        await engine.extract(asker.user)  # so that what was said in passing is there too
        return await worded.items(engine.agenda, asker, since, until, all)

    found = as_user(ctx.obj, chosen_user(ctx, user), run, scope=scope)
    if as_json:
        print_json(found)
    elif ics:
        from context_engine.agenda.ics import calendar

        sys.stdout.buffer.write(calendar(found, datetime.now(UTC)))
    elif found:
        _print(found)
    else:
        note("Nothing is on the agenda. Say “remind me…” in a call, or run `annie agenda add`.")


@agenda.command()
def add(
    ctx: typer.Context,
    text: str,
    at: Annotated[
        str | None, typer.Option(help="Such as 2026-03-04T09:00, “in 20 minutes” or “Friday at 5”.")
    ] = None,
    repeat: Annotated[
        str | None, typer.Option(help="Such as daily, weekdays or “every other Monday”.")
    ] = None,
    scope: Annotated[str | None, typer.Option(help="Keep it to this scope.")] = None,
    user: User = "default",
    as_json: Json = False,
) -> None:
    """Add a reminder. With a time, it rings."""
    from context_engine.agenda import worded

    async def run(engine: "Engine", asker: Asker) -> "Item":
        return await worded.add(engine.agenda, asker, CLI, text, at, repeat)

    _print_one(item := as_user(ctx.obj, user, run, scope=scope), as_json)
    if item.due_at and not find(ctx.obj.home):
        note("It rings only while `annie serve` or `annie engine` is running.")


@agenda.command()
def done(ctx: typer.Context, id: Id, user: User = "default", as_json: Json = False) -> None:
    """Tick something off, on the agenda or on a list. A repeat goes on."""
    item = as_user(ctx.obj, user, lambda engine, asker: engine.agenda.done(asker, id, CLI))
    _print_one(item, as_json)


@agenda.command()
def cancel(ctx: typer.Context, id: Id, user: User = "default", as_json: Json = False) -> None:
    """Call something off with all its repeats, or take it off a list."""
    item = as_user(ctx.obj, user, lambda engine, asker: engine.agenda.cancel(asker, id, CLI))
    _print_one(item, as_json)


@app.command()
def lists(
    ctx: typer.Context, scope: Scope = None, user: User = "default", as_json: Json = False
) -> None:
    """Show the lists, with their open items."""
    found = as_user(ctx.obj, user, lambda engine, asker: engine.agenda.lists(asker), scope=scope)
    if as_json:
        return print_json(found)
    for one in found:
        echo(one.name, "bold")
        for item in one.items:
            echo(f"  {item.id}  {item.text}")
    return None if found else note("No lists yet. Say “add milk to my shopping list” in a call.")
