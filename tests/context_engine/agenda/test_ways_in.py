"""The agenda through commands, routes, the stream of events and MCP."""

import asyncio
import json
from contextlib import asynccontextmanager
from datetime import date, datetime

import httpx
import pytest
from icalendar import Calendar
from typer.testing import CliRunner

from context_engine.agenda.ringing import Ringer
from context_engine.cli import app
from context_engine.errors import NotFoundError, SettingError
from context_engine.http.app import create_app
from context_engine.http.listening import listen, serving
from context_engine.people import preferences
from context_engine.transfer.adoption import adopt
from tests.fixtures.engine import query
from tests.waiting import until

KEYS = ["id", "kind", "text", "due_at", "all_day", "repeat", "state"]


@pytest.fixture
def run(configure, database_url):
    def run(*arguments, **variables):
        settings = configure(ANNIE_EMBEDDING_MODEL="off", **variables)
        output = CliRunner().invoke(app, arguments, obj=settings, catch_exceptions=False).stdout
        return json.loads(output) if "--json" in arguments else output

    return run


@pytest.fixture
async def client(engine, agenda):
    with listen("127.0.0.1", 0) as listener:
        async with (
            serving(create_app(engine), listener) as url,
            httpx.AsyncClient(base_url=url, trust_env=False, timeout=60) as client,
        ):
            yield client


def test_the_commands_add_show_and_end_in_the_users_zone(run):
    run("users", "set", "default", "--timezone", "asia/tokyo")
    text = "Café; [bold]lait[/x], " + "long " * 20 + "end"
    added = run("agenda", "add", text, "--at", "2031-05-06T09:30", "--repeat", "weekly", "--json")
    assert list(added) == KEYS
    assert (added["due_at"], added["repeat"]) == (
        "2031-05-06T09:30:00+09:00",
        "FREQ=WEEKLY;BYDAY=TU",
    )
    day = run("agenda", "add", "Rent", "--at", "2031-05-01", "--json")
    undated = run("agenda", "add", "Find a GP", "--json")
    assert run("agenda", "--json") == [day, added, undated]
    assert run("agenda", "--until", "2031-05-01", "--json") == [day]
    assert text in run("agenda")

    rent, cafe, todo = (c for c in Calendar.from_ical(run("agenda", "--ics")).walk() if "uid" in c)
    assert (rent.start, str(cafe["summary"]), todo.name) == (date(2031, 5, 1), text, "VTODO")
    assert cafe.start == datetime.fromisoformat(added["due_at"])
    assert cafe["rrule"]["freq"] == ["WEEKLY"]

    assert run("agenda", "done", day["id"], "--json")["state"] == "done"
    assert run("agenda", "cancel", added["id"], "--json")["state"] == "cancelled"
    assert run("agenda", "--json") == [undated]
    assert len(run("agenda", "--all", "--json")) == 3
    assert run("lists", "--json") == []
    with pytest.raises(NotFoundError):
        run("agenda", "done", undated["id"], "--user", "tomas")
    for wrong in (
        ("add", "Tea", "--at", "whenever"),
        ("add", "Tea", "--at", "2001-01-01T09:00"),
        ("--user", "tomas", "add", "Tea"),
    ):
        with pytest.raises(SettingError):
            run("agenda", *wrong)


def test_a_users_settings_change_one_at_a_time_and_show_no_address(run):
    change = ("users", "set", "mira", "--json")
    run(*change, "--language", "DE", "--voice", "thorsten", "--notify", "json://u:pw@localhost/a")
    assert run(*change, "--voice", "") == {
        "user": "mira",
        "language": "de",
        "timezone": None,
        "voice": None,
        "notify": 1,
    }
    for wrong in (("--language", "german!"), ("--timezone", "Mars"), ("--notify", "no://pw@x")):
        with pytest.raises(SettingError) as error:
            run(*change, *wrong)
        assert "pw" not in str(error.value)
    assert run(*change, "--notify", "")["notify"] == 0


