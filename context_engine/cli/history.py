"""What was said: `sessions`, `show`, `search`, `ask`, `briefing`, `profile`."""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from context_engine.asker import Asker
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
from context_engine.errors import MemoryUnavailableError
from context_engine.language.text import safe
from context_engine.limits import (
    MAX_HITS,
    MAX_OFFSET,
)

if TYPE_CHECKING:
    from context_engine.briefing.compose import Briefing
    from context_engine.engine import Engine
    from context_engine.recall.hit import Hit

app = typer.Typer()

#: Of a long note, only the part that matches is printed.
NOTE_CHARS = 400

SessionId = Annotated[str, typer.Argument(metavar="ID", help="As `annie sessions` lists it.")]
When = Annotated[str | None, typer.Option(help="Such as 2026-03-04 or yesterday; included.")]


def _speaker(role: str, speaker: str | None, assistant: str) -> str:
    name = speaker or {"user": "You", "assistant": assistant}.get(role, "Someone else")
    return safe(" ".join(name.split()))


def _indented(text: str) -> str:
    """Further lines are set in, so that none can pass for another message."""
    return safe(text).replace("\n", "\n    ")


def _print_hits(hits: "list[Hit]", assistant: str) -> None:
    from context_engine.recall.excerpts import excerpt

    for hit in hits:
        echo(f"{hit.at:%a %Y-%m-%d %H:%M}  {' '.join(hit.source.split())}", "dim")
        who = _speaker(hit.role, hit.speaker, assistant) if hit.session else hit.kind.capitalize()
        hit = excerpt(hit, NOTE_CHARS) if hit.kind == "note" else hit
        line, done = Text(f"  {who}: "), 0
        for start, end in [*hit.spans, (len(hit.text), len(hit.text))]:
            line.append(_indented(hit.text[done:start]))
            line.append(_indented(hit.text[start:end]), "bold yellow")
            done = end
        echo(line.append(f" ({_indented(hit.remark)})", "dim") if hit.remark else line)


@app.command()
def sessions(
    ctx: typer.Context,
    limit: Annotated[int | None, typer.Option(min=1, max=MAX_OFFSET, help="Default: all.")] = None,
    user: User = "default",
    as_json: Json = False,
) -> None:
    """List sessions, newest first."""
    found = as_user(ctx.obj, user, lambda engine, asker: engine.sessions(asker, limit=limit))
    if as_json:
        print_json(found)
    elif found:
        rows = [(s.id, f"{s.started_at:%a %Y-%m-%d %H:%M}", s.messages, s.title) for s in found]
        print_table(["Session", "Started", "Messages", "Title"], rows)
    else:
        note("No sessions yet.")


@app.command()
def show(ctx: typer.Context, id: SessionId, user: User = "default", as_json: Json = False) -> None:
    """Print one transcript."""
    transcript = as_user(ctx.obj, user, lambda engine, asker: engine.show(asker, id))
    if as_json:
        print_json(transcript)
        return
    echo(_indented(transcript.title or transcript.id), "bold")
    if transcript.summary:
        echo(transcript.summary, "dim")
    today = None
    for said in transcript.messages:
        if today != (today := said.at.date()):
            echo(f"\n{said.at:%A %Y-%m-%d}", "dim")
        speaker = (f"{_speaker(said.role, said.speaker, ctx.obj.name)}: ", "bold")
        cut = (" (interrupted)" * said.interrupted, "dim")
        echo(Text.assemble((f"{said.at:%H:%M} ", "dim"), speaker, _indented(said.text), cut))


@app.command()
def search(
    ctx: typer.Context,
    query: Annotated[list[str], typer.Argument(metavar="QUERY", help="Words, or a question.")],
    limit: Annotated[int, typer.Option(min=1, max=MAX_HITS)] = 10,
    since: When = None,
    until: When = None,
    scope: Scope = None,
    user: User = "default",
    as_json: Json = False,
) -> None:
    """Find messages, memories and notes, best first."""
    from context_engine.language.period import period

    async def run(engine: "Engine", asker: Asker) -> "list[Hit]":
        start, end = period(since, until, asker.now())
        text = " ".join(query)
        await engine.searcher.top_up(asker.user)
        hits = await engine.search(asker, text, limit=limit, since=start, until=end, scope=scope)
        if hits or as_json or start or end:
            return hits
        near = await engine.searcher.nearest(replace(asker, scope=scope), text, limit=limit)
        saved = await engine.memory.by_ids(asker, [hit.id for hit in near])
        ended = {one.id for one in saved if not getattr(one, "current", True)}
        if hits := [hit for hit in near if hit.id not in ended]:
            engine.memory.audit.later(asker, "search", (hit.source for hit in hits))
            note("Nothing matches. These memories and notes are the nearest in meaning.")
        return hits

    hits = as_user(ctx.obj, user, run)
    if as_json:
        print_json(hits)
    elif hits:
        _print_hits(hits, ctx.obj.name)
    else:
        note("Nothing found.")


@app.command()
def ask(
    ctx: typer.Context,
    question: Annotated[list[str], typer.Argument(metavar="QUESTION")],
    scope: Scope = None,
    user: User = "default",
    as_json: Json = False,
) -> None:
    """Answer a question from what was said, with the sources."""
    text = " ".join(question)
    answer = as_user(ctx.obj, user, lambda engine, asker: engine.ask(asker, text, scope=scope))
    if as_json:
        print_json(answer)
        return
    echo(answer.answer, "bold")
    if answer.sources:
        echo()
        _print_hits(answer.sources, ctx.obj.name)


@app.command()
def briefing(
    ctx: typer.Context, scope: Scope = None, user: User = "default", as_json: Json = False
) -> None:
    """Print what the next call would start with."""

    async def run(engine: "Engine") -> "Briefing":
        with suppress(MemoryUnavailableError):  # the briefing's status says so
            await engine.ingest(user)
        return await engine.briefing(await engine.asker(user, actor="cli"), scope=scope)

    result = with_engine(ctx.obj, run)
    if as_json:
        print_json(result)
    elif result.text:
        echo(result.text)
    elif result.status == "off":
        note("ANNIE_MEMORY is off, so calls start with no briefing.")
    else:
        note("Nothing to tell yet." if result.status == "empty" else "Memory is unavailable.")


@app.command()
def profile(
    ctx: typer.Context, scope: Scope = None, user: User = "default", as_json: Json = False
) -> None:
    """Print what every call is told about the user."""
    lines = as_user(ctx.obj, user, lambda engine, asker: engine.profile(asker, scope=scope))
    if as_json:
        print_json(lines)
    elif lines:
        rows = [(one.topic, f"{one.said_at:%Y-%m-%d}", one.text, one.id) for one in lines]
        print_table(["Topic", "Said", "Text", "ID"], rows)
    else:
        note("Nothing is known yet.")
