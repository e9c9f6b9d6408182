"""Search and per-turn recall: one ranking, cut in two ways."""

import asyncio
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import datetime, tzinfo

from context_engine.asker import Asker
from context_engine.errors import MemoryUnavailableError, SettingError
from context_engine.language.catalogue import is_fixed
from context_engine.language.en.vocabulary import READS_AGENDA
from context_engine.limits import MAX_HITS, MAX_QUERY_CHARS
from context_engine.recall import relevance
from context_engine.recall.corpora import Corpora
from context_engine.recall.corpus import Slots
from context_engine.recall.embedding import Embedder, opened
from context_engine.recall.excerpts import excerpt
from context_engine.recall.found import Found
from context_engine.recall.hit import Hit
from context_engine.recall.question import ParsedQuestion, read
from context_engine.recall.ranking import Ranking, rank
from context_engine.recall.shortlist import REACH, Filter, Shortlist, shortlist
from context_engine.settings import EngineSettings
from context_engine.store.database import Database
from context_engine.store.queries import EVERYONE, rows, sql
from context_engine.store.sealing import Seal
from transcripts.phrases import fold

MAX_RECALLED = 18
MAX_LINE_CHARS = 500
SPARE = 3
#: How many waiting entries a search of memories and notes embeds first.
TOP_UP = 64
WARM_USERS, WARM_SECONDS = 4, 5

#: Picks candidates, and puts them in order.
Cut = Callable[[Shortlist, Ranking, ParsedQuestion], Slots]


