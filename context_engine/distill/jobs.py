"""Summaries and memories of ended sessions: at once by code, then with the model, through PgQueuer.

What is still to do is marked in the tables, and a job only says "catch this user up". So a job
may be lost or repeated: the next round queues another, and each result commits once.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from context_engine.activity import call_is_live
from context_engine.distill import summary
from context_engine.distill.extraction import Reading
from context_engine.errors import MemoryUnavailableError
from context_engine.language.dating import speakers_zone
from context_engine.memory.extractive import SessionSummary, extract, ranked
from context_engine.models.asking import BadAnswerError, LanguageModel, language_model, over_budget
from context_engine.recall.index import index_summary
from context_engine.retry import describe
from context_engine.settings import EngineSettings
from context_engine.store.database import Database
from context_engine.store.history import Said
from context_engine.store.queries import EVERYONE, Row, rows, sql
from context_engine.store.schema import changing_schema

log = logging.getLogger(__name__)
T = TypeVar("T")

POLL_SECONDS = 1.0
CALL_POLL_SECONDS = 0.05
#: The job of an engine that was killed passes to another after this long.
HEARTBEAT = timedelta(seconds=20)
FIRST_RETRY, LONGEST_RETRY = timedelta(seconds=15), timedelta(hours=1)
MAX_BAD_ANSWERS = 4
EXTRACTS_A_BATCH, SESSIONS_A_JOB = 50, 10
#: Unasked, Claude summarises only this many of a user's latest calls, however many turn up.
CLAUDE_LATEST_CALLS = 20


async def extract_batch(settings: EngineSettings, database: Database, user: str | None) -> int:
    """Do what needs no model for some ended sessions, and return how many were due."""

    def read(session: Row, messages: list[Said]) -> tuple[SessionSummary, Reading]:
        return extract(messages), Reading(settings, session, messages).by_code()

    async with database.connection(user or EVERYONE) as connection:
        due = await rows(sql.list_unsummarised(connection, user_id=user, limit=EXTRACTS_A_BATCH))
    for owner in {row["user_id"] for row in due}:
        digests = {
            row: await asyncio.to_thread(read, row, await _messages(database, owner, row))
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


async def between_calls(home: Path, request: Callable[[], Awaitable[T]], *, cancel: bool) -> T:
    """Make a request once no call is live. With `cancel`, drop it for a call, and repeat it."""
    while True:
        while call_is_live(home):
            await asyncio.sleep(CALL_POLL_SECONDS)
        task = asyncio.ensure_future(request())
        try:
            while not (cancel and call_is_live(home)):
                if (await asyncio.wait([task], timeout=CALL_POLL_SECONDS))[0]:
                    return task.result()
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)


class Jobs:
    """Queues a job for each user with summaries due, and takes jobs from any engine."""

    def __init__(self, settings: EngineSettings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._one_at_a_time = asyncio.Lock()
        self._resting_until = 0.0
        self._reopened = False

    async def run(self) -> None:
        """Run until cancelled, or until the database fails."""
        from pgqueuer import AsyncpgDriver, Queries, QueueManager

        running: set[asyncio.Task[Any]] = set()

        async def handle(job: Any) -> None:
            if task := asyncio.current_task():
                running.add(task)
                task.add_done_callback(running.discard)
            try:
                async with self._one_at_a_time:
                    await self.catch_up(job.payload.decode())
            except Exception as error:  # PgQueuer would store the message, which may quote speech
                log.warning("A summary job failed, and will be tried again: %s", describe(error))
                self._rest(FIRST_RETRY)

        async with self._database.dedicated() as connection:
            queries = Queries(AsyncpgDriver(connection))
            async with changing_schema(connection):
                if not await queries.schema_is_installed():
                    await queries.install(create_schema=False)
            await queries.upgrade()
            manager = QueueManager(queries)
            manager.entrypoint("distill")(handle)
            taking = asyncio.create_task(
                manager.run(HEARTBEAT / 4, 1, max_concurrent_tasks=2, heartbeat_timeout=HEARTBEAT)
            )
            try:
                while not taking.done():
                    for user in await self._users_due():
                        await queries.enqueue(
                            "distill", user.encode(), dedupe_key=user, on_conflict="skip"
                        )
                    await asyncio.wait([taking], timeout=POLL_SECONDS)
                taking.result()
            finally:
                manager.shutdown.set()
                for task in (*running, taking):  # or the manager would wait for its jobs
                    task.cancel()
                await asyncio.gather(taking, *running, return_exceptions=True)

    async def _users_due(self) -> list[str]:
        if time.monotonic() < self._resting_until or call_is_live(self._settings.home):
            return []
        async with self._database.connection(EVERYONE) as connection:
            if not self._reopened:
                await sql.reopen_summaries(connection)
                self._reopened = True
            users = [row["user_id"] async for row in sql.list_users_due(connection)]
        return [] if users and await over_budget(self._settings, self._database) else users

    def _rest(self, wait: timedelta) -> None:
        self._resting_until = time.monotonic() + wait.total_seconds()

    async def catch_up(self, user: str) -> None:
        """Have the model summarise the user's latest sessions that are due."""
        settings = self._settings
        async with self._database.connection(user) as connection:
            if settings.backend == "claude" and settings.distill != "all":
                await sql.pass_over_summaries(connection, user_id=user, latest=CLAUDE_LATEST_CALLS)
            due = await rows(sql.list_summaries_due(connection, user_id=user, limit=SESSIONS_A_JOB))
        async with AsyncExitStack() as stack:
            model: LanguageModel | None = None
            for session in due:
                if await over_budget(settings, self._database):
                    return
                messages = await _messages(self._database, user, session)
                try:
                    if not ranked(messages):  # small talk is not worth a request
                        await self._save(user, session, messages, extract(messages), "none")
                        continue
                    model = model or await stack.enter_async_context(
                        language_model(settings, self._database)
                    )
                    digest = await self._summarise(model, user, session, messages)
                    await self._save(user, session, messages, digest, model.name)
                except MemoryUnavailableError:
                    raise
                except Exception as error:
                    await self._fail(user, session, error)
                    if not isinstance(error, BadAnswerError):
                        return

    async def _summarise(
        self, model: LanguageModel, user: str, session: Row, messages: list[Said]
    ) -> SessionSummary:
        settings = self._settings

        async def ask(text: str) -> summary.ModelSummary:
            request = partial(
                model.fill, user, "summary", summary.INSTRUCTIONS, text, summary.ModelSummary
            )
            # Ollama serves one request at a time. One to Claude is in nobody's way.
            return await between_calls(settings.home, request, cancel=settings.backend == "ollama")

        zone = speakers_zone(session["timezone"], settings.zone())
        room = model.room(summary.INSTRUCTIONS)
        return await summary.summarise(messages, ask, room=room, zone=zone, name=settings.name)

    async def _save(
        self, user: str, session: Row, messages: list[Said], digest: SessionSummary, model: str
    ) -> None:
        reading = Reading(self._settings, session, messages)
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
