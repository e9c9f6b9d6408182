"""The indexes that a process holds in memory, kept level with the database and within a bound."""

import asyncio
from collections import OrderedDict
from operator import itemgetter

from context_engine.recall.corpus import Corpus
from context_engine.recall.embedding import opened
from context_engine.recall.entries import saved_entry
from context_engine.retry import every
from context_engine.store.database import Database
from context_engine.store.queries import EVERYONE, Connection, Row, rows, sql
from context_engine.store.sealing import Seal

#: Past this, the users who searched longest ago leave memory. The latest always stays.
MAX_BYTES = 256 * 2**20
#: An erasure, by any process, takes its user's index out of memory within this long.
STALE_SECONDS = 2.0
_PAGE = 5000


class Corpora:
    """Any user's index, read when it is first needed."""

    def __init__(self, database: Database, seal: Seal, language: str) -> None:
        self._database, self._seal, self._language = database, seal, language
        self._watching: asyncio.Task[None] | None = None
        self.bytes = 0
        self._held: OrderedDict[str, tuple[Corpus, int]] = OrderedDict()

    def __contains__(self, user: str) -> bool:
        return user in self._held

    async def current(self, connection: Connection, user: str, model: str | None) -> Corpus:
        """The user's index with all that any process has committed, and that model's vectors.

        It is read a page at a time, so a caller who runs out of time leaves less for the next.
        """
        known = self._held[user][0].last_seq if user in self else 0
        state = await sql.get_search_state(connection, user=user)
        corpus = self._drop(user)
        if state is None:
            return Corpus(None)
        # The numbers go back only when the database is restored from a backup.
        if not corpus or corpus.epoch != state["epoch"] or known > state["last_seq"]:
            corpus = Corpus(state["epoch"])
        self._keep(user, corpus)
        embedded = state["embedded_seq"] if model and model == state["model"] else 0
        while corpus.last_seq < state["last_seq"] or corpus.embedded_seq < embedded:
            entries, saved, vectors = [], [], []
            last_seq, embedded_seq = corpus.last_seq, corpus.embedded_seq
            if (after := last_seq) < state["last_seq"]:
                last_seq = min(after + _PAGE, state["last_seq"])
                page = {"user": user, "after": after, "through": last_seq}
                entries = await rows(sql.list_search_entries(connection, **page))
                if len(entries) < last_seq - after:
                    saved = await rows(sql.list_saved_entries(connection, **page))
            if (after := embedded_seq) < min(embedded, last_seq):
                embedded_seq = min(after + _PAGE, embedded, last_seq)
                vectors = await rows(
                    sql.list_whole_vectors(
                        connection, user=user, model=model, after=after, through=embedded_seq
                    )
                )
            read = entries, saved, last_seq, vectors, embedded_seq
            await asyncio.to_thread(self._add, corpus, state["language"] or self._language, *read)
            if user in self and self._held[user][0] is corpus:
                self._keep(user, corpus)
        return corpus

    async def aclose(self) -> None:
        if self._watching:
            self._watching.cancel()
            await asyncio.wait([self._watching])

    def _add(
        self,
        corpus: Corpus,
        language: str,
        said: list[Row],
        saved: list[Row],
        last_seq: int,
        vectors: list[Row],
        embedded_seq: int,
    ) -> None:
        entries = [*map(tuple, said), *(saved_entry(row, self._seal, language) for row in saved)]
        signs = [(seq, opened(self._seal, whole)) for seq, whole in vectors]
        corpus.add(sorted(entries, key=itemgetter(0)), last_seq, signs, embedded_seq)

    async def _drop_stale(self) -> None:
        """Let go of indexes that hold erased words, without waiting for their users to search."""
        if not self._held:
            return
        users, epochs = zip(*((u, c.epoch) for u, (c, _) in self._held.items()), strict=True)
        async with self._database.connection(EVERYONE) as connection:
            for (user,) in await rows(sql.list_stale_users(connection, users=users, epochs=epochs)):
                self._drop(user)

    def _keep(self, user: str, corpus: Corpus) -> None:
        self._watching = self._watching or asyncio.create_task(
            every(STALE_SECONDS, "Checking the search indexes", self._drop_stale)
        )
        self._drop(user)
        self._held[user] = corpus, corpus.bytes
        self.bytes += self._held[user][1]
        while self.bytes > MAX_BYTES and len(self._held) > 1:
            self._drop(next(iter(self._held)))

    def _drop(self, user: str) -> Corpus | None:
        corpus, size = self._held.pop(user, (None, 0))
        self.bytes -= size
        return corpus
