"""The routes for memories, notes and the audit log."""

from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Query
from pydantic import BaseModel

from context_engine.http.app import Caller, Zone
from context_engine.http.app import Memory as Engine
from context_engine.language.period import period
from context_engine.memory.gate import RefusedError
from context_engine.memory.records import (
    USER,
    Draft,
    Entry,
    Kind,
    Memory,
    Note,
    Origin,
    Pending,
    Written,
)

router = APIRouter(prefix="/api")
API = Origin("api")


async def _page(
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
    offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> dict[str, int]:
    return {"limit": limit, "offset": offset}


Page = Annotated[dict[str, int], Depends(_page)]


class Words(BaseModel):
    text: str


class NewMemory(Words):
    kind: Kind = "fact"
    subject: str = USER
    key: str | None = None
    scope: str | None = None


class NewNote(Words):
    path: str
    scope: str | None = None


def _kept(written: Written) -> Written:
    if written.outcome == "refused":
        raise RefusedError(written.message)
    return written


@router.get("/memories")
async def memories(
    engine: Engine,
    user: Caller,
    page: Page,
    all: bool = False,
    scope: str | None = None,
    kind: Kind | None = None,
) -> list[Memory]:
    """What is current, newest first. `all` adds history, held writes and every scope."""
    return await engine.memory.memories(user, all=all, scope=scope, kind=kind, **page)


@router.post("/memories")
async def add(engine: Engine, user: Caller, zone: Zone, new: NewMemory) -> Written:
    """Save a fact, rule, loop or procedure. A refusal is a 422 that gives the reason."""
    draft = Draft(**new.model_dump(), at=datetime.now(zone))
    return _kept(await engine.memory.add(user, draft, API))


@router.get("/memories/pending")
async def pending(engine: Engine, user: Caller, page: Page) -> list[Pending]:
    """The memories and changes to notes that wait for approval, oldest first."""
    return await engine.memory.pending(user, **page)


@router.get("/memories/{id}")
async def memory(engine: Engine, user: Caller, id: str) -> Memory:
    """One memory."""
    return await engine.memory.get(user, id)


@router.patch("/memories/{id}")
async def edit(engine: Engine, user: Caller, id: str, new: Words) -> Written:
    """Replace a memory with one that has a new id. The old words stay as history."""
    return _kept(await engine.memory.edit(user, id, new.text, API))


@router.get("/memories/{id}/history")
async def history(engine: Engine, user: Caller, id: str) -> list[Memory]:
    """The memory with those that it replaced and those that replaced it, oldest first."""
    return await engine.memory.history(user, id)


@router.post("/memories/{id}/close")
async def close(engine: Engine, user: Caller, id: str) -> Memory:
    """Mark a loop as done, or another memory as no longer holding."""
    return await engine.memory.close(user, id, API)


@router.post("/memories/{id}/approve")
async def approve(engine: Engine, user: Caller, id: str) -> dict[str, str]:
    """Let a held write through."""
    await engine.memory.approve(user, id, API)
    return {"approved": id}


@router.post("/memories/{id}/reject")
async def reject(engine: Engine, user: Caller, id: str) -> dict[str, str]:
    """Turn a held write down."""
    await engine.memory.reject(user, id, API)
    return {"rejected": id}


@router.get("/notes")
async def notes(
    engine: Engine, user: Caller, page: Page, all: bool = False, scope: str | None = None
) -> list[Note]:
    """The files under /memories that a scope sees, or with `all`, those of every scope."""
    return await engine.memory.notes.files(user, scope=scope, all=all, **page)


@router.put("/notes")
async def write_note(engine: Engine, user: Caller, new: NewNote) -> Written:
    """Write a new version of a file."""
    command = {"command": "create", "path": new.path, "file_text": new.text}
    return await engine.memory.notes.run(user, command, API, scope=new.scope)


@router.delete("/notes")
async def delete_note(engine: Engine, user: Caller, path: str, scope: str | None = None) -> Written:
    """Delete a file or a folder. Its versions stay until they are forgotten."""
    command = {"command": "delete", "path": path}
    return await engine.memory.notes.run(user, command, API, scope=scope)


@router.get("/notes/versions")
async def versions(
    engine: Engine, user: Caller, page: Page, path: str, scope: str | None = None
) -> list[Note]:
    """A file's versions, newest first."""
    return await engine.memory.notes.versions(user, path, scope=scope, **page)


@router.get("/audit")
async def audit(
    engine: Engine, user: Caller, zone: Zone, page: Page, since: str | None = None
) -> list[Entry]:
    """Who read and wrote memory, newest first."""
    start, _ = period(since, None, datetime.now(zone))
    return await engine.memory.audit.entries(user, since=start, **page)
