"""The agenda as an iCalendar file."""

from collections.abc import Iterable
from datetime import datetime

from icalendar import Calendar, Event, Todo, vRecur

from context_engine.agenda.records import Item


def calendar(items: Iterable[Item], now: datetime) -> bytes:
    """What has a time is an event, and the rest are to-dos. None has an alarm of its own."""
    whole = Calendar()
    whole.add("prodid", "-//Annie//Agenda//EN")
    whole.add("version", "2.0")
    for item in items:
        entry = Event() if item.due_at else Todo()
        entry.add("uid", f"{item.id}@annie")
        entry.add("dtstamp", now)
        entry.add("summary", item.text)
        if item.due_at:
            entry.add("dtstart", item.due_at.date() if item.all_day else item.due_at)
        if item.repeat:
            entry.add("rrule", vRecur.from_ical(item.repeat))
        if item.state == "cancelled":
            entry.add("status", "CANCELLED")
        elif item.state == "done" and not item.due_at:
            entry.add("status", "COMPLETED")
        whole.add_component(entry)
    whole.add_missing_timezones()
    return bytes(whole.to_ical())
