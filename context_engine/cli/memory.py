"""`annie memory` and `annie audit`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

import typer

from context_engine.asker import USER, Asker
from context_engine.cli import influence as influence_cli
from context_engine.cli.history import When
from context_engine.cli.terminal import (
    Json,
    Scope,
    User,
    as_user,
    echo,
    note,
    print_json,
    print_table,
    with_engine,
)
from context_engine.errors import AnnieError
from context_engine.language.text import clip
from context_engine.limits import (
    MAX_OFFSET,
)
from context_engine.memory.records import Draft, Kind, Memory, Note, Origin

if TYPE_CHECKING:
    from context_engine.engine import Engine
    from context_engine.store.audit import Entry

app = typer.Typer()
memory = typer.Typer(help="What Annie knows, and where it came from.", no_args_is_help=True)
memory.add_typer(influence_cli.app)
app.add_typer(memory, name="memory")

CLI = Origin("cli")
Id = Annotated[str, typer.Argument(metavar="ID")]
IDS_SHOWN = 3
NOTE_CHARS = 200


def _state(one: Memory, zone: ZoneInfo) -> str:
    if one.status != "active":
        return one.status
    return f"until {one.valid_to.astimezone(zone):%Y-%m-%d}" if one.valid_to else "current"


@memory.command("list")
def list_memories(
    ctx: typer.Context,
    all: Annotated[
        bool, typer.Option("--all", help="Add history, held writes and scopes.")
    ] = False,
    kind: Annotated[Kind | None, typer.Option(case_sensitive=False)] = None,
    scope: Scope = None,
    user: User = "default",
    as_json: Json = False,
) -> None:
    """List facts, rules, loops and procedures, newest first."""

    async def run(engine: "Engine", asker: Asker) -> tuple[list[Memory], ZoneInfo]:
        return await engine.memory.memories(asker, all=all, scope=scope, kind=kind), asker.zone

    hint = "No memories yet. Say “remember that…” in a call, or run `annie memory add`."
    _print(*as_user(ctx.obj, user, run), hint, as_json)


@memory.command()
def search(
    ctx: typer.Context,
    query: str,
    limit: Annotated[int, typer.Option(min=1, max=100)] = 20,
    scope: Scope = None,
    user: User = "default",
    as_json: Json = False,
) -> None:
    """Find memories and notes, best first, with those that have ended or are held."""

    async def run(engine: "Engine", asker: Asker) -> tuple[list[Memory | Note], ZoneInfo]:
        ids = await engine.searcher.saved(replace(asker, scope=scope), query, limit=limit)
        return await engine.memory.by_ids(asker, ids), asker.zone

    _print(*as_user(ctx.obj, user, run), "No memory or note is like that.", as_json)


def _print(found: Sequence[Memory | Note], zone: ZoneInfo, if_none: str, as_json: bool) -> None:
    if as_json:
        print_json(list(found))
    elif found:
        headings = ["ID", "Kind", "Since", "State", "Scope", "Subject", "Text"]
        print_table(headings, [_row(one, zone) for one in found])
    else:
        note(if_none)


def _row(one: Memory | Note, zone: ZoneInfo) -> tuple[object, ...]:
    if isinstance(one, Note):
        since, text = one.at.astimezone(zone).date(), clip(one.text or "", NOTE_CHARS)
        return one.id, "note", since, "current", one.scope, one.path, text
    since = one.valid_from.astimezone(zone).date()
    return one.id, one.kind, since, _state(one, zone), one.scope, one.subject, one.text


@memory.command()
def add(
    ctx: typer.Context,
    text: str,
    kind: Annotated[Kind, typer.Option(case_sensitive=False)] = "fact",
    subject: Annotated[str, typer.Option(help="Whom or what it is about.")] = USER,
    key: Annotated[str | None, typer.Option(help="It replaces this key's last value.")] = None,
    scope: Annotated[str | None, typer.Option(help="Recall it only in this scope.")] = None,
    user: User = "default",
    as_json: Json = False,
) -> None:
    """Save a memory."""
    draft = Draft(text, kind, subject, key, scope=scope)
    written = as_user(ctx.obj, user, lambda e, asker: e.memory.add(asker, draft, CLI), ingest=False)
    if written.outcome == "refused":
        raise AnnieError(written.message)
    if as_json:
        print_json(written)
    else:
        echo(f"{written.message.removesuffix('.')} as {written.id}.")


@memory.command()
def close(ctx: typer.Context, id: Id, user: User = "default") -> None:
    """Mark a loop as done, or a rule or fact as no longer holding. It stays as history."""
    with_engine(ctx.obj, lambda engine: engine.memory.close(user, id, CLI))
    echo(f"Closed {id}.")


@memory.command()
def reopen(ctx: typer.Context, id: Id, user: User = "default", as_json: Json = False) -> None:
    """Undo the ending of a memory. `annie memory search` finds those that have ended."""
    from context_engine.agenda import reopening

    async def run(engine: "Engine", asker: Asker) -> Memory:
        return await reopening.reopen(engine.memory, engine.agenda, asker, id, CLI)

    found = as_user(ctx.obj, user, run, ingest=False)
    if as_json:
        print_json([found])
    else:
        echo(f"{id} holds again: {found.text}")


@memory.command()
def notes(
    ctx: typer.Context, scope: Scope = None, user: User = "default", as_json: Json = False
) -> None:
    """Print the files under /memories: those that a scope sees, or else every scope's."""
    found = as_user(
        ctx.obj,
        user,
        lambda engine, asker: engine.memory.notes.files(asker, scope=scope, all=not scope),
        ingest=False,
    )
    if as_json:
        print_json(found)
        return
    for file in found:
        where = f", scope {file.scope}" if file.scope else ""
        echo(f"{file.path} (version {file.version}{where})", "bold")
        echo(f"{(file.text or '').rstrip()}\n")
    if not found:
        note("No notes yet.")


