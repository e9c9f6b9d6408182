"""Every date is read in the zone of whoever asks."""

from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import httpx
import pytest

from context_engine.errors import SettingError
from context_engine.http.app import create_app
from context_engine.language.forgetting import forget_request
from context_engine.mcp.tools import Access, Search, search_sessions
from tests.fixtures.engine import START

LA, TOKYO = "America/Los_Angeles", "Asia/Tokyo"


@pytest.fixture
async def engine(open_engine, monkeypatch):
    """An engine with no ANNIE_TIMEZONE, on a machine that is on UTC."""
    monkeypatch.setattr("tzlocal.get_localzone_name", lambda: "UTC")
    async with open_engine(ANNIE_TIMEZONE="") as engine:
        yield engine


async def test_the_zone_is_the_setting_then_the_clients_then_the_last_known_then_the_machines(
    engine, open_engine, journal, outage
):
    async def zone(user="default", engine=engine, **given):
        asker = await engine.asker(user, **given)
        return asker.zone.key, asker.zone_assumed

    assert await zone() == ("UTC", True)
    journal("old", "Hello", timezone=TOKYO)
    journal("new", "Hello", timezone=LA, at=START + timedelta(1))
    journal("terminal", "Hello", timezone="UTC", timezone_assumed=True, at=START + timedelta(3))
    journal("imported", "Hello", at=START + timedelta(2))
    await engine.ingest()
    assert await zone() == await zone(timezone="Nowhere/Land") == (LA, True)
    assert await zone("sam") == ("UTC", True)
    assert await zone(timezone="asia/tokyo") == (TOKYO, False)
    async with open_engine(ANNIE_TIMEZONE="Europe/Lisbon") as fixed:
        assert await zone(engine=fixed, timezone=TOKYO) == ("Europe/Lisbon", True)
    async with outage():
        assert await zone() == ("UTC", True)
        assert await zone(timezone=TOKYO) == (TOKYO, False)
    with pytest.raises(SettingError, match="name"):
        await engine.asker("*")


@pytest.mark.parametrize("told", [True, False], ids=["by the client", "by the last talk"])
async def test_forgetting_yesterday_means_the_callers_yesterday(engine, journal, told):
    midnight = datetime.combine(datetime.now(ZoneInfo(LA)).date(), time(), ZoneInfo(LA))
    for name, hours in {"before": -25, "early": -23, "late": -1, "today": 0}.items():
        at = (midnight + timedelta(hours=hours)).astimezone(UTC)
        journal(name, f"The word is {name}.", at=at, timezone=None if told else LA)
    who = await engine.asker("default", timezone=LA) if told else "default"

    request = forget_request("Forget what I told you yesterday.")
    plan = await engine.forgetting.plan_spoken(who, request, ("now", "m1"))
    erased = await engine.forgetting.erase(plan)

    assert {item.id for item in erased.preview if item.kind == "message"} == {"early/m1", "late/m1"}
    assert {item.at.date() for item in erased.preview} == {midnight.date() - timedelta(1)}


async def test_routes_and_tools_use_the_last_known_zone_and_name_their_actor(engine, journal):
    journal("s", "I keep bees.", timezone=LA, at=datetime(2026, 3, 4, 2, tzinfo=UTC))
    await engine.ingest()
    transport = httpx.ASGITransport(create_app(engine))
    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
        for given, day in [({}, "2026-03-03"), ({"timezone": TOKYO}, "2026-03-04")]:
            shown = await client.get("/api/sessions/s", params=given)
            assert shown.json()["started_at"].startswith(day)
    asked = Search(query="bees", since="2026-03-03", until="2026-03-03")
    assert (await search_sessions(Access(engine, "default"), asked)).hits
    entries = await engine.memory.audit.entries("default")
    assert [entry.actor for entry in entries] == ["mcp", "api", "api"]
