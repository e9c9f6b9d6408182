"""Summaries and memories of ended sessions: at once by code, then with the model.

What is still to do is marked in the tables, and a job only says "catch this user up". So a job
may be lost or repeated: the next round queues another, and each result commits once.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from datetime import timedelta
from functools import partial

from context_engine.activity import Pace, model_is_free
from context_engine.distill import applying, extraction, proposals, summary, trust
from context_engine.distill.proposals import Checked, Proposals, Review
from context_engine.distill.talk import Talk
from context_engine.errors import MemoryUnavailableError
from context_engine.memory.extractive import SessionSummary, extract, ranked
from context_engine.models.asking import (
    BadAnswerError,
    LanguageModel,
    Shape,
    language_model,
    over_budget,
)
from context_engine.recall.index import index_summary
from context_engine.retry import describe
from context_engine.settings import EngineSettings
from context_engine.store.askers import find_asker
from context_engine.store.database import Database
from context_engine.store.history import Said
from context_engine.store.queries import EVERYONE, Row, rows, sql

log = logging.getLogger(__name__)

FIRST_RETRY, LONGEST_RETRY = timedelta(seconds=15), timedelta(hours=1)
MAX_BAD_ANSWERS = 4
EXTRACTS_A_BATCH, SESSIONS_A_JOB = 50, 10
#: Unasked, a paid model summarises only this many of a user's latest calls, however many turn up.
BILLED_LATEST_CALLS = 20

OpenModel = Callable[[EngineSettings, Database], AbstractAsyncContextManager[LanguageModel]]


async def extract_batch(settings: EngineSettings, database: Database, user: str | None) -> int:
    """Do what needs no model for some ended sessions, and return how many were due."""

    def read(talk: Talk) -> tuple[SessionSummary, list[extraction.Quote]]:
        return extract(talk.messages), extraction.by_code(talk, settings.name)

    async with database.connection(user or EVERYONE) as connection:
        due = await rows(sql.list_unsummarised(connection, user_id=user, limit=EXTRACTS_A_BATCH))
    askers = {name: await find_asker(settings, database, name) for name in {r[0] for r in due}}
    for row in due:
        owner, id = row["user_id"], row["session_id"]
        talk = Talk.of(askers[owner], row, await _messages(database, owner, row))
        digest, quotes = await asyncio.to_thread(read, talk)
        # A transaction for each, so that a call's "remember that" never waits for a whole batch.
        async with database.transaction(owner) as connection:
            await sql.lock_user(connection, user_id=owner)
            key = {"user_id": owner, "session_id": id}
            if await sql.mark_summarised(connection, revision=row["revision"], **key):
                fields = digest.model_dump(mode="json", include={"title", "text", "loops"})
                await sql.save_extract(connection, **key, **fields)
                await extraction.save(connection, settings, talk, quotes)
            await index_summary(connection, owner, [id])
    return len(due)


async def _messages(database: Database, user: str, session: Row) -> list[Said]:
    async with database.connection(user) as connection:
        found = sql.list_messages(connection, user_id=user, session_id=session["session_id"])
        return [Said(**row) async for row in found]


class Summariser:
    """Has the language model read ended sessions, a user at a time."""

    def __init__(
        self, settings: EngineSettings, database: Database, model: OpenModel = language_model
    ) -> None:
        self._settings, self._database, self._open_model = settings, database, model
        self._resting_until = 0.0
        self._reopened = False

    async def users_due(self) -> list[str]:
        """The users with summaries due, or none while this host should not ask the model."""
        settings = self._settings
        free = model_is_free(settings.home, shared=settings.model.shared)
        if time.monotonic() < self._resting_until or not free:
            return []
        async with self._database.connection(EVERYONE) as connection:
            if not self._reopened:
                await sql.reopen_summaries(connection)
                self._reopened = True
            users = [row["user_id"] async for row in sql.list_users_due(connection)]
        return [] if users and await over_budget(settings, self._database) else users

    def _rest(self, wait: timedelta) -> None:
        self._resting_until = time.monotonic() + wait.total_seconds()

    async def catch_up(self, user: str) -> None:
        """Have the model read some of the user's sessions that are due, in order."""
        settings = self._settings
        asker = await find_asker(settings, self._database, user)
        async with self._database.connection(user) as connection:
            if settings.model.billed and settings.distill != "all":
                await sql.pass_over_summaries(connection, user_id=user, latest=BILLED_LATEST_CALLS)
            due = await rows(sql.list_summaries_due(connection, user_id=user, limit=SESSIONS_A_JOB))
        async with AsyncExitStack() as stack:
            model: LanguageModel | None = None
            for session in due:
                if await over_budget(settings, self._database):
                    return
                talk = Talk.of(asker, session, await _messages(self._database, user, session))
                try:
                    if not ranked(talk.messages):  # small talk is not worth a request
                        await self._save(talk, session, extract(talk.messages), [], None)
                        continue
                    model = model or await stack.enter_async_context(
                        self._open_model(settings, self._database)
                    )
                    digest = await self._summarise(model, talk)
                    changes = await self._review(model, talk)
                    await self._save(talk, session, digest, changes, model)
                except MemoryUnavailableError:
                    raise
                except Exception as error:
                    if await over_budget(settings, self._database):  # no fault of the session's
                        return
                    await self._fail(user, session, error)
                    if not isinstance(error, BadAnswerError):
                        return

    async def _ask(
        self, model: LanguageModel, talk: Talk, job: tuple[str, str], shape: type[Shape], text: str
    ) -> Shape:
        request = partial(model.fill, talk.asker.user, *job, text, shape)
        return await Pace(self._settings.home).request(request, shared=self._settings.model.shared)

    async def _summarise(self, model: LanguageModel, talk: Talk) -> SessionSummary:
        job, name = ("summary", summary.INSTRUCTIONS), self._settings.name
        ask = partial(self._ask, model, talk, job, summary.ModelSummary)
        room = model.room(summary.INSTRUCTIONS)
        return await summary.summarise(
            talk.messages, ask, room=room, zone=talk.asker.zone, name=name
        )

    async def _review(self, model: LanguageModel, talk: Talk) -> list[Checked]:
        """A trusted model's proposals, checked. Any other model is not asked."""
        settings, job = self._settings, ("changes", proposals.INSTRUCTIONS)
        if settings.memory not in ("on", "review") or not await asyncio.to_thread(
            lambda: talk.tells_something and trust.trusts(settings, model.name)
        ):
            return []
        async with self._database.connection(talk.asker.user) as connection:
            known = await applying.known(connection, talk)
        room = model.room(proposals.INSTRUCTIONS)
        review = await asyncio.to_thread(Review, talk, known, settings.name, room)
        texts = await asyncio.to_thread(lambda: list(review.requests()))
        answers = [await self._ask(model, talk, job, Proposals, text) for text in texts]
        changes = [change for answer in answers for change in answer.changes]
        return await asyncio.to_thread(lambda: list(map(review.check, changes)))

    async def _save(
        self,
        talk: Talk,
        session: Row,
        digest: SessionSummary,
        changes: list[Checked],
        model: LanguageModel | None,
    ) -> None:
        user, weak = talk.asker.user, bool(model and model.weak)
        cited = {change.message.id for change in changes}
        quotes = await asyncio.to_thread(
            extraction.by_model, talk, digest, weak=weak, without=cited
        )
        if talk.to_annie:  # the user's own promises go to the agenda
            digest.loops = [
                one for one in digest.loops if (one.kind, one.role) != ("promise", "user")
            ]
        key = {"session_id": talk.id, "revision": session["revision"]}
        fields = digest.model_dump(mode="json") | {"model": model.name if model else "none"}
        async with self._database.transaction(user) as connection:
            await sql.lock_user(connection, user_id=user)
            if await sql.save_summary(connection, user_id=user, **key, **fields):
                await applying.apply(connection, self._settings, talk, changes)
                await extraction.save(connection, self._settings, talk, quotes)
            await index_summary(connection, user, [talk.id])

    async def _fail(self, user: str, session: Row, error: Exception) -> None:
        failures = session["failures"] + 1
        wait = min(FIRST_RETRY * 4 ** min(failures - 1, 5), LONGEST_RETRY)
        hopeless = isinstance(error, BadAnswerError) and failures >= MAX_BAD_ANSWERS
        if not isinstance(error, BadAnswerError):  # the next session would fare no better
            self._rest(min(wait, 4 * FIRST_RETRY))
        log.warning("No summary yet for session %s: %s", session["session_id"], describe(error))
        async with self._database.connection(user) as connection:
            await sql.fail_summary(
                connection,
                user_id=user,
                session_id=session["session_id"],
                error=describe(error),
                wait=None if hopeless else wait,
            )