async def test_the_asker_has_the_users_settings_below_the_clients(
    open_engine, monkeypatch, journal
):
    monkeypatch.delenv("ANNIE_TIMEZONE")
    async with open_engine(ANNIE_ENCRYPTION_KEY="correct horse battery") as engine:
        journal("s", "Hello")
        own = {
            "language": "de",
            "timezone": "Europe/Berlin",
            "addresses": ["json://u:pw@localhost"],
        }
        await preferences.change(engine.memory, "default", **own, voice="eva")
        await preferences.change(engine.memory, "mira", voice="thorsten")
        await engine.ingest()
        await adopt(engine, "mira")
        asker = await engine.asker("mira")
        assert (asker.language, asker.zone.key, asker.voice) == ("de", "Europe/Berlin", "thorsten")
        away = await engine.asker("mira", timezone="Asia/Tokyo")
        assert (away.language, away.zone.key) == ("de", "Asia/Tokyo")
        assert (await engine.asker("tomas")).language == "en"
        assert "localhost" not in str(await query(engine, "SELECT notify FROM preferences"))


@pytest.mark.parametrize(
    ("text", "at", "name", "seconds"),
    [
        ("Pasta", "9 minutes", "pasta", 540),
        ("Egg timer", "5", "egg", 300),
        ("Tea", "five", "tea", 300),
        ("10-minute timer", "in 10 minutes", None, 600),
        ("Roast", "5 pm", "roast", 9 * 3600),
        ("Roast", "noon", "roast", 4 * 3600),
    ],
)
async def test_a_typed_timer_has_a_name_and_a_length(client, agenda, text, at, name, seconds):
    await client.post("/api/agenda", json={"text": text, "at": at, "kind": "timer"})
    (timer,) = await agenda.items("default")
    assert (timer.name, timer.seconds) == (name, seconds)


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        ("every Monday at 7 pm", "Tuesday at 6 pm", "FREQ=WEEKLY;BYDAY=TU"),
        ("every Monday at 7 pm", "6 pm", "FREQ=WEEKLY;BYDAY=MO"),
        ("every month on the 5th at 9 am", "9 March", "FREQ=MONTHLY;BYMONTHDAY=9"),
        ("every weekday at 7 pm", "Friday at 6 pm", "FREQ=WEEKLY;BYDAY=MO,TU,WE,TH,FR"),
        ("every weekday at 7 pm", "Saturday at 6 pm", None),
    ],
)
async def test_a_repeat_moves_whole_or_not_at_all(client, old, new, rule):
    id = (await client.post("/api/agenda", json={"text": "Bins", "at": old})).json()["id"]
    moved = (await client.patch(f"/api/agenda/{id}", json={"at": new})).json()
    assert moved["repeat"] == rule if rule else "does not repeat on that day" in moved["detail"]


async def test_a_ticked_turn_of_a_repeat_can_be_reopened(client):
    added = (await client.post("/api/agenda", json={"text": "Bins", "at": "daily at 7 pm"})).json()
    route = f"/api/agenda/{added['id']}"
    assert (await client.post(f"{route}/done")).json()["due_at"] == "2027-03-04T19:00:00Z"
    assert (await client.post(f"{route}/reopen")).json() == added


async def test_the_routes_take_changes(client):
    async def send(method, path, **body):
        return (await client.request(method, path, json=body or None)).raise_for_status().json()

    added = await send("POST", "/api/agenda", text="Dentist", at="Friday at 3 pm", kind="event")
    moved = await send("PATCH", f"/api/agenda/{added['id']}", at="9 March")
    assert (added["due_at"], moved["due_at"]) == ("2027-03-05T15:00:00Z", "2027-03-09T15:00:00Z")
    assert await send("GET", "/api/agenda") == [moved]
    assert await send("GET", "/api/agenda?until=2027-03-05") == []
    assert await send("POST", f"/api/agenda/{added['id']}/reopen") == added
    assert await send("GET", "/api/agenda?until=2027-03-05") == [added]

    id = (await send("POST", "/api/lists", name="Shopping", text="jam"))["id"]
    jam = {"id": id, "text": "jam"}
    assert await send("GET", "/api/lists") == [{"name": "shopping", "items": [jam]}]
    await send("POST", f"/api/agenda/{id}/done")
    assert await send("GET", "/api/lists") == []
    secret = await client.post("/api/agenda", json={"text": "my password is hunter2!x"})
    assert secret.status_code == 422 and "password" in secret.text


