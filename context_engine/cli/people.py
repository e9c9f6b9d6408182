"""`annie users` and `annie store`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from context_engine.cli.terminal import (
    Json,
    User,
    echo,
    note,
    print_json,
    print_table,
    user_name,
    with_engine,
)
from context_engine.errors import NotFoundError, SettingError
from context_engine.reach import find
from context_engine.settings import EngineSettings, is_local, origins

if TYPE_CHECKING:
    from context_engine.engine import Engine

app = typer.Typer()
users = typer.Typer(help="People's tokens, and their own settings.", no_args_is_help=True)
store = typer.Typer(help="Which database this home uses.", no_args_is_help=True)
app.add_typer(users, name="users")
app.add_typer(store, name="store")

Name = Annotated[str, typer.Argument(callback=user_name)]
ReadOnly = Annotated[bool, typer.Option("--read-only", help="No calls and no changes.")]
Url = Annotated[
    str | None, typer.Option(help="Annie's address for the phone. Default: ANNIE_PUBLIC_URL.")
]


@users.command()
def add(
    ctx: typer.Context,
    name: Name,
    read_only: ReadOnly = False,
    adopt: Annotated[
        bool | None, typer.Option(help="Take over default's history. The first user is asked.")
    ] = None,
    url: Url = None,
    user: User = "default",
    as_json: Json = False,
) -> None:
    """Print a new token for a user, once. From then on, every request needs a token."""
    from context_engine.transfer import adoption

    address = _address(ctx.obj, url)

    async def run(engine: "Engine") -> bool:
        first = not await engine.people.tokens()
        token = await engine.people.add(name, read_only=read_only)
        if as_json:
            print_json({"user": name, "token": token})
        else:
            echo(f"{name}'s token, which is not shown again:\n\n    {token}\n")
            _show_link(address, await engine.people.invite(name, read_only=read_only))
        if first:
            note("Every request now needs a token. Commands run on this machine do not.")
        wanted = first if adopt is None else adopt
        return wanted and name != "default" and await adoption.has_history(engine, "default")

    if with_engine(ctx.obj, run):
        question = f"Is the history so far {name}'s?"
        if adopt or (sys.stdin.isatty() and typer.confirm(question, default=True, err=True)):
            adopt_history(ctx, name)
        else:
            note(f"The history so far stays default's. To move it: annie users adopt {name}")


@users.command("adopt")
def adopt_history(ctx: typer.Context, name: Name, user: User = "default") -> None:
    """Move default's transcripts, notes and memories to a user who has none yet."""
    from context_engine.transfer.adoption import adopt

    with_engine(ctx.obj, lambda engine: adopt(engine, name))
    note(f"The history is now {name}'s. Give commands --user {name} to reach it.")


@users.command()
def link(
    ctx: typer.Context,
    name: Name,
    read_only: ReadOnly = False,
    url: Url = None,
    user: User = "default",
    as_json: Json = False,
) -> None:
    """Show a link and a QR code that sign one browser in."""
    address = _address(ctx.obj, url)
    code = with_engine(ctx.obj, lambda engine: engine.people.invite(name, read_only=read_only))
    if as_json:
        print_json({"user": name, "link": _link(address, code)})
    else:
        _show_link(address, code)


@users.command("set")
def set_preferences(
    ctx: typer.Context,
    name: Name,
    language: Annotated[str | None, typer.Option(help="Such as de or pt-br.")] = None,
    timezone: Annotated[str | None, typer.Option(help="Such as Europe/Paris.")] = None,
    voice: Annotated[str | None, typer.Option(help="A voice of the service in use.")] = None,
    notify: Annotated[
        list[str] | None,
        typer.Option(metavar="URL", help="An Apprise address for reminders. Repeat it for more."),
    ] = None,
    user: User = "default",
    as_json: Json = False,
) -> None:
    """Change a person's own settings, and show them. An empty value unsets one."""
    from context_engine.people.preferences import Preferences, change

    async def run(engine: "Engine") -> Preferences:
        return await change(
            engine.memory, name, language=language, timezone=timezone, voice=voice, addresses=notify
        )

    own = with_engine(ctx.obj, run)
    if as_json:
        print_json(own)
    else:
        print_table(["User", "Language", "Zone", "Voice", "Addresses"], [[*dict(own).values()]])
    if timezone and ctx.obj.timezone:
        note("ANNIE_TIMEZONE is set, and comes before anyone's own zone.")


