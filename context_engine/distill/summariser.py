"""Summaries and memories of ended sessions: at once by code, then with the model.

What is still to do is marked in the tables, and a job only says "catch this user up". So a job
may be lost or repeated: the next round queues another, and each result commits once.
"""

import asyncio
import logging
import time
from contextlib import AsyncExitStack
from datetime import timedelta
from functools import partial
from zoneinfo import ZoneInfo

from context_engine.activity import Pace, model_is_free
from context_engine.asker import Asker
from context_engine.distill import summary
from context_engine.distill.extraction import Reading
from context_engine.errors import MemoryUnavailableError
from context_engine.language.dating import speakers_zone
from context_engine.memory.extractive import SessionSummary, extract, ranked
from context_engine.models.asking import BadAnswerError, LanguageModel, language_model, over_budget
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


async def extract_batch(settings: EngineSettings, database: Database, user: str | None) -> int:
    """Do what needs no model for some ended sessions, and return how many were due."""

    def read(session: Row, messages: list[Said], zone: ZoneInfo) -> tuple[SessionSummary, Reading]:
        return extract(messages), Reading(settings, session, messages, zone).by_code()

    async with database.connection(user or EVERYONE) as connection:
        due = await rows(sql.list_unsummarised(connection, user_id=user, limit=EXTRACTS_A_BATCH))
    for owner in {row["user_id"] for row in due}:
        zone = (await find_asker(settings, database, owner)).zone
        digests = {
            row: await asyncio.to_thread(read, row, await _messages(database, owner, row), zone)
            for row in reversed(due)
            if row["user_id"] == owner
        }
        async with database.transaction(owner) as connection:
            await sql.lock_user(connection, user_id=owner)
            for row, (digest, reading) in digests.items():
                key = {"user_id": owner, "session_id": row["session_id"]}
                if await sql.mark_summarised(connection, revision=row["revision"], **key):
                    fields = digest.model_dump(mode="json", include={"title", "text", "loops"})
                    await sql.save_extract(connection, **key, **fields)
                    await reading.save(connection, owner)
            await index_summary(connection, owner, [row["session_id"] for row in digests])
    return len(due)


async def _messages(database: Database, user: str, session: Row) -> list[Said]:
    async with database.connection(user) as connection:
        found = sql.list_messages(connection, user_id=user, session_id=session["session_id"])
        return [Said(**row) async for row in found]


class Summariser:
    """Has the language model summarise ended sessions, a user at a time."""

    def __init__(self, settings: EngineSettings, database: Database) -> None:
        self._settings, self._database = settings, database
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
        """Have the model summarise the user's latest sessions that are due."""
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
                messages = await _messages(self._database, user, session)
                try:
                    if not ranked(messages):  # small talk is not worth a request
                        await self._save(asker, session, messages, extract(messages), "none")
                        continue
                    model = model or await stack.enter_async_context(
                        language_model(settings, self._database)
                    )
                    digest = await self._summarise(model, asker, session, messages)
                    await self._save(asker, session, messages, digest, model.name)
                except MemoryUnavailableError:
                    raise
                except Exception as error:
                    await self._fail(user, session, error)
                    if not isinstance(error, BadAnswerError):
                        return

    async def _summarise(
        self, model: LanguageModel, asker: Asker, session: Row, messages: list[Said]
    ) -> SessionSummary:
        settings = self._settings

        async def ask(text: str) -> summary.ModelSummary:
            request = partial(
                model.fill, asker.user, "summary", summary.INSTRUCTIONS, text, summary.ModelSummary
            )
            return await Pace(settings.home).request(request, shared=settings.model.shared)

        zone = speakers_zone(session["timezone"], asker.zone)
        room = model.room(summary.INSTRUCTIONS)
        return await summary.summarise(messages, ask, room=room, zone=zone, name=settings.name)

    async def _save(
        self, asker: Asker, session: Row, messages: list[Said], digest: SessionSummary, model: str
    ) -> None:
        user, reading = asker.user, Reading(self._settings, session, messages, asker.zone)
        await asyncio.to_thread(reading.by_model, digest, model)
        key = {"session_id": session["session_id"], "revision": session["revision"]}
        fields = digest.model_dump(mode="json")
        async with self._database.transaction(user) as connection:
            await sql.lock_user(connection, user_id=user)
            if await sql.save_summary(connection, user_id=user, model=model, **key, **fields):
                await reading.save(connection, user)
            await index_summary(connection, user, [session["session_id"]])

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