@asynccontextmanager
async def events(client, token):
    """The list of events so far, which grows."""
    got = []

    async def read(response):
        async for line in response.aiter_lines():
            if line.startswith("data: "):
                got.append(json.loads(line[6:]))

    async with client.stream("GET", "/api/events", headers=bearer(token)) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        reading = asyncio.create_task(read(response))
        yield got
        reading.cancel()
        await asyncio.wait([reading])


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


async def test_events_reach_only_their_user_and_a_read_only_token_takes_none_away(
    engine, agenda, agenda_clock, client, receiver
):
    mira, tomas = await engine.people.add("mira"), await engine.people.add("tomas")
    watcher = await engine.people.add("mira", read_only=True)
    assert (await client.get("/api/events")).status_code == 401
    new = {"text": "tea\n\ndata: {}", "at": "in 5 minutes"}
    id = (await client.post("/api/agenda", json=new, headers=bearer(mira))).json()["id"]
    await preferences.change(engine.memory, "mira", addresses=[receiver.address])
    ringer = Ringer(agenda)

    async def delivery():
        return (await query(engine, "SELECT delivery FROM memories"))[0][0]

    async def shown():
        return await delivery() == "shown"

    async with events(client, tomas) as his, events(client, watcher) as watched:
        agenda_clock.advance(minutes=5)
        await ringer.ring("mira")
        await until(lambda: watched)
        assert await delivery() == "sending"
        async with events(client, mira) as hers:
            await until(lambda: hers)
            await until(shown)
    event = {"type": "due", "id": id, "kind": "reminder", "text": "tea data: {}", "late": False}
    assert hers == watched == [event | {"due_at": "2027-03-03T08:05:00+00:00"}]
    assert his == []
    receiver.status = 500
    await ringer.send(*await ringer.sends_due())
    assert (len(receiver.got), await delivery()) == (1, "rang")


async def test_mcp_tools_read_and_change_both(client):
    async def call(tool, /, **arguments):
        message = {"name": tool, "arguments": arguments}
        response = await client.post(
            "/mcp",
            json={"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": message},
            headers={"Accept": "application/json, text/event-stream"},
        )
        result = response.json()["result"]
        return result.get("structuredContent") or result["content"][0]["text"]

    added = await call("add_reminder", text="Bins", at="every Monday at 7 pm")
    moved = await call("move_item", id=added["id"], at="every Tuesday at 6 pm")
    assert (moved["due_at"], moved["repeat"]) == ("2027-03-09T18:00:00Z", "FREQ=WEEKLY;BYDAY=TU")
    assert await call("get_agenda") == {"items": [moved]}
    jam = await call("add_to_list", name="shopping", text="jam")
    assert (await call("get_lists"))["lists"][0]["items"] == [{"id": jam["id"], "text": "jam"}]
    assert (await call("mark_item", id=jam["id"], state="done"))["state"] == "done"
    assert "no time that I can read" in await call("add_reminder", text="Tea", at="whenever")


async def test_a_setting_that_cannot_be_used_is_named_at_the_start(open_engine):
    async with open_engine(ANNIE_NOTIFY_URL="nowhere://s3cret") as engine:
        with listen("127.0.0.1", 0) as listener, pytest.raises(SettingError, match="NOTIFY_URL"):
            async with serving(create_app(engine), listener):
                pass
        (failed,) = (check for check in await engine.checks() if "NOTIFY_URL" in check.detail)
    assert not failed.ok and "s3cret" not in failed.detail
