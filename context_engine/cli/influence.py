"""`annie memory why`, `impact`, `top` and `chain`."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from context_engine.asker import Asker
from context_engine.cli.history import When
from context_engine.cli.terminal import (
    Json,
    User,
    as_user,
    echo,
    note,
    print_json,
    print_table,
)
from context_engine.limits import (
    MAX_DEPTH,
    MAX_LINKS,
    MAX_OFFSET,
)

if TYPE_CHECKING:
    from context_engine.memory.influence import Link, Window

app = typer.Typer()

Id = Annotated[
    str, typer.Argument(metavar="ID", help="A message as session/id, a memory, or a note's path.")
]
Limit = Annotated[int, typer.Option(min=1, max=MAX_LINKS)]
Offset = Annotated[int, typer.Option(min=0, max=MAX_OFFSET, help="How many to skip.")]
LINE_CHARS = 100


def _window(
    since: str | None, until: str | None, limit: int, offset: int, asker: Asker
) -> "Window":
    from context_engine.language.period import period
    from context_engine.memory.influence import Window

    start, end = period(since, until, asker.now())
    return Window(since=start, until=end, limit=limit, offset=offset)


def _score(score: float | None) -> str:
    return "" if score is None else f"{score:.2f}"


def _print_links(links: "list[Link]", as_json: bool) -> None:
    if as_json:
        print_json(links)
    elif links:
        print_table(
            ["Used", "How", "Score", "Kind", "ID", "Text"],
            [
                (f"{x.used_at:%Y-%m-%d %H:%M}", x.how, _score(x.score), x.kind, x.id, x.text)
                for x in links
            ],
        )
    else:
        note("No uses are recorded.")


@app.command()
def why(
    ctx: typer.Context,
    id: Id,
    since: When = None,
    until: When = None,
    limit: Limit = 50,
    offset: Offset = 0,
    user: User = "default",
    as_json: Json = False,
) -> None:
    """Show what influenced a reply, a memory or a note."""
    window = partial(_window, since, until, limit, offset)
    links = as_user(
        ctx.obj, user, lambda engine, asker: engine.influence.why(asker, id, window(asker))
    )
    _print_links(links, as_json)


@app.command()
def impact(
    ctx: typer.Context,
    id: Id,
    since: When = None,
    until: When = None,
    limit: Limit = 50,
    offset: Offset = 0,
    user: User = "default",
    as_json: Json = False,
) -> None:
    """Show what a message, a memory or a note has influenced."""
    window = partial(_window, since, until, limit, offset)
    links = as_user(
        ctx.obj, user, lambda engine, asker: engine.influence.impact(asker, id, window(asker))
    )
    _print_links(links, as_json)


@app.command()
def top(
    ctx: typer.Context,
    since: When = None,
    until: When = None,
    limit: Limit = 20,
    offset: Offset = 0,
    user: User = "default",
    as_json: Json = False,
) -> None:
    """List what has been used most."""
    window = partial(_window, since, until, limit, offset)
    found = as_user(ctx.obj, user, lambda engine, asker: engine.influence.top(asker, window(asker)))
    if as_json:
        print_json(found)
    elif found:
        rows = [(x.uses, _score(x.score), x.kind, x.id, x.text) for x in found]
        print_table(["Uses", "Score", "Kind", "ID", "Text"], rows)
    else:
        note("No uses are recorded.")


@app.command()
def chain(
    ctx: typer.Context,
    id: Id,
    depth: Annotated[int, typer.Option(min=1, max=MAX_DEPTH, help="The most steps in a path.")] = 4,
    direction: Literal["why", "impact", "both"] = "both",
    since: When = None,
    until: When = None,
    limit: Limit = 50,
    offset: Offset = 0,
    user: User = "default",
    as_json: Json = False,
) -> None:
    """Follow influence across several steps, back to causes and on to effects."""
    window = partial(_window, since, until, limit, offset)
    chains = as_user(
        ctx.obj,
        user,
        lambda engine, asker: engine.influence.chain(
            asker, id, window(asker), depth=depth, direction=direction
        ),
    )
    if as_json:
        print_json(chains)
        return
    for found in chains:
        echo(id, "bold")
        arrow = "<-" if found.direction == "why" else "->"
        for level, step in enumerate(found.steps, 1):
            line = f"{arrow} {step.id} ({step.how}): {step.text[:LINE_CHARS]}"
            echo("  " * level + " ".join(line.split()))
    if not chains:
        note("No uses are recorded.")
