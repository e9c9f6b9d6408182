"""The tools for the agenda and the lists."""

from typing import Literal

from pydantic import Field

from context_engine.agenda import worded
from context_engine.agenda.records import Item, NamedList
from context_engine.mcp.tools import Access, Nothing, tool
from context_engine.memory.records import Origin
from context_engine.memory.shapes import Shape

MCP = Origin("mcp")
_TIME = 'An ISO time in the user\'s zone, or words such as "tomorrow at 9 am".'


class Span(Shape):
    since: str | None = Field(None, description="The first day, as YYYY-MM-DD.")
    until: str | None = Field(None, description="The last day.")
    all: bool = Field(False, description="Add what is over, done, cancelled or moved.")


class Items(Shape):
    items: list[Item]


@tool("reads")
async def get_agenda(access: Access, asked: Span) -> Items:
    """Get the user's timers, reminders, events and open promises, soonest first."""
    agenda, asker = access.engine.agenda, await access.asker()
    return Items(items=await worded.items(agenda, asker, asked.since, asked.until, asked.all))


class Lists(Shape):
    lists: list[NamedList]


@tool("reads")
async def get_lists(access: Access, asked: Nothing) -> Lists:
    """Get the user's lists, such as the shopping list, with their open items."""
    return Lists(lists=await access.engine.agenda.lists(await access.asker()))


class Reminder(Shape):
    text: str
    at: str | None = Field(None, description=_TIME)
    repeat: str | None = Field(None, description='Such as "daily" or "every other Monday".')


@tool("adds")
async def add_reminder(access: Access, asked: Reminder) -> Item:
    """Add a reminder. With a time, it rings."""
    agenda, asker = access.engine.agenda, await access.asker()
    return await worded.add(agenda, asker, MCP, asked.text, asked.at, asked.repeat)


class Listed(Shape):
    name: str = Field(description='The list, such as "shopping".')
    text: str


@tool("adds")
async def add_to_list(access: Access, asked: Listed) -> Item:
    """Put one item on a list, which is made if need be."""
    agenda, asker = access.engine.agenda, await access.asker()
    return await worded.add_to_list(agenda, asker, MCP, asked.name, asked.text)


class Move(Shape):
    id: str
    at: str = Field(description=_TIME)


@tool("deletes")
async def move_item(access: Access, asked: Move) -> Item:
    """Give something on the agenda a new time. It gets a new id."""
    return await worded.move(access.engine.agenda, await access.asker(), MCP, asked.id, asked.at)


class Mark(Shape):
    id: str
    state: Literal["done", "cancelled", "open"]


@tool("deletes")
async def mark_item(access: Access, asked: Mark) -> Item:
    """Tick off, cancel or reopen something on the agenda or on a list."""
    agenda = access.engine.agenda
    change = {"done": agenda.done, "cancelled": agenda.cancel, "open": agenda.reopen}[asked.state]
    return await change(await access.asker(), asked.id, MCP)
