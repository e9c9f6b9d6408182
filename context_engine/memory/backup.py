"""A user's curated memory as plain data, and back."""

import asyncio
import json
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    Field,
    NaiveDatetime,
    ValidationError,
    model_validator,
)

from context_engine.errors import AnnieError
from context_engine.language.when import is_rule
from context_engine.limits import MAX_LABEL_CHARS
from context_engine.memory import gate
from context_engine.memory.commands import MAX_FILE_CHARS, ROOT, Command, normalised
from context_engine.memory.records import MAX_TEXT_CHARS, Kind, Memory, Origin, Writer
from context_engine.settings import EngineSettings
from context_engine.store import audit, dumps
from context_engine.store.database import Database
from context_engine.store.queries import EVERYONE, Connection, rows, sql
from context_engine.store.sealing import Seal

Label = Annotated[str, Field(max_length=MAX_LABEL_CHARS)]
Moment = Annotated[
    AwareDatetime, Field(gt=datetime(1800, 1, 1, tzinfo=UTC), lt=datetime(4000, 1, 1, tzinfo=UTC))
]


class _Memory(Memory):
    id: str = Field(pattern=r"^f\w{1,40}$")
    text: str = Field(min_length=1, max_length=MAX_TEXT_CHARS)
    subject: Label
    key: Label | None
    replaces: str | None
    gist: Label
    terms: list[str]
    # The agenda's part, which dumps from before it lack.
    kind: Kind | Literal["timer", "item"]  # type: ignore[assignment]
    agenda: Literal["reminder", "event"] | None = None
    due_at: Moment | None = None
    all_day: bool | None = None
    repeat: str | None = None
    starts: NaiveDatetime | None = None
    seconds: float | None = Field(None, gt=0, lt=10**9)
    ring_at: Moment | None = None
    rang_at: Moment | None = None
    delivery: Literal["due", "sending", "shown", "missed", "rang"] | None = None
    delivery_at: Moment | None = None
    ending: Literal["cancelled", "rang"] | None = None

    @model_validator(mode="after")
    def _can_ring(self) -> Self:
        timed = self.kind == "timer" or self.ring_at or self.repeat or self.delivery
        if (
            (timed and not self.due_at)
            or (self.repeat is not None and not (self.starts and is_rule(self.repeat)))
            or (self.delivery and not (self.rang_at and self.delivery_at))
            or (self.kind in ("timer", "item") and self.status != "active")
        ):
            raise ValueError
        return self


class _Note(BaseModel):
    id: str = Field(pattern=r"^n\w{1,40}$")
    scope: Label
    path: Annotated[str, AfterValidator(normalised)]
    status: Literal["current", "old", "pending"]
    version: int | None = Field(ge=1, lt=2**30)
    text: str | None = Field(max_length=20 * MAX_FILE_CHARS)
    origin: Writer
    reason: str | None
    session_id: Label | None
    message_id: Label | None
    at: AwareDatetime


class _Dump(BaseModel):
    memories: list[_Memory] = []
    notes: list[_Note] = []


async def dump(connection: Connection, user: str) -> dict[str, Any]:
    data = _Dump.model_validate(await dumps.read(connection, user))
    await audit.record(connection, user, "export", "export", "read")
    return data.model_dump(mode="json")


async def restore(
    connection: Connection, settings: EngineSettings, seal: Seal, user: str, data: object
) -> dict[str, int]:
    """What is here already stays as it is, and what came from forgotten messages stays out."""
    given = _read(data, seal)
    barred = {tuple(row) for row in await rows(sql.list_barred(connection, user_id=user))}
    origin, refused = Origin("import"), []

    def allowed(id: str, text: str | None, sources: list[Any]) -> bool:
        verdict = gate.judge(settings, origin, text or "")
        if not (ok := verdict.outcome == "saved" and barred.isdisjoint(sources)):
            refused.append(id)
        return ok

    memories = [m for m in given.memories if allowed(m.id, m.text, m.addresses)]
    batch = [memory.model_dump(mode="json") for memory in memories]
    added = {row[0] async for row in sql.restore_memories(connection, user_id=user, rows=batch)}
    for subject, key, scope in {(m.subject, m.key, m.scope) for m in memories if m.id in added}:
        if key:
            await sql.order_values(connection, user_id=user, subject=subject, key=key, scope=scope)

    notes = []
    for note in sorted(given.notes, key=lambda note: (note.version or 0, note.at)):
        if allowed(note.id, note.text, [(note.session_id, note.message_id)]):
            fields = note.model_dump() | {
                "text": seal.close(note.text),
                "chars": len(note.text or ""),
            }
            if await sql.restore_note(connection, user_id=user, **fields):
                notes.append(note.id)
                if note.status == "current":
                    file = note.model_dump(include={"scope", "path", "at"})
                    await sql.retire_older_note(connection, user_id=user, **file)
                    await sql.crown_note(connection, user_id=user, id=note.id)

    await audit.record(connection, user, "import", "restore", "saved", ids=[*added, *notes])
    if refused:
        await audit.record(connection, user, "import", "restore", "refused", ids=refused)
    return {"memories": len(added), "notes": len(notes)}


def _read(data: object, seal: Seal) -> _Dump:
    try:
        given = _Dump.model_validate(data)
    except ValidationError as error:
        raise _damaged(error.errors()[0]["loc"]) from None
    for note in given.notes:
        note.text = seal.open(note.text)
    try:
        if "\\u0000" in given.model_dump_json().replace("\\\\", ""):
            raise ValueError
        for note in given.notes:
            if (note.status == "pending") != (note.version is None) or note.path == ROOT:
                raise ValueError
            if note.status == "pending":
                Command.read(dict(json.loads(note.text or "")))
    except (ValueError, TypeError, AnnieError):
        raise _damaged() from None
    return given


def _damaged(place: tuple[int | str, ...] = ()) -> AnnieError:
    at = f" at {'.'.join(map(str, place))}" if place else ""
    return AnnieError(f"The exported memory is damaged{at}. Export it again.")


async def dump_daily(settings: EngineSettings, database: Database) -> None:
    """Dump each user who has notes or memories and no dump from today."""
    if not settings.dumps_kept:
        return
    async with database.connection(EVERYONE) as connection:
        users = await dumps.users(connection)
    for user in users:
        path = dumps.folder(settings.home, user) / f"{datetime.now(UTC):%Y-%m-%d}.json"
        if not await asyncio.to_thread(path.exists):
            # Under the user's lock, an erasure comes before the reading or finds the file.
            async with database.transaction(user) as connection:
                await sql.lock_user(connection, user_id=user)
                await dumps.save(connection, user, path, dumps.DAILY, settings.dumps_kept)
