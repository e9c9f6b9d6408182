"""The one way into memory, for calls, commands, the API and other programs."""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection
from contextlib import aclosing, asynccontextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self
from zoneinfo import ZoneInfo

from context_engine.activity import Pace
from context_engine.agenda import notify
from context_engine.agenda.store import Agenda
from context_engine.asker import Asker, checked, name_of
from context_engine.briefing import answer, profile
from context_engine.briefing.compose import Briefing
from context_engine.briefing.digest import Digest, Span, gather
from context_engine.briefing.gather import brief
from context_engine.briefing.profile import ProfileLine
from context_engine.check import Check
from context_engine.distill.summariser import extract_batch
from context_engine.embedded import postgres
from context_engine.embedded.folders import make_folder
from context_engine.errors import MemoryUnavailableError, SettingError
from context_engine.forget.forgetting import Forgetting
from context_engine.ingest.health import examine
from context_engine.ingest.ingester import Ingester
from context_engine.ingest.store import Ingested
from context_engine.language.cues import asked_about
from context_engine.language.dating import speakers_zone
from context_engine.memory.influence import Influence
from context_engine.memory.store import MemoryStore
from context_engine.models.asking import language_model
from context_engine.people.tokens import People
from context_engine.recall import index
from context_engine.recall.hit import Hit
from context_engine.retry import describe
from context_engine.settings import EngineSettings
from context_engine.store import history, usage
from context_engine.store.database import Database
from context_engine.store.queries import EVERYONE, sql
from transcripts.records import Address

if TYPE_CHECKING:
    from context_engine.recall.search import Searcher


log = logging.getLogger(__name__)

#: A read waits this long for unread journals, and then answers from what is stored.
CATCH_UP_SECONDS = 2.0
BRIEFING_SECONDS = 3.0
DRAWING_SECONDS = 10.0
EMBEDDINGS_A_STEP = 32


