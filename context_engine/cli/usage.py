"""Commands that show how calls went and what they cost: `trace` and `usage`."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer

from context_engine.cli.history import SessionId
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
    MAX_DAYS,
)

app = typer.Typer()


def _plain(value: object) -> str:
    """Any value on one line, since any program may write a trace, in any shape."""
    if isinstance(value, dict):
        return ", ".join(f"{k} {_plain(v)}" for k, v in value.items() if v not in (None, "", []))
    if isinstance(value, list):
        return "; ".join(map(_plain, value))
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.5f}".rstrip("0").rstrip(".")
    return f"{value:,}" if type(value) is int else " ".join(str(value).split())


def _turn(trace: dict[str, Any]) -> Iterator[tuple[str, str]]:
    known = (
        "model",
        "timings",
        "context_tokens",
        "usage",
        "iterations",
        "edits",
        "recall",
        "tools",
    )
    last = ("cost_usd", "errors")
    others = trace.keys() - {*known, *last, "type", "id", "rev", "at", "reply", "backend"}
    for name in (*known, *sorted(others), *last):
        if value := trace.get(name):
            if name == "timings" and isinstance(value, dict):
                value = dict(sorted(value.items(), key=_order))
            elif name == "uses" and isinstance(value, list):
                value = f"{len(value)} (`annie memory why` lists them)"
            yield f"  {_plain(name):15} {_plain(value)}", "red" if name == "errors" else ""


def _outcome(trace: dict[str, Any]) -> str:
    timings = trace["timings"] if isinstance(trace.get("timings"), dict) else {}
    if trace.get("reply"):
        return f"reply {_plain(trace['reply'])}"
    if trace.get("guess") == "discarded":
        return "discarded guess"
    if "backend" in trace and "snapshot_ms" not in timings:
        return "between turns"
    if trace.get("errors"):
        return "no reply: failed"
    return "no reply: interrupted" if "interrupted_ms" in timings else "no reply"


def _order(stage: tuple[str, object]) -> tuple[bool, float]:
    """The stages as they happened, and then the durations."""
    return stage[0] in ("snapshot_ms", "summary_ms"), _number(stage[1])


def _number(value: object) -> float:
    return value if isinstance(value, int | float) else 0


def _largest_context(trace: dict[str, Any]) -> float:
    """`context_tokens` is the size after any compaction, which read more."""
    passes = trace["iterations"] if isinstance(trace.get("iterations"), list) else []
    sizes = [sum(map(_number, one.values())) for one in passes if isinstance(one, dict)]
    return max([_number(trace.get("context_tokens")), *sizes])


@app.command()
def trace(ctx: typer.Context, id: SessionId, user: User = "default", as_json: Json = False) -> None:
    """Show each turn's timings, tokens, context edits, tool calls and errors."""
    from context_engine.store.usage import amount

    traces = as_user(ctx.obj, user, lambda engine, asker: engine.trace(asker, id))
    if as_json:
        print_json(traces)
        return
    for one in traces:
        echo(f"{_plain(one['id'])}  {one['at'][:19].replace('T', ' ')}  {_outcome(one)}", "bold")
        for line, style in _turn(one):
            echo(line, style)
    if not traces:
        note("This session has no traces.")
        return
    peak = max(map(_largest_context, traces))
    cost = sum(amount(one, "cost_usd") for one in traces)
    largest = f"Largest context: {peak:,.0f} tokens. " if peak else ""
    echo(f"\n{largest}Estimated cost: ${cost:,.4f}.")


@app.command()
def usage(
    ctx: typer.Context,
    days: Annotated[int | None, typer.Option(min=1, max=MAX_DAYS, help="Default: all.")] = None,
    user: User = "default",
    as_json: Json = False,
) -> None:
    """Show tokens, speech minutes and estimated cost by day, jobs included."""
    found = as_user(ctx.obj, user, lambda engine, asker: engine.usage(asker, days=days))
    if as_json:
        print_json(found)
        return
    if not found:
        note("Nothing has been used yet.")
        return
    columns = {
        "Turns": ("turns", "{:,}"),
        "Jobs": ("jobs", "{:,}"),
        "Tokens in": ("input_tokens", "{:,}"),
        "Out": ("output_tokens", "{:,}"),
        "Cache read": ("cache_read_tokens", "{:,}"),
        "Cache write": ("cache_write_tokens", "{:,}"),
        "Min. heard": ("stt_minutes", "{:,.1f}"),
        "Min. spoken": ("tts_minutes", "{:,.1f}"),
        "Cost": ("cost_usd", "${:,.4f}"),
    }
    groups = [*((str(day.day), [day]) for day in found), ("Total", found)]
    rows = [
        [label, *(form.format(sum(getattr(d, f) for d in group)) for f, form in columns.values())]
        for label, group in groups
    ]
    print_table(["Day", *columns], rows)
    echo("Costs are estimates, from the ANNIE_PRICE_ settings at the time.", "dim")
