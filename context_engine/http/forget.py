"""The route that forgets."""

from fastapi import APIRouter
from pydantic import BaseModel, Field, StrictBool

from context_engine.forget.plan import Plan
from context_engine.http.dependencies import AppEngine, Asking
from transcripts.records import Address

router = APIRouter(prefix="/api")


class Forget(BaseModel, extra="forbid"):
    """One of `matching`, `messages` (as `session/id`), `session`, `memory` and `everything`."""

    matching: str | None = None
    whole_words: StrictBool = False
    messages: list[str] = Field([], max_length=10_000)
    session: str | None = None
    memory: str | None = None
    everything: StrictBool = False
    confirm: StrictBool = False


@router.post("/forget")
async def forget(engine: AppEngine, asker: Asking, asked: Forget) -> Plan:
    """Show what would go. With `confirm`, erase it for good."""
    target = asked.model_dump(exclude={"confirm", "messages"})
    plan = await engine.forgetting.plan(
        asker, messages=map(Address.parse, asked.messages), **target
    )
    return await engine.forgetting.erase(plan) if asked.confirm else plan