@memory.command()
def pending(ctx: typer.Context, user: User = "default", as_json: Json = False) -> None:
    """List the writes that wait for approval, oldest first."""
    found = as_user(ctx.obj, user, lambda e, asker: e.memory.pending(asker), ingest=False)
    if as_json:
        print_json(found)
    elif found:
        print_table(
            ["ID", "Kind", "Scope", "Text", "Would end", "Held because"],
            [(one.id, one.kind, one.scope, one.text, one.ends, one.why) for one in found],
        )
    else:
        note("Nothing waits for approval.")


@memory.command()
def approve(ctx: typer.Context, id: Id, user: User = "default") -> None:
    """Let a held write through."""
    with_engine(ctx.obj, lambda engine: engine.memory.approve(user, id, CLI))
    echo(f"Approved {id}.")


@memory.command()
def reject(ctx: typer.Context, id: Id, user: User = "default") -> None:
    """Turn a held write down."""
    with_engine(ctx.obj, lambda engine: engine.memory.reject(user, id, CLI))
    echo(f"Rejected {id}.")


@app.command()
def audit(
    ctx: typer.Context,
    since: When = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000)] = 100,
    offset: Annotated[int, typer.Option(min=0, max=MAX_OFFSET, help="How many to skip.")] = 0,
    user: User = "default",
    as_json: Json = False,
) -> None:
    """Show who read and wrote memory, newest first."""
    from context_engine.language.period import period

    async def run(engine: "Engine", asker: Asker) -> "tuple[list[Entry], ZoneInfo]":
        start, _ = period(since, None, asker.now())
        log = engine.memory.audit
        return await log.entries(user, since=start, limit=limit, offset=offset), asker.zone

    found, zone = as_user(ctx.obj, user, run, ingest=False)
    if as_json:
        print_json(found)
    elif found:
        print_table(
            ["When", "Who", "Action", "Outcome", "Reason", "Session", "IDs"],
            [
                (
                    f"{e.at.astimezone(zone):%Y-%m-%d %H:%M:%S}",
                    e.actor,
                    e.action,
                    e.outcome,
                    e.reason,
                    e.session,
                    _some(e.ids),
                )
                for e in found
            ],
        )
    else:
        note("The audit log is empty.")


def _some(ids: list[str]) -> str:
    return " ".join(ids[:IDS_SHOWN]) + f" +{len(ids) - IDS_SHOWN}" * (len(ids) > IDS_SHOWN)
