"""Import and export through the commands and the API."""

import io
import json
import zipfile
from html import escape

import httpx
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from context_engine.activity import live_call
from context_engine.errors import AnnieError
from context_engine.http import transfer as routes
from context_engine.http.app import create_app
from context_engine.http.listening import listen, serving
from context_engine.memory.records import Draft, Origin
from context_engine.transfer import markdown
from context_engine.transfer.exporting import export_folder
from context_engine.transfer.importing import import_paths
from tests.fixtures.engine import START, append, line, message, query
from tests.fixtures.exports import chat, chatgpt, vtt, zipped


@pytest.fixture
async def client(engine):
    with listen("127.0.0.1", 0) as listener:
        async with (
            serving(create_app(engine, "mira"), listener) as url,
            httpx.AsyncClient(base_url=url, trust_env=False, timeout=60) as client,
        ):
            yield client


def test_the_commands_import_once_and_name_what_they_cannot_read(annie, open_engine, home):
    (home / "a.json").write_text(json.dumps([chatgpt("a", "I keep bees.", "Lovely."), {}]))
    (home / "[red]odd.csv").write_text("a,b\n")
    first = annie("import", "a.json", "--json")
    counts = json.loads(first.stdout)
    assert [counts[name] for name in ("sessions", "messages", "rejected")] == [1, 2, 1]
    assert (first.returncode, first.stderr) == (0, "Skipped a.json: record 2: holds no messages.\n")

    with live_call(home):
        again = annie("import", "a.json", "[red]odd.csv")
    assert "A call is live" in again.stderr
    assert (again.returncode, "New messages: 0." in again.stdout) == (1, True)
    assert "Skipped [red]odd.csv: is in an unknown format" in again.stderr
    assert annie("import", "missing.json").returncode == 2
    assert annie("import", "a.json", "--encoding", "zip").returncode == 2

    (home / "inbox").mkdir()
    (home / "inbox/talk.vtt").write_text(vtt("Hello."))
    counts = json.loads(annie("ingest", "--json").stdout)
    assert counts == {"sessions": 1, "messages": 1, "rejected": 0}
    assert json.loads(annie("export", "out", "--json").stdout) == {"sessions": 2, "messages": 3}


async def everything(engine, user):
    tables = {
        "sessions": "started_at, timezone, source, title, scope, continues, ended_at, end_reason",
        "messages": "id, rev, at, role, speaker, text, interrupted",
        "records": "id, body",
        "forgotten": "id",
    }
    return {
        table: await query(
            engine,
            f"SELECT session_id, {columns} FROM {table} WHERE user_id = $1 ORDER BY 1, "
            + ("position" if table == "messages" else "2"),
            user,
        )
        for table, columns in tables.items()
    }


async def test_an_export_restores_every_record(engine, journal, tmp_path):
    path = journal("Call:1", "Hi", ("assistant", "Hello"), scope="work", timezone="Asia/Kolkata")
    append(path, message("m1", "Hi there", rev=2, speaker="Zoë", interrupted=True))
    append(path, line(type="tool", id="t1", at=START, name="search", input={"query": "bees"}))
    append(path, line(type="summary", id="s1", at=START, through="m2", text="A greeting."))
    append(path, line(type="trace", id="r1", at=START, reply="m2", timings={"llm_ms": 80}))
    append(path, line(type="forgotten", id="m7"))
    elsewhere = journal("call_1", "From another host", title="../../Trip", continues="Call:1")
    journal("other", "Someone else's words", user="tomas")
    await engine.ingest()
    elsewhere.unlink()

    counts = await export_folder(engine, "default", out := tmp_path / "out")
    assert (counts.sessions, counts.messages) == (2, 3)
    files = [path for path in out.rglob("*") if path.is_file()]
    assert {path.stat().st_mode & 0o777 for path in files} == {0o600}
    assert not any(b"Someone else" in path.read_bytes() for path in files)
    (page,) = out.glob("conversations/*Call_1*.md")
    assert "**Zoë** (09:00, interrupted)\n\n> Hi there\n" in page.read_text()

    report = await import_paths(engine, "mira", {out: "out"})
    assert (report.ok, report.sessions, report.messages, report.rejected) == (True, 2, 3, 0)
    assert await everything(engine, "mira") == await everything(engine, "default")
    assert (await import_paths(engine, "mira", {out: "out"})).known == 2
    with pytest.raises(AnnieError, match="not empty"):
        await export_folder(engine, "default", out)


