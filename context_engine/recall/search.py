"""Search and per-turn recall: one ranking, cut in two ways."""

import asyncio
from collections.abc import Callable, Collection
from datetime import datetime, tzinfo

from context_engine.errors import SettingError
from context_engine.limits import (
    MAX_HITS,
    MAX_QUERY_CHARS,
)
from context_engine.recall import relevance
from context_engine.recall.corpora import Corpora
from context_engine.recall.corpus import Slots
from context_engine.recall.embedding import Embedder
from context_engine.recall.excerpts import excerpt, highlights
from context_engine.recall.hit import Hit
from context_engine.recall.question import ParsedQuestion, read
from context_engine.recall.ranking import Ranking, rank
from context_engine.recall.shortlist import REACH, Filter, Shortlist, shortlist
from context_engine.settings import EngineSettings
from context_engine.store.database import Database
from context_engine.store.queries import sql
from transcripts.phrases import fold

MAX_RECALLED = 12
MAX_LINE_CHARS = 500

#: Picks candidates, and puts them in order.
Cut = Callable[[Shortlist, Ranking, ParsedQuestion], Slots]


class Searcher:
    """Searches the messages of any user. It holds the model, and recent users' indexes."""

    def __init__(self, settings: EngineSettings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._embedder = Embedder(settings, database)
        self.corpora = Corpora(database)

    @property
    def problem(self) -> str | None:
        """Why the configured embedding model is not in use, once it has been tried."""
        return self._embedder.problem

    async def warm(self, user: str | None = None) -> None:
        """Download and load the model, and read the user's index, so that no turn has to."""
        if user:
            await self._read(user)  # Keywords need not wait for a download.
        if await self._embedder.load(download=True) and user:
            await self._read(user)

    async def embed(self, user: str | None = None, limit: int | None = None) -> int:
        """Embed waiting messages and say how many; 0 if none wait or there is no model."""
        return await self._embedder.embed(user, limit)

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
    ) -> list[Hit]:
        """The best messages from `since` and before `until`; none if the topic never came up."""
        if len(query) > MAX_QUERY_CHARS:
            raise SettingError(
                f"A search takes {MAX_QUERY_CHARS:,} characters at most; shorten it."
            )
        if not 1 <= limit <= MAX_HITS:
            raise SettingError(f"The limit should be from 1 to {MAX_HITS:,}.")
        now = self._clock(zone, now)
        await self._embedder.load(download=False)
        question, only = await self.question(query, now), Filter(scope, since, until)
        return await self.find(user, question, now, only, relevance.for_search, limit)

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
    ) -> list[Hit]:
        """The lines that bear on what the user has just said, best first, within `max_chars`.

        A long message is cut down to the part that matches. It never waits for the model.
        """
        now = self._clock(zone, now)
        only = Filter(scope, exclude=frozenset(exclude))
        if len(text) > MAX_QUERY_CHARS:
            text = text[-MAX_QUERY_CHARS:].split(" ", 1)[-1]
        if (question := await self.question(text, now)).small_talk:
            await self._read(user)  # An outage must not pass for "nothing found".
            return []
        hits = await self.find(user, question, now, only, relevance.for_recall, 3 * MAX_RECALLED)
        lines: dict[str, Hit] = {}
        room = max_chars
        for hit in hits:
            line = excerpt(hit, min(MAX_LINE_CHARS, max_chars))
            said = fold(f"{hit.role} {hit.speaker} {line.text}")
            if said not in lines and 0 < len(line.text) <= room and len(lines) < MAX_RECALLED:
                lines[said] = line
                room -= len(line.text)
        return list(lines.values())

    async def question(self, text: str, now: datetime) -> ParsedQuestion:
        # The tokenizer refuses lone surrogates, which a command line can hold.
        text = text.encode(errors="replace").decode()
        return await asyncio.to_thread(read, text, now, self._settings.name)

    async def find(
        self, user: str, question: ParsedQuestion, now: datetime, only: Filter, cut: Cut, limit: int
    ) -> list[Hit]:
        """Rank with the model if it is loaded, and cut. Texts are read afresh, so none is stale."""
        encoder = self._embedder.encoder
        model = encoder.name if encoder else None

        def second_stage() -> dict[int, float]:
            ranking = rank(found, question, vectors)
            chosen = cut(found, ranking, question)[:limit]
            seqs = found.columns["seq"][found.windows[chosen, REACH]]
            return dict(zip(seqs.tolist(), ranking.scores[chosen].tolist(), strict=True))

        def as_hits() -> list[Hit]:
            wanted = {spelling for term in found.terms for spelling in term.spellings}
            return [
                Hit(
                    **message | {"at": message["at"].astimezone(now.tzinfo)},
                    score=round(score, 3),
                    spans=highlights(message["text"], wanted),
                )
                for seq, score in scores.items()
                if (message := messages.get(seq))
            ]

        async with self._database.connection(user) as connection:
            corpus = await self.corpora.current(connection, user, model)
            encoder = encoder if corpus.embedded_seq else None
            found = await asyncio.to_thread(shortlist, corpus, question, encoder, only, limit)
            vectors: dict[int, bytes] = {}
            if found.vectors is not None:
                seqs = found.columns["seq"].tolist()
                stored = sql.list_word_vectors(connection, user=user, model=model, seqs=seqs)
                vectors = {seq: signs async for seq, signs in stored}
            if not (scores := await asyncio.to_thread(second_stage)):
                return []
            said = sql.list_found_messages(connection, user=user, scope=only.scope, seqs=[*scores])
            messages = {row["seq"]: dict(row) async for row in said}
        return await asyncio.to_thread(as_hits)

    def _clock(self, zone: tzinfo | None, now: datetime | None) -> datetime:
        zone = zone or self._settings.zone()
        return now.astimezone(zone) if now else datetime.now(zone)

    async def _read(self, user: str) -> None:
        encoder = self._embedder.encoder
        async with self._database.connection(user) as connection:
            await self.corpora.current(connection, user, encoder.name if encoder else None)
