"""The configuration in docs/recipes.md, with its real servers, against stand-ins for services."""

import json
import re
import sys
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from voice.tools import Toolbox, outside_tools

pytestmark = pytest.mark.heavy

ROOT = Path(__file__).parents[3]
CALENDAR = """BEGIN:VCALENDAR
BEGIN:VEVENT
UID:a
SUMMARY:Choir
DTSTART;TZID=Europe/London:20270301T190000
RRULE:FREQ=WEEKLY;UNTIL=20270329T180000Z
EXDATE;TZID=Europe/London:20270315T190000
END:VEVENT
BEGIN:VEVENT
UID:a
SUMMARY:Choir
RECURRENCE-ID;TZID=Europe/London:20270322T190000
DTSTART:20270323T180000Z
END:VEVENT
BEGIN:VEVENT
UID:b
SUMMARY:Bins
DTSTART;VALUE=DATE:20270316
END:VEVENT
END:VCALENDAR
"""


async def stand_in(request):
    query = request.query
    if request.path == "/places":
        place = {"name": "Bristol", "country": "UK", "latitude": 51.5, "longitude": -2.6}
        return web.json_response({"results": [place]} if query["name"] == "Bristol" else {})
    if request.path == "/forecast" and query["latitude"] == "51.5":
        daily = {name: [n] for n, name in enumerate(query["daily"].split(","), 4)}
        days = daily | {"time": ["2027-03-12"]}
        return web.json_response({"current": {query["current"]: 9.5}, "daily": days})
    if request.path == "/search" and query["format"] == "json":
        hit = {"title": query["q"], "url": "https://news.example/1", "content": "It opened."}
        return web.json_response({"results": [hit]})
    return web.Response(text=CALENDAR, status=200 if request.path == "/basic.ics" else 404)


async def test_each_recipe_answers(home, configure, monkeypatch):
    monkeypatch.setattr("voice.tools.outside.WAIT_SECONDS", 120)
    text = re.search(r"```json\n(.*?)```", (ROOT / "docs/recipes.md").read_text(), re.S)[1]
    config = json.loads(text.replace("${CHECKOUT}/.venv/bin/python", sys.executable))
    app = web.Application()
    app.router.add_get("/{path}", stand_in)
    async with TestServer(app, host="127.0.0.1") as service:
        url = f"http://127.0.0.1:{service.port}"
        urls = {"PLACES_URL": f"{url}/places", "FORECAST_URL": f"{url}/forecast"}
        config["mcpServers"]["weather"]["env"] |= urls
        (home / "mcp.json").write_text(json.dumps(config))
        given = {"CHECKOUT": str(ROOT), "SEARXNG_URL": url, "CALENDAR_URL": f"{url}/basic.ics"}
        for name, value in given.items():
            monkeypatch.setenv(name, value)
        settings = configure(ANNIE_MCP_CONFIG="mcp.json", ANNIE_TOOL_SECONDS=120)
        async with outside_tools(settings) as tools:

            async def ask(name, **arguments):
                return (await Toolbox(settings, tools).call(name, arguments)).text.splitlines()

            assert await ask("weather__forecast") == [
                "Bristol, UK: 9.5 degrees celsius now.",
                "2027-03-12: 4 to 5, 6% chance of rain.",
            ]
            assert await ask("weather__forecast", town="Oz") == ["No place called Oz was found."]
            assert await ask("web__search", query="Bridge") == ["Bridge (news.example): It opened."]
            assert await ask("calendar__events", first_day="2027-03-08", days=40) == [
                "Monday 08 March 19:00: Choir",
                "Tuesday 16 March: Bins",
                "Tuesday 23 March 18:00: Choir",
                "Monday 29 March 19:00: Choir",
            ]