async def test_an_export_restores_notes_and_memories_with_their_history(engine, journal, tmp_path):
    journal("bees", "I keep two hives.")
    await engine.ingest()
    memory, origin = engine.memory, Origin("cli")
    hives = await memory.add("default", Draft("Keeps two hives", sources=[("bees", "m1")]), origin)
    await memory.edit("default", hives.id, "Keeps three hives", origin)
    await memory.add("default", Draft("Be brief", kind="rule", scope="work"), origin)
    await memory.add("default", Draft("Honey is half price"), Origin("model", tainted=True))
    for text in ("Feed them in March.", "Feed them in April."):
        command = {"command": "create", "path": "/memories/bees.md", "file_text": text}
        await memory.notes.run("default", command, origin)

    await export_folder(engine, "default", out := tmp_path / "out")
    report = await import_paths(engine, "mira", {out: "out"})
    assert (report.ok, report.memories, report.rejected) == (True, 6, 0)
    assert await memory.dump("mira") == await memory.dump("default")
    assert (await import_paths(engine, "mira", {out: "out"})).memories == 0


async def test_the_page_uploads_and_downloads_as_its_own_user(client, engine):
    async def body():
        data = zipped({"Standup 2024-01-15.vtt": vtt("Mira: Tea?", "Ravi: Yes.")})
        yield data[:50]
        yield data[50:]

    query_string = {"name": "../../talks.zip", "me": "Mira"}
    report = (await client.post("/api/import", params=query_string, content=body())).json()
    assert (report["ok"], report["messages"], report["formats"]) == (True, 2, {"webvtt": 1})
    assert report["notes"][0]["file"] == "../../talks.zip/Standup 2024-01-15.vtt"
    assert await query(engine, "SELECT user_id, role FROM messages ORDER BY position") == [
        ("mira", "user"),
        ("mira", "other"),
    ]

    download = await client.get("/api/export")
    assert download.headers["content-disposition"].startswith('attachment; filename="annie-mira-')
    assert zipfile.ZipFile(io.BytesIO(download.content)).testzip() is None
    again = (await client.post("/api/import", content=download.content)).json()
    assert (again["known"], again["messages"], again["rejected"]) == (1, 0, 0)


async def test_bad_uploads_are_refused_with_the_reason(client, outage, monkeypatch):
    report = (await client.post("/api/import?name=a.pdf", content=b"%PDF-1.7")).json()
    assert (report["ok"], report["skipped"]) == (False, [{"file": "a.pdf", "reason": "is a PDF"}])
    async with outage():
        assert (await client.post("/api/import", json=chat("Hi"))).status_code == 503
        assert (await client.get("/api/export")).status_code == 503
    monkeypatch.setattr(routes, "MAX_UPLOAD_BYTES", 10)
    assert (await client.post("/api/import", json=chat("Hi"))).status_code == 413


MARKUP = [*"ab1 .-+*_`#>=|~[]()!<&;:\\", "\n", "amp", "<b>", "    "]


@given(st.lists(st.sampled_from(MARKUP), max_size=12).map("".join))
@example("![x](y.png) <script>a</script> &amp; **b**\n===\n1. c\n\n    d\n[e]: f")
def test_markdown_renders_speech_as_itself(text):
    html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown.escape(text))
    for tag in ("<p>", "</p>", "<br />"):
        html = html.replace(tag, " ")
    assert html.split() == escape(text, quote=False).split()


async def test_an_importers_own_remarks_reach_the_report(engine, tmp_path):
    path = tmp_path / "chat.txt"
    path.write_text("24/03/2026, 14:05 - A: Hi\n24/03/2026, 14:06 - A: <Media omitted>\n")
    report = await import_paths(engine, "default", {path: path.name})
    assert any("left out: 1" in remark for remark in report.remarks())
