"""Search and per-turn recall: one ranking, cut in two ways."""

import asyncio
from collections import OrderedDict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, tzinfo

from context_engine.database import Database, rows, sql
from context_engine.errors import SettingError
from context_engine.recall import relevance
from context_engine.recall.corpus import Corpus, Slots
from context_engine.recall.embedding import Embedder
from context_engine.recall.encoder import Encoder
from context_engine.recall.excerpts import excerpt, highlights
from context_engine.recall.hit import Hit
from context_engine.recall.question import Question, read
from context_engine.recall.ranking import Ranking, rank
from context_engine.recall.shortlist import REACH, Filter, Shortlist, shortlist
from context_engine.recall.words import fold
from context_engine.settings import EngineSettings

__all__ = ["Searcher"]

MAX_QUERY_CHARS = 2000
MAX_HITS = 1000
MAX_RECALLED = 12
MAX_LINE_CHARS = 500
# Past either, the users who searched longest ago leave memory. The latest always stays.
CACHED_ENTRIES = 500_000
CACHED_USERS = 200
_PAGE = 5000


@dataclass(frozen=True)
class Ranked:
    """A question with its scored candidates, before any cut."""

    question: Question
    found: Shortlist
    ranking: Ranking


class Searcher:
    """Searches the messages of any user. It holds the model, and recent users' indexes."""

    def __init__(self, settings: EngineSettings, database: Database) -> None:
        self._settings = settings
        self._database = database
        self._embedder = Embedder(settings, database)
        self._corpora: OrderedDict[str, Corpus] = OrderedDict()

    @property
    def problem(self) -> str | None:
        """Why the configured embedding model is not in use, once it has been tried."""
        return self._embedder.problem

    async def warm(self, user: str | None = None) -> None:
        """Download and load the model, and read the user's index, so that no turn has to."""
        if user:
            await self._corpus(user, None)  # Keywords need not wait for a download.
        encoder = await self._embedder.load(download=True)
        if user and encoder:
            await self._corpus(user, encoder)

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
        ranked = await self.rank(user, query, now, Filter(scope, since, until), limit)
        chosen = relevance.for_search(ranked.found, ranked.ranking, ranked.question)
        return await self.hits(user, ranked, chosen[:limit], scope, now)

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
        ranked = await self.rank(user, text[-MAX_QUERY_CHARS:], now, only, MAX_RECALLED)
        chosen = relevance.for_recall(ranked.found, ranked.ranking, ranked.question)
        lines: dict[str, Hit] = {}
        room = max_chars
        for hit in await self.hits(user, ranked, chosen[: 3 * MAX_RECALLED], scope, now):
            line = excerpt(hit, min(MAX_LINE_CHARS, max_chars))
            said = fold(f"{hit.role} {hit.speaker} {line.text}")
            if said not in lines and 0 < len(line.text) <= room and len(lines) < MAX_RECALLED:
                lines[said] = line
                room -= len(line.text)
        return list(lines.values())

    async def rank(self, user: str, text: str, now: datetime, only: Filter, count: int) -> Ranked:
        """Score at least `count` candidates, with the model if it is loaded."""
        encoder = self._embedder.encoder
        corpus = await self._corpus(user, encoder)

        def first_stage() -> tuple[Question, Shortlist]:
            # The tokenizer refuses lone surrogates, which a command line can hold.
            question = read(text.encode(errors="replace").decode(), now, self._settings.name)
            usable = encoder if corpus.embedded_seq else None
            return question, shortlist(corpus, question, usable, only, count)

        question, found = await asyncio.to_thread(first_stage)
        vectors: dict[int, bytes] = {}
        if encoder and found.vectors is not None:
            async with self._database.connection(user) as connection:
                seqs = found.columns["seq"].tolist()
                stored = sql.list_word_vectors(connection, user=user, model=encoder.name, seqs=seqs)
                vectors = {seq: signs async for seq, signs in stored}
        return Ranked(question, found, await asyncio.to_thread(rank, found, question, vectors))

    async def hits(
        self, user: str, ranked: Ranked, chosen: Slots, scope: str | None, now: datetime
    ) -> list[Hit]:
        """The chosen candidates as messages. Their text is read afresh, so none is stale."""
        if not len(chosen):
            return []
        seqs = ranked.found.columns["seq"][ranked.found.windows[chosen, REACH]].tolist()
        async with self._database.connection(user) as connection:
            found = sql.list_found_messages(connection, user=user, scope=scope, seqs=seqs)
            messages = {row["seq"]: dict(row) async for row in found}
        wanted = {spelling for term in ranked.found.terms for spelling in term.spellings}

        def build() -> list[Hit]:
            return [
                Hit(
                    **message | {"at": message["at"].astimezone(now.tzinfo)},
                    score=round(score, 3),
                    spans=highlights(message["text"], wanted),
                )
                for seq, score in zip(seqs, ranked.ranking.scores[chosen].tolist(), strict=True)
                if (message := messages.get(seq))
            ]

        return await asyncio.to_thread(build)

    def _clock(self, zone: tzinfo | None, now: datetime | None) -> datetime:
        zone = zone or self._settings.zone()
        return now.astimezone(zone) if now else datetime.now(zone)

    async def _corpus(self, user: str, encoder: Encoder | None) -> Corpus:
        """The user's index, with all that any process has committed.

        It is read a page at a time, so a caller who runs out of time leaves less for the next.
        """
        async with self._database.connection(user) as connection:
            known = self._corpora[user].last_seq if user in self._corpora else 0
            state = await sql.get_search_state(connection, user=user)
            corpus = self._corpora.pop(user, None)
            if state is None:
                return Corpus(None)
            # The numbers go back only when the database is restored from a backup.
            if not corpus or corpus.epoch != state["epoch"] or known > state["last_seq"]:
                corpus = Corpus(state["epoch"])
            self._keep(user, corpus)
            while (after := corpus.last_seq) < state["last_seq"]:
                through = min(after + _PAGE, state["last_seq"])
                page = sql.list_search_entries(connection, user=user, after=after, through=through)
                await asyncio.to_thread(corpus.add, await rows(page), through)
            while (
                encoder
                and encoder.name == state["model"]
                and (after := corpus.embedded_seq) < state["embedded_seq"]
            ):
                through = min(after + _PAGE, state["embedded_seq"])
                page = sql.list_whole_vectors(
                    connection, user=user, model=encoder.name, after=after, through=through
                )
                await asyncio.to_thread(corpus.add_vectors, await rows(page), through)
        self._keep(user, corpus)
        return corpus

    def _keep(self, user: str, corpus: Corpus) -> None:
        corpora = self._corpora
        corpora.setdefault(user, corpus)
        while len(corpora) > CACHED_USERS or (
            len(corpora) > 1 and sum(map(len, corpora.values())) > CACHED_ENTRIES
        ):
            corpora.popitem(last=False)
