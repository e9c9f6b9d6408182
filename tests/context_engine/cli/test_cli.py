import json
import signal
import subprocess
import sys

import httpx
import pytest
from typer.testing import CliRunner

from context_engine.cli import app
from context_engine.errors import NotFoundError
from tests.fixtures.engine import ANNIE, START, append, line

MARKUP = "[bold]bees[/nope] :bee: \x1b[2J\x9b \u202e"


@pytest.fixture
def run(configure, database_url):
    def run(*arguments, **variables):
        settings = configure(ANNIE_EMBEDDING_MODEL="off", ANNIE_TIMEZONE="UTC", **variables)
        return CliRunner().invoke(app, arguments, obj=settings, catch_exceptions=False)

    return run


def test_ingest_counts_what_is_new_and_keeps_rejects_off_standard_output(run, journal):
    append(journal("s", "One", "Two"), b"junk\n")
    journal("t", "Three", user="tomas")
    first = run("ingest", "--json")
    assert json.loads(first.stdout) == {"sessions": 2, "messages": 3, "rejected": 1}
    assert "s.jsonl, line 5: not JSON" in first.stderr
    for command in ("ingest", "reindex"):
        again = run(command, "--json")
        assert json.loads(again.stdout) == {"sessions": 0, "messages": 0, "rejected": 0}


def test_each_command_catches_up_with_the_journals_first(run, journal):
    def fresh(id, *arguments):
        journal(id, f"I keep {id}", at=START.replace(year=2000 + len(id)))
        return json.loads(run(*arguments, "--json", ANNIE_DISTILL="off").stdout)

    assert fresh("bees", "show", "bees")["messages"][0]["text"] == "I keep bees"
    assert fresh("geese", "search", "geese")[0]["session"] == "geese"
    assert [s["title"] for s in fresh("llamas", "sessions", "--limit", "1")] == ["I keep llamas"]
    assert "I keep ferrets" in fresh("ferrets", "briefing")["text"]
    assert fresh("tortoise", "ask", "Which", "tortoise?")["sources"][0]["session"] == "tortoise"
    assert (
        json.loads(run("search", "keep", "--json", "--until", "2004").stdout)[0]["session"]
        == "bees"
    )
    assert json.loads(run("sessions", "--json", "--user", "tomas").stdout) == []


@pytest.mark.parametrize("command", ["sessions", "show s", "search bees", "briefing", "trace s"])
def test_what_was_said_reaches_the_terminal_as_plain_text(run, journal, command):
    append(journal("s", MARKUP), line(type="trace", id="r", at=START, errors=[MARKUP]))
    output = run(*command.split()).stdout
    assert "[bold]bees[/nope] :bee: \ufffd[2J\ufffd \ufffd" in output


def test_search_shows_date_and_session_and_highlights_the_match(run, journal):
    journal("s", "I keep bees here")
    assert run("search", "bee").stdout == "Wed 2026-03-04 09:00  s/m1\n  You: I keep bees here\n"
    assert (
        "\x1b[1;33mbees\x1b[0m"
        in run("search", "bee", FORCE_COLOR=1, TERM="xterm", NO_COLOR="").stdout
    )


def test_trace_and_usage_show_the_evidence(run, journal):
    trace = {
        "timings": {"first_audio_ms": 900, "stt_ms": 210.4},
        "usage": {"input_tokens": 81_000, "stt_seconds": 90},
        "context_tokens": 81_000,
        "edits": [{"type": "clear_tool_uses_20250919", "cleared_tool_uses": 3}],
        "tools": [{"name": "weather", "decision": "denied", "ms": 0, "error": None}],
        "errors": ["Claude is overloaded"],
        "iterations": [{"type": "compaction", "input_tokens": 93_000, "output_tokens": 17}],
        "cost_usd": 0.081,
    }
    path = journal("s", "Hello")
    append(path, line(type="trace", id="r1", at=START, reply="m2", **trace))
    append(path, line(type="trace", id="r2", at=START, timings="odd", usage=[1], cost_usd="free"))
    text = run("trace", "s").stdout
    for expected in (
        "stt_ms 210, first_audio_ms 900",
        "cleared_tool_uses 3",
        "decision denied",
        "Claude is overloaded",
        "Largest context: 93,017 tokens. Estimated cost: $0.0810.",
    ):
        assert expected in text
    assert json.loads(run("trace", "s", "--json").stdout)[0]["usage"] == trace["usage"]
    row = run("usage").stdout.splitlines()[1].split()
    assert row == ["2026-03-04", "2", "0", "81,000", "0", "0", "0", "1.5", "0.0", "$0.0810"]


def test_work_between_turns_is_named_and_not_counted_as_turns(run, journal):
    path = journal("s", "Hello")
    traces = {
        "reply m2": {"reply": "m2", "timings": {"snapshot_ms": 3, "heard_ms": 200}},
        "no reply: interrupted": {"timings": {"snapshot_ms": 3, "interrupted_ms": 9}},
        "no reply: failed": {"timings": {"snapshot_ms": 3}, "errors": ["Overloaded"]},
        "discarded guess": {"guess": "discarded"},
        "between turns": {"timings": {"summary_ms": 900}},
    }
    for number, trace in enumerate(traces.values()):
        append(path, line(type="trace", id=f"r{number}", at=START, backend="claude", **trace))
    text = run("trace", "s").stdout
    assert [row.split("  ")[-1] for row in text.splitlines() if row[:1] == "r"] == list(traces)
    assert "heard_ms 200, snapshot_ms 3" in text and "Largest" not in text
    assert json.loads(run("usage", "--json").stdout)[0]["turns"] == 3


def test_bad_arguments_are_refused(run):
    assert run("sessions", "--user", "../x").exit_code == 2
    assert run("search", "bees", "--limit", "0").exit_code == 2
    with pytest.raises(NotFoundError, match="annie sessions"):
        run("trace", "missing")


def test_the_engine_serves_its_own_database_and_stops_cleanly(configure, journal, annie, home):
    configure(ANNIE_EMBEDDING_MODEL="off", ANNIE_DISTILL="off")
    command = [*ANNIE, "engine", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[-1]
            journal("s", "I keep bees")
            served = httpx.get(f"{url}/api/search?q=bees", trust_env=False, timeout=60).json()
            assert [hit["text"] for hit in served] == ["I keep bees"]
            assert json.loads(annie("search", "bees", "--json").stdout)[0]["id"] == "m1"
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0
    assert not list(home.rglob("postmaster.pid"))
    assert "bees" in annie("briefing").stdout


def test_quick_commands_import_nothing_heavy():
    heavy = {"pipecat", "anthropic", "ollama", "fastapi", "pgqueuer", "numpy", "onnxruntime"}
    code = "import sys, voice.cli, context_engine.engine; print(*sys.modules)"
    assert heavy.isdisjoint(
        subprocess.check_output([sys.executable, "-c", code], text=True).split()
    )
