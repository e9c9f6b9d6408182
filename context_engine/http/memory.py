"""The routes for memories, notes and the audit log."""

from fastapi import APIRouter
from pydantic import BaseModel

from context_engine.agenda import reopening
from context_engine.asker import USER
from context_engine.http.dependencies import AppEngine, Asking, Page
from context_engine.language.period import period
from context_engine.memory.gate import RefusedError
from context_engine.memory.records import Draft, Kind, Memory, Note, Origin, Pending, Written
from context_engine.store.audit import Entry

router = APIRouter(prefix="/api")
API = Origin("api")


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
    base: str | None = None


def _kept(written: Written) -> Written:
    if written.outcome == "refused":
        raise RefusedError(written.message)
    return written


@router.get("/memories")
async def memories(
    engine: AppEngine,
    asker: Asking,
    page: Page,
    all: bool = False,
    scope: str | None = None,
    kind: Kind | None = None,
) -> list[Memory]:
    """What is current, newest first. `all` adds history, held writes and every scope."""
    return await engine.memory.memories(asker, all=all, scope=scope, kind=kind, **page)


@router.post("/memories")
async def add(engine: AppEngine, asker: Asking, new: NewMemory) -> Written:
    """Save a fact, rule, loop or procedure. A refusal is a 422 that gives the reason."""
    draft = Draft(**new.model_dump())
    return _kept(await engine.memory.add(asker, draft, API))


@router.get("/memories/pending")
async def pending(engine: AppEngine, asker: Asking, page: Page) -> list[Pending]:
    """The memories and changes to notes that wait for approval, oldest first."""
    return await engine.memory.pending(asker, **page)


@router.get("/memories/{id}")
async def memory(engine: AppEngine, asker: Asking, id: str) -> Memory:
    """One memory."""
    return await engine.memory.get(asker, id)


@router.patch("/memories/{id}")
async def edit(engine: AppEngine, asker: Asking, id: str, new: Words) -> Written:
    """Replace a memory with one that has a new id. The old words stay as history."""
    return _kept(await engine.memory.edit(asker, id, new.text, API))


@router.get("/memories/{id}/history")
async def history(engine: AppEngine, asker: Asking, id: str) -> list[Memory]:
    """The memory with those that it replaced and those that replaced it, oldest first."""
    return await engine.memory.history(asker, id)


@router.post("/memories/{id}/close")
async def close(engine: AppEngine, asker: Asking, id: str) -> Memory:
    """Mark a loop as done, or another memory as no longer holding."""
    return await engine.memory.close(asker, id, API)


@router.post("/memories/{id}/reopen")
async def reopen(engine: AppEngine, asker: Asking, id: str) -> Memory:
    """Undo the ending of a memory."""
    return await reopening.reopen(engine.memory, engine.agenda, asker, id, API)


@router.post("/memories/{id}/approve")
async def approve(engine: AppEngine, asker: Asking, id: str) -> dict[str, str]:
    """Let a held write through."""
    await engine.memory.approve(asker, id, API)
    return {"approved": id}


@router.post("/memories/{id}/reject")
async def reject(engine: AppEngine, asker: Asking, id: str) -> dict[str, str]:
    """Turn a held write down."""
    await engine.memory.reject(asker, id, API)
    return {"rejected": id}


@router.get("/notes")
async def notes(
    engine: AppEngine, asker: Asking, page: Page, all: bool = False, scope: str | None = None
) -> list[Note]:
    """The files under /memories that a scope sees, or with `all`, those of every scope."""
    return await engine.memory.notes.files(asker, scope=scope, all=all, **page)


@router.put("/notes")
async def write_note(engine: AppEngine, asker: Asking, new: NewNote) -> Written:
    """Write a new version of a file. With `base`, a 409 unless that is its id now, or `none`."""
    command = {"command": "create", "path": new.path, "file_text": new.text}
    return await engine.memory.notes.run(asker, command, API, scope=new.scope, base=new.base)


@router.delete("/notes")
async def delete_note(
    engine: AppEngine, asker: Asking, path: str, scope: str | None = None, base: str | None = None
) -> Written:
    """Delete a file or a folder. Its versions stay until they are forgotten."""
    command = {"command": "delete", "path": path}
    return await engine.memory.notes.run(asker, command, API, scope=scope, base=base)


@router.get("/notes/versions")
async def versions(
    engine: AppEngine, asker: Asking, page: Page, path: str, scope: str | None = None
) -> list[Note]:
    """A file's versions, newest first."""
    return await engine.memory.notes.versions(asker, path, scope=scope, **page)


@router.get("/audit")
async def audit(
    engine: AppEngine, asker: Asking, page: Page, since: str | None = None
) -> list[Entry]:
    """Who read and wrote memory, newest first."""
    start, _ = period(since, None, asker.now())
    return await engine.memory.audit.entries(asker.user, since=start, **page)
