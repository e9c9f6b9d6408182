"""What a client needs in order to show a user's memory and keep it fresh."""

from contextlib import suppress
from datetime import datetime
from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel

from context_engine.http.dependencies import AppEngine, Asking, Caller, Page
from context_engine.memory.records import Writer
from context_engine.store.queries import rows, sql
from transcripts.ledger import Ledger

router = APIRouter(prefix="/api")


class Change(BaseModel):
    """Closing `id` undoes an addition. Reopening `old_id`, or else `id`, undoes the others."""

    change: Literal["added", "replaced", "ended"]
    at: datetime
    id: str
    text: str
    origin: Writer
    scope: str | None
    old_id: str | None
    old_text: str | None


@router.get("/changes")
async def changes(engine: AppEngine, asker: Asking, page: Page) -> list[Change]:
    """The facts and rules that were added, replaced or ended, latest first."""
    async with engine.database.connection(asker.user) as connection:
        found = await rows(sql.list_changes(connection, user_id=asker.user, **page))
    engine.memory.audit.later(asker, "list memories", [row["id"] for row in found])
    return [Change(**dict(row) | {"at": row["at"].astimezone(asker.zone)}) for row in found]


@router.get("/scopes")
async def scopes(engine: AppEngine, user: Caller) -> list[str]:
    """The scopes that hold a session, a memory or a note."""
    async with engine.database.connection(user) as connection:
        return [scope for (scope,) in await rows(sql.list_scopes(connection, user_id=user))]


@router.get("/erasures")
async def erasures(engine: AppEngine, user: Caller) -> int:
    """A number that changes when anything is forgotten, so that a client can drop its copies."""
    with suppress(FileNotFoundError):
        return Ledger(engine.settings.transcripts, user).path.stat().st_size
    return 0
