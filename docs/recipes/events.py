"""An MCP server that reads a calendar from its iCalendar address."""

import os
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import httpx
from dateutil.rrule import rrulestr
from icalendar import Calendar, Event
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

ZONE = ZoneInfo(os.environ["TIMEZONE"])

server = MCPServer("calendar", log_level="ERROR")


def moment(value: date) -> datetime:
    at = value if isinstance(value, datetime) else datetime.combine(value, time())
    return at if at.tzinfo else at.replace(tzinfo=ZONE)


def starts(event: Event, since: datetime, until: datetime) -> Iterator[datetime]:
    times = [first := moment(event.start)]
    if rule := event.get("RRULE"):
        until = min(
            [until, *(moment(last) + timedelta(seconds=1) for last in rule.pop("UNTIL", []))]
        )
        times = rrulestr(rule.to_ical().decode(), dtstart=first).between(since, until, inc=True)
    skipped = [moment(one) for one in event.exdates]
    return (at for at in times if since <= at < until and at not in skipped)


@server.tool()
def events(first_day: date, days: int = 1) -> str:
    """What starts in the user's calendar on a day (YYYY-MM-DD), or on several from then."""
    answer = httpx.get(os.environ["CALENDAR_URL"], timeout=10, follow_redirects=True)
    if answer.is_error:  # the library's own message would quote the secret address
        raise ToolError(f"The calendar's server answered with status {answer.status_code}.")
    every = Calendar.from_ical(answer.content).events
    moved = {(one.uid, moment(one["RECURRENCE-ID"].dt)) for one in every if "RECURRENCE-ID" in one}
    since, found = moment(first_day), []
    for event in every:
        clock = " %H:%M" if isinstance(event.start, datetime) else ""
        for at in starts(event, since, since + timedelta(min(days, 62))):
            replaced = "RECURRENCE-ID" not in event and (event.uid, at) in moved
            if not replaced and event.get("STATUS") != "CANCELLED":
                found.append((at, f"{at.astimezone(ZONE):%A %d %B{clock}}: {event.summary}"))
    return "\n".join(line for _, line in sorted(found)) or "Nothing is in the calendar then."


server.run()
