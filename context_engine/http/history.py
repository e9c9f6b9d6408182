"""The routes that read what was said."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from context_engine.briefing.answer import Answer
from context_engine.briefing.compose import Briefing
from context_engine.briefing.digest import Digest, Span
from context_engine.briefing.profile import ProfileLine
from context_engine.http.dependencies import AppEngine, Asking, Page
from context_engine.language.period import period
from context_engine.limits import MAX_DAYS, MAX_HITS
from context_engine.recall.hit import Hit
from context_engine.store.history import SessionInfo, Transcript
from context_engine.store.usage import Day

router = APIRouter(prefix="/api")


class Found(Hit):
    """A hit. `spans` gives the matching words as ranges of code points, if they were asked for."""

    spans: list[tuple[int, int]] = Field([])


class Question(BaseModel):
    question: str
    scope: str | None = None
    since: str | None = None
    until: str | None = None


@router.get("/search", response_model_exclude_unset=True)
async def search(
    engine: AppEngine,
    asker: Asking,
    q: str,
    limit: Annotated[int, Query(ge=1, le=MAX_HITS)] = 10,
    since: str | None = None,
    until: str | None = None,
    scope: str | None = None,
    spans: bool = False,
) -> list[Found]:
    """Messages, memories and notes. `since` and `until` are days, both included, or instants."""
    start, end = period(since, until, asker.now())
    hits = await engine.search(asker, q, limit=limit, since=start, until=end, scope=scope)
    return [Found(**hit.model_dump(), **({"spans": hit.spans} if spans else {})) for hit in hits]


@router.post("/ask")
async def ask(engine: AppEngine, asker: Asking, asked: Question) -> Answer:
    """An answer from what was said, with its sources."""
    start, end = period(asked.since, asked.until, asker.now())
    return await engine.ask(asker, asked.question, scope=asked.scope, since=start, until=end)


@router.get("/sessions")
async def sessions(
    engine: AppEngine, asker: Asking, page: Page, until: str | None = None
) -> list[SessionInfo]:
    """Sessions, newest first, from the day `until` back."""
    return await engine.sessions(asker, until=period(None, until, asker.now())[1], **page)


@router.get("/sessions/{id}")
async def show(engine: AppEngine, asker: Asking, id: str) -> Transcript:
    """One transcript."""
    return await engine.show(asker, id)


@router.get("/sessions/{id}/trace")
async def trace(engine: AppEngine, asker: Asking, id: str) -> list[dict[str, object]]:
    """Each turn's timings, tokens, context edits, tool calls and errors."""
    return await engine.trace(asker, id)


@router.get("/briefing")
async def briefing(engine: AppEngine, asker: Asking, scope: str | None = None) -> Briefing:
    """What the next call would start with."""
    return await engine.briefing(asker, scope=scope)


@router.get("/profile")
async def profile(engine: AppEngine, asker: Asking, scope: str | None = None) -> list[ProfileLine]:
    """What every call is told about the user: by topic, and newest first."""
    return await engine.profile(asker, scope=scope)


@router.get("/usage")
async def usage(
    engine: AppEngine, asker: Asking, days: Annotated[int | None, Query(ge=1, le=MAX_DAYS)] = None
) -> list[Day]:
    """Tokens, speech minutes and estimated cost by day, newest first."""
    return await engine.usage(asker, days=days)


@router.get("/digest")
async def digest(
    engine: AppEngine, asker: Asking, span: Span = "day", on: str | None = None
) -> Digest:
    """The sessions of the day `on` (today by default) or of its week, and the open promises."""
    return await engine.digest(asker, span, on)