@users.command("list")
def list_tokens(ctx: typer.Context, user: User = "default", as_json: Json = False) -> None:
    """List everyone's tokens, without their secrets."""
    tokens = with_engine(ctx.obj, lambda engine: engine.people.tokens())
    if as_json:
        return print_json(tokens)
    if not tokens:
        return note("Nobody has a token. `annie users add NAME` makes one.")
    rows = [
        (
            token.user,
            token.id,
            token.kind,
            "revoked" if token.revoked_at else "read-only" if token.read_only else "full",
            f"{token.created_at.astimezone(ctx.obj.zone()):%Y-%m-%d %H:%M}",
        )
        for token in tokens
    ]
    return print_table(["User", "Id", "Kind", "Access", "Made"], rows)


@users.command()
def revoke(
    ctx: typer.Context,
    name: Name,
    id: Annotated[str | None, typer.Option(help="Only this token, as `list` shows it.")] = None,
    user: User = "default",
    as_json: Json = False,
) -> None:
    """Revoke a user's tokens and end their connections. Their history stays."""
    from context_engine.people.tokens import ID_CHARS

    if id is not None and (len(id) != ID_CHARS or not id.isalnum()):
        raise SettingError(f"--id is the {ID_CHARS} characters that `annie users list` shows.")
    count = with_engine(ctx.obj, lambda engine: engine.people.revoke(name, (id or "").lower()))
    if not count:
        which = f" with the id {id}" if id else ""
        raise NotFoundError(f"{name} has no live token{which}. See `annie users list`.")
    if as_json:
        print_json({"user": name, "revoked": count})
    else:
        echo(f"Tokens of {name} revoked: {count}.")


@store.command()
def accept(ctx: typer.Context, user: User = "default") -> None:
    """Go on with the database that is set now, although this home has used another."""
    from context_engine.cli.running import report
    from context_engine.store.schema import forget_store

    async def run(engine: "Engine") -> None:
        report(await engine.ingest(), as_json=False)
        if not await engine.people.refresh() and engine.people.closed:
            note("This database has no token. Give each person a new one: annie users add NAME")
        dumps = engine.settings.home / "dumps"
        if dumps.is_dir():
            note(f"To restore notes and memories: annie import {dumps}/NAME/FILE --user NAME")

    forget_store(ctx.obj.home)
    with_engine(ctx.obj, run)


def _address(settings: EngineSettings, url: str | None) -> str:
    try:
        addresses = origins(url) if url else settings.public_url
    except ValueError as error:
        raise SettingError(f"--url {error}.") from None
    usual = f"{'https' if settings.tls_cert else 'http'}://127.0.0.1:7860"
    if running := find(settings.home):  # "every interface" is no address for a browser
        usual = running.url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
    return (addresses or usual).partition(",")[0]


def _link(address: str, code: str) -> str:
    # Browsers do not send a fragment, so no proxy logs the code.
    return f"{address}/#sign-in={code}"


def _show_link(address: str, code: str) -> None:
    import segno

    from context_engine.people.tokens import CODE_MINUTES

    echo(f"This link signs one browser in, within {CODE_MINUTES} minutes:\n")
    echo(f"    {_link(address, code)}\n")
    utf8 = (sys.stdout.encoding or "").lower().startswith("utf")
    segno.make(_link(address, code), error="l").terminal(compact=utf8, border=2)
    if is_local(address):
        note("A phone needs another address: set ANNIE_PUBLIC_URL or --url. See docs/people.md.")
