"""The routes for the agenda, the lists and what falls due."""

import asyncio
import json
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from context_engine.agenda import worded
from context_engine.agenda.records import Item, NamedList
from context_engine.agenda.store import Agenda
from context_engine.asker import Asker
from context_engine.http.dependencies import AppEngine, Asking
from context_engine.memory.records import Origin

router = APIRouter(prefix="/api")
API = Origin("api")
#: A quiet stream gets a comment this often, which keeps proxies from closing it.
PING_SECONDS = 15


async def _scoped(asker: Asking, scope: str | None = None) -> Asker:
    return replace(asker, scope=scope or None)


Scoped = Annotated[Asker, Depends(_scoped)]


class Timing(BaseModel, extra="forbid"):
    """`at` is an ISO time or words, such as "tomorrow at 9". `repeat` is words or an RRULE."""

    at: str | None = None
    repeat: str | None = None


class NewItem(Timing):
    """A timer or reminder rings at its time. An event or loop never does."""

    text: str
    kind: Literal["timer", "reminder", "event", "loop"] = "reminder"


class NewListItem(BaseModel, extra="forbid"):
    text: str
    name: str = "to-do"


@router.get("/agenda")
async def agenda(
    engine: AppEngine,
    asker: Scoped,
    since: str | None = None,
    until: str | None = None,
    all: bool = False,
) -> list[Item]:
    """What is open or ahead, soonest first. `all` adds what is over, done, cancelled or moved."""
    return await worded.items(engine.agenda, asker, since, until, all)


@router.post("/agenda")
async def add_item(engine: AppEngine, asker: Scoped, new: NewItem) -> Item:
    """Add something to the agenda. A refusal is a 422 that gives the reason."""
    return await worded.add(engine.agenda, asker, API, new.text, new.at, new.repeat, new.kind)


@router.patch("/agenda/{id}")
async def move_item(engine: AppEngine, asker: Scoped, id: str, new: Timing) -> Item:
    """Move an item. It gets a new id, and the old one stays as cancelled."""
    return await worded.move(engine.agenda, asker, API, id, new.at or "", new.repeat)


@router.post("/agenda/{id}/done")
async def tick_item(engine: AppEngine, asker: Scoped, id: str) -> Item:
    """Tick something off, on the agenda or on a list. A repeat goes on."""
    return await engine.agenda.done(asker, id, API)


@router.post("/agenda/{id}/cancel")
async def cancel_item(engine: AppEngine, asker: Scoped, id: str) -> Item:
    """Call something off with all its repeats, or take it off a list."""
    return await engine.agenda.cancel(asker, id, API)


@router.post("/agenda/{id}/reopen")
async def reopen_item(engine: AppEngine, asker: Scoped, id: str) -> Item:
    """Undo a tick, a cancellation or a move."""
    return await engine.agenda.reopen(asker, id, API)


@router.get("/lists")
async def lists(engine: AppEngine, asker: Scoped) -> list[NamedList]:
    """The lists, with their open items."""
    return await engine.agenda.lists(asker)


@router.post("/lists")
async def add_to_list(engine: AppEngine, asker: Scoped, new: NewListItem) -> Item:
    """Put an item on the list called `name`. `/api/agenda/{id}/done` ticks it off."""
    return await worded.add_to_list(engine.agenda, asker, API, new.name, new.text)


# Not in the schema, since a client made from that would wait for the answer to end.
@router.get("/events", include_in_schema=False)
async def events(engine: AppEngine, asker: Scoped, request: Request) -> StreamingResponse:
    """Server-sent events: what falls due while the user has no call open."""
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingResponse(
        _stream(engine.agenda, asker, request), media_type="text/event-stream", headers=headers
    )


async def _stream(agenda: Agenda, asker: Asker, request: Request) -> AsyncIterator[str]:
    async with agenda.watch(asker) as listener:
        rings = aiter(listener)
        coming = asyncio.ensure_future(anext(rings))
        closing = asyncio.ensure_future(request.app.state.closing.wait())
        try:
            yield "retry: 2000\n\n"
            while not closing.done():
                await asyncio.wait(
                    [coming, closing], timeout=PING_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                if await request.is_disconnected():
                    return
                if not coming.done():
                    yield ":\n\n"
                    continue
                ring = coming.result()
                event = ring.event() | {"due_at": ring.due_at.isoformat(), "late": ring.late}
                yield f"data: {json.dumps(event)}\n\n"
                if not request.state.grant.read_only:  # what that sees is still owed to the user
                    await asyncio.shield(ring.ack())  # a client may leave once it has its event
                coming = asyncio.ensure_future(anext(rings))
        finally:
            coming.cancel()
            closing.cancel()