class Engine:
    """Memory for any number of users. Each method reaches only the user that it is given.

    While the database is down, methods raise `MemoryUnavailableError`; they recover when it does.
    """

    def __init__(self, settings: EngineSettings, database: Database) -> None:
        self.settings = settings
        self.database = database
        self.people = People(database, settings.home)
        self.ingester = Ingester(database, settings)
        self.memory = MemoryStore(settings, database)
        self.agenda = Agenda(self.memory)
        self.forgetting = Forgetting(self.memory, self.ingester)
        self.influence = Influence(self.memory)

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: EngineSettings | None = None) -> AsyncIterator[Self]:
        """Yield an engine. The private PostgreSQL, if it is used, runs until the block ends."""
        settings = settings or EngineSettings.load()
        make_folder(settings.home)
        async with postgres.database(settings) as dsn:
            revive = None if settings.database_url else partial(postgres.revive, settings)
            direct = settings.database_direct_url
            database = Database(
                dsn, revive, settings.home, direct.get_secret_value() if direct else None
            )
            try:
                await database.open()
                engine = cls(settings, database)
                with suppress(MemoryUnavailableError):
                    await engine.memory.notes.check_key()
                async with aclosing(engine):
                    yield engine
            finally:
                await database.close()

    async def aclose(self) -> None:
        """Stop the engine's own tasks. `open` does this when its block ends."""
        if "searcher" in vars(self):
            await self.searcher.corpora.aclose()
        await self.agenda.aclose()
        await self.memory.aclose()

    @cached_property
    def searcher(self) -> "Searcher":
        from context_engine.recall.search import Searcher  # NumPy, which most commands do without

        return Searcher(self.settings, self.database)

    async def asker(
        self,
        user: str,
        *,
        scope: str | None = None,
        timezone: str | None = None,
        actor: str | None = "engine",
        session: str | None = None,
    ) -> Asker:
        """Who is asking, which every method takes in place of a user's name.

        The zone is ANNIE_TIMEZONE, else the client's `timezone`, else the user's own setting, else
        that of their last talk whose client gave one, else the machine's. The language is their
        own setting, else ANNIE_LANGUAGE. An outage costs a second at most, and no error.
        """
        given = None if self.settings.timezone else speakers_zone(timezone, None)
        return replace(await self.memory.asker(user, scope, given), actor=actor, session=session)

    async def ingest(self, user: str | None = None) -> Ingested:
        """Read all that is new in one user's journals, or with None, in everyone's."""
        total, pace = Ingested(), Pace(self.settings.home)
        async with self.database.connection():  # an outage is an error even with nothing to read
            pass
        for name in self.ingester.users() if user is None else [checked(user)]:
            paths = await self.ingester.stale(name)
            while paths:
                ingested, paths = await self.ingester.batch(name, paths)
                total += ingested
                if paths:
                    await pace.rest()
        await self.forgetting.expire(user)
        return total

    async def catch_up(self, user: str) -> bool:
        """Read the user's latest journals, and return whether there was time for them all."""
        with suppress(TimeoutError):
            async with asyncio.timeout(CATCH_UP_SECONDS):
                await self.ingester.catch_up(checked(user), glance=True)
                return True
        return False

    async def derive(self, user: str | None = None) -> None:
        """Do now what the worker does without a language model: extract summaries, and embed."""
        await self.extract(user)
        await self.embed(user)

    async def extract(self, user: str | None = None) -> None:
        """Draw what needs no model from the sessions that have ended. It gives way to calls."""
        step = partial(extract_batch, self.settings, self.database, user)
        await Pace(self.settings.home).drain(step)

    async def embed(self, user: str | None = None) -> None:
        """Embed the messages that wait for it. It gives way to calls."""
        await Pace(self.settings.home).drain(partial(self.searcher.embed, user, EMBEDDINGS_A_STEP))

    async def reindex(self, user: str) -> Ingested:
        """Read the user's journals again from the start, and rebuild the search index."""
        async with self.database.transaction(user) as connection:
            await sql.lock_user(connection, user_id=checked(user))
            await sql.rewind_cursors(connection, user_id=user)
        ingested = await self.ingest(user)
        await index.rebuild(self.database, user)
        await self.derive(user)
        return ingested

    async def warm(self, user: str | None = None) -> None:
        """Load the search model, and a user's index or the largest, so that no turn waits."""
        try:
            await self.searcher.warm(user)
            if user:  # a first look-up also prepares the queries and runs the model in
                await self.searcher.recall(user, "What did I say about home?", max_chars=100)
        except Exception as error:
            log.warning("Search could not be warmed: %s", describe(error))

    async def sessions(
        self,
        user: str | Asker,
        *,
        limit: int | None = None,
        offset: int = 0,
        until: datetime | None = None,
    ) -> list[history.SessionInfo]:
        """The user's sessions that began before `until`, newest first."""
        asker = await self._caught_up(user)
        async with self.database.connection(asker.user) as connection:
            return await history.list_sessions(
                connection, asker.user, asker.zone, limit, offset, until
            )

    async def show(self, user: str | Asker, id: str) -> history.Transcript:
        """One session's messages. Raises `NotFoundError`."""
        asker = await self._caught_up(user)
        async with self.database.connection(asker.user) as connection:
            found = await history.transcript(connection, asker.user, id, asker.zone)
        self.memory.audit.later(asker, "view session", [id])
        return found

    async def trace(self, user: str | Asker, id: str) -> list[dict[str, Any]]:
        """One session's trace records, a turn each. Raises `NotFoundError`."""
        user = (await self._caught_up(user)).user
        async with self.database.connection(user) as connection:
            await history.find_session(connection, user, id)
            return [
                row[0] async for row in sql.list_traces(connection, user_id=user, session_id=id)
            ]

    async def search(
        self,
        user: str | Asker,
        query: str,
        *,
        limit: int = 10,
        since: datetime | None = None,
        until: datetime | None = None,
        scope: str | None = None,
        zone: ZoneInfo | None = None,
    ) -> list[Hit]:
        """The best messages, memories and notes, from `since` and before `until`."""
        who = await self._caught_up(user, scope, zone)
        hits = await self.searcher.search(
            who.user,
            query,
            limit=limit,
            since=since,
            until=until,
            scope=who.scope,
            zone=who.zone,
            now=who.now(),
            language=who.language,
        )
        self.memory.audit.later(who, "search", (hit.source for hit in hits))
        return hits

    async def recall(
        self,
        user: str | Asker,
        text: str,
        *,
        scope: str | None = None,
        zone: ZoneInfo | None = None,
        exclude: set[Address] | None = None,
        max_chars: int = 2000,
        before: str = "",
    ) -> list[Hit]:
        """Only the lines that bear on what was just said. For speed, it reads no journal first.

        A follow-up is read with the turn `before` it.
        """
        asker = await self.memory.asker(user, scope, zone)
        hits = await self.searcher.recall(
            asker.user,
            text,
            scope=asker.scope,
            zone=asker.zone,
            exclude=exclude or set(),
            max_chars=max_chars,
            now=asker.now(),
            language=asker.language,
            before=before,
        )
        if hits:
            self.memory.audit.later(asker, "recall", (hit.source for hit in hits))
        return hits

    async def briefing(
        self,
        user: str | Asker,
        *,
        scope: str | None = None,
        zone: ZoneInfo | None = None,
        max_chars: int | None = None,
        without: Collection[str] = (),
        now: datetime | None = None,
        rules: bool = True,
    ) -> Briefing:
        """What a call should start out knowing, apart from the sessions in `without`.

        It returns within `BRIEFING_SECONDS`, and any failure of memory is a status. A call leaves
        the `rules` out, since it has them in its instructions.
        """
        name = checked(name_of(user), scope)
        if self.settings.memory == "off":
            return Briefing(status="off")
        chars = max_chars or self.settings.briefing_chars
        try:
            async with asyncio.timeout(BRIEFING_SECONDS):
                level = await self.catch_up(name)
                asker = await self.memory.asker(user, scope, zone)
                now = now.astimezone(asker.zone) if now else asker.now()
                briefing = await brief(self.memory, asker, now, chars, without, rules=rules)
            self.memory.audit.later(asker, "briefing", sorted(briefing.memories))
            if briefing.text or level:
                return briefing
            reason = "The journals are still being read."
        except TimeoutError:
            reason = f"The database did not answer within {BRIEFING_SECONDS:g} seconds."
        except Exception as error:
            reason = describe(error)
        log.warning("No briefing: %s", reason)
        return Briefing(status="unavailable", reason=reason)

    async def profile(self, user: str | Asker, *, scope: str | None = None) -> list[ProfileLine]:
        """What every call is told about the user: by topic, and newest first."""
        asker = await self._caught_up(user, scope)
        if self.settings.memory == "off":
            return []
        async with self.database.connection(asker.user) as connection:
            lines = await profile.read(connection, asker, asker.now())
        self.memory.audit.later(asker, "view profile", [line.id for line in lines])
        return profile.in_order(lines)

    async def ask(
        self,
        user: str | Asker,
        question: str,
        *,
        scope: str | None = None,
        zone: ZoneInfo | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> answer.Answer:
        """An answer drawn from what was said. With ANNIE_DISTILL off, it is the best quotation."""
        asker = await self._caught_up(user, scope, zone)
        hits = await self.search(asker, question, limit=answer.SOURCES, since=since, until=until)
        now, name = asker.now(), self.settings.name
        if asked_about(question, asker.language) and self.settings.memory != "off":
            async with self.database.connection(asker.user) as connection:
                lines = await profile.read(connection, asker, now)
            hits = profile.ahead_of(hits, lines, question, asker.language)[: answer.SOURCES]
        if not hits or self.settings.distill == "off":
            return answer.quote(hits, now, name)
        async with language_model(self.settings, self.database) as model:
            return await answer.answer(model, asker.user, question, hits, now, name)

    async def digest(self, user: str | Asker, span: Span = "day", on: str | None = None) -> Digest:
        """The sessions of the day `on`, by default today, or of its week, and the open promises."""
        asker = await self._caught_up(user)
        with suppress(TimeoutError):  # a talk's promises reach the agenda once it has been read
            async with asyncio.timeout(DRAWING_SECONDS):
                await self.extract(asker.user)
        return await gather(self.database, asker, span, on)

    async def usage(self, user: str | Asker, *, days: int | None = None) -> list[usage.Day]:
        """Tokens, speech minutes and estimated cost by day, newest first, jobs included."""
        asker = await self._caught_up(user)
        async with self.database.connection(asker.user) as connection:
            return await usage.by_day(connection, asker.user, asker.zone, days)

    async def spent_today(self) -> float:
        """Today's estimated cost in US dollars, for all users' ingested calls and their jobs."""
        async with self.database.connection(EVERYONE) as connection:
            return await usage.spent_today(connection, self.settings.zone())

    async def checks(self) -> list[Check]:
        """The state of the database, the journals, the summaries and ANNIE_NOTIFY_URL."""
        checks = await examine(self.settings, self.ingester, self.database)
        try:
            await notify.check_setting(self.settings)
        except SettingError as error:
            remedy = "Correct or unset it."
            checks.append(Check(name="notifications", ok=False, detail=str(error), remedy=remedy))
        return checks

    async def _caught_up(
        self, user: str | Asker, scope: str | None = None, zone: ZoneInfo | None = None
    ) -> Asker:
        await self.catch_up(name_of(user))  # first, since the latest talk may give the zone
        return await self.memory.asker(user, scope, zone)