class Searcher:
    """Searches any user's messages, memories and notes. It holds the model and the indexes."""

    def __init__(self, settings: EngineSettings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._seal = Seal(settings)
        self._embedder = Embedder(settings, database, self._seal)
        self.corpora = Corpora(database, self._seal, settings.language)

    @property
    def problem(self) -> str | None:
        """Why the configured embedding model is not in use, once it has been tried."""
        return self._embedder.problem

    async def warm(self, user: str | None = None) -> None:
        """Load the model and read the user's index, so that no turn has to.

        With no user, it reads the largest indexes, for a few seconds at most.
        """
        if user:
            await self._read(user)  # Keywords need not wait for a download.
        if await self._embedder.load(download=True) and user:
            await self._read(user)
        if not user:
            with suppress(TimeoutError, MemoryUnavailableError):
                async with asyncio.timeout(WARM_SECONDS):
                    async with self._database.connection(EVERYONE) as connection:
                        largest = await rows(sql.list_largest_indexes(connection, count=WARM_USERS))
                    for (name,) in largest:
                        await self._read(name)

    async def embed(self, user: str | None = None, limit: int | None = None) -> int:
        """Embed waiting entries and say how many; 0 if none wait or there is no model.

        Entries that an upgrade or a new language has outdated are read again first.
        """
        return await self._embedder.refresh(user) or await self._embedder.embed(user, limit)

    async def search(
        self,
        user: str,
        query: str,
        *,
        limit: int = 10,
        since: datetime | None = None,
        until: datetime | None = None,
        scope: str | None = None,
        zone: tzinfo | None = None,
        now: datetime | None = None,
        language: str | None = None,
    ) -> list[Hit]:
        """The best hits from `since` and before `until`; none if the topic never came up."""
        only = Filter(scope, since, until)
        return await self._search(user, query, self._clock(zone, now), language, only, limit)

    async def saved(self, asker: Asker, query: str, *, limit: int = 20) -> list[str]:
        """The ids of the best memories and notes, including memories that are not in force."""
        return [hit.id for hit in await self.nearest(asker, query, limit=limit)]

    async def nearest(self, asker: Asker, query: str, *, limit: int) -> list[Hit]:
        """The memories and notes that match or, failing that, are nearest in meaning."""
        await self.top_up(asker.user)
        only, cut = Filter(asker.scope, saved=True), relevance.or_nearest
        return await self._search(asker.user, query, asker.now(), asker.language, only, limit, cut)

    async def top_up(self, user: str) -> None:
        """Embed a little of what waits, since no worker may be running. It downloads nothing."""
        if await self._embedder.load(download=False):
            await self._embedder.embed(user, TOP_UP)

    async def recall(
        self,
        user: str,
        text: str,
        *,
        max_chars: int,
        scope: str | None = None,
        zone: tzinfo | None = None,
        exclude: Collection[tuple[str, str]] = (),
        now: datetime | None = None,
        language: str | None = None,
        before: str = "",
    ) -> list[Hit]:
        """The lines that bear on what the user has just said, best first, within `max_chars`.

        A long message is cut down to the part that matches. It never waits for the model.
        A follow-up is read with what was said `before` it.
        """
        now = self._clock(zone, now)
        only = Filter(scope, exclude=frozenset(exclude))
        if len(text) > MAX_QUERY_CHARS:
            text = text[-MAX_QUERY_CHARS:].split(" ", 1)[-1]
        if (question := await self.question(text, now, language, before)).small_talk:
            await self._read(user)  # An outage must not pass for "nothing found".
            return []
        hits = await self.find(user, question, now, only, relevance.for_recall, 2 * MAX_RECALLED)
        lines: dict[str, Hit] = {}
        room = max_chars
        for hit in hits:
            if hit.memory_kind == "rule":  # which is among the instructions
                continue
            if not question.asks_assistant and _is_recital(hit, question.language):
                continue
            line = excerpt(hit, min(MAX_LINE_CHARS, max_chars))
            said = fold(f"{hit.role} {hit.speaker} {line.text}")
            if said not in lines and 0 < len(line.text) <= room and len(lines) < MAX_RECALLED:
                lines[said] = line
                room -= len(line.text)
        return list(lines.values())

    async def question(
        self, text: str, now: datetime, language: str | None = None, before: str = ""
    ) -> ParsedQuestion:
        # The tokenizer refuses lone surrogates, which a command line can hold.
        text, before = (said.encode(errors="replace").decode() for said in (text, before))
        language = language or self._settings.language
        return await asyncio.to_thread(
            read, text, now, self._settings.name, language, before[-MAX_LINE_CHARS:]
        )

    async def find(
        self, user: str, question: ParsedQuestion, now: datetime, only: Filter, cut: Cut, limit: int
    ) -> list[Hit]:
        """Rank with the model if it is loaded, and cut."""
        encoder = self._embedder.encoder
        model = encoder.name if encoder else None

        def second_stage() -> dict[int, float]:
            ranking = rank(found, question, vectors)
            chosen = cut(found, ranking, question)[:limit]
            seqs = found.columns["seq"][found.windows[chosen, REACH]]
            return dict(zip(seqs.tolist(), ranking.scores[chosen].tolist(), strict=True))

        async with self._database.connection(user) as connection:
            corpus = await self.corpora.current(connection, user, model)
            encoder = encoder if corpus.embedded_seq else None
            found = await asyncio.to_thread(shortlist, corpus, question, encoder, only, limit)
            vectors: dict[int, bytes] = {}
            if found.vectors is not None:
                seqs = found.columns["seq"].tolist()
                stored = sql.list_word_vectors(connection, user=user, model=model, seqs=seqs)
                vectors = {seq: opened(self._seal, signs) async for seq, signs in stored}
            if not (scores := await asyncio.to_thread(second_stage)):
                return []
            texts = await Found.read(connection, user, only, scores, now, remarks=corpus.has_saved)
        wanted = {spelling for term in found.terms for spelling in term.spellings}
        return await asyncio.to_thread(
            texts.hits, scores, wanted, only, now, question.language, self._seal
        )

    async def _search(
        self,
        user: str,
        query: str,
        now: datetime,
        language: str | None,
        only: Filter,
        limit: int,
        cut: Cut = relevance.for_search,
    ) -> list[Hit]:
        if len(query) > MAX_QUERY_CHARS:
            raise SettingError(
                f"A search takes {MAX_QUERY_CHARS:,} characters at most; shorten it."
            )
        if not 1 <= limit <= MAX_HITS:
            raise SettingError(f"The limit should be from 1 to {MAX_HITS:,}.")
        await self._embedder.load(download=False)
        question = await self.question(query, now, language)
        # A memory that repeats its message is dropped only once its text has been read.
        hits = await self.find(user, question, now, only, cut, limit + SPARE)
        return hits[:limit]

    def _clock(self, zone: tzinfo | None, now: datetime | None) -> datetime:
        zone = zone or self._settings.zone()
        return now.astimezone(zone) if now else datetime.now(zone)

    async def _read(self, user: str) -> None:
        encoder = self._embedder.encoder
        async with self._database.connection(user) as connection:
            await self.corpora.current(connection, user, encoder.name if encoder else None)


def _is_recital(hit: Hit, language: str) -> bool:
    """Whether it is a reply in fixed words, which only repeats what memory held at the time."""
    reply = hit.kind == "message" and hit.role == "assistant"
    return reply and bool(is_fixed(hit.text, language) or READS_AGENDA.match(hit.text))
