"""Keeping the model loaded, and the stored vectors up to date with it."""

import asyncio
import logging
import threading
import time

from context_engine.embedded.downloads import in_thread
from context_engine.errors import AnnieError
from context_engine.recall import encoder, index
from context_engine.recall.encoder import Encoder
from context_engine.recall.entries import Trait, saved_text
from context_engine.recall.standing import Examples
from context_engine.settings import EngineSettings
from context_engine.store.database import Database
from context_engine.store.queries import EVERYONE, Connection, Row, rows, sql
from context_engine.store.sealing import MARK, Seal

log = logging.getLogger(__name__)

BATCH = 32
RETRY_SECONDS = 300


def opened(seal: Seal, stored: bytes) -> bytes:
    """Sign bits as they were made. Those of an encrypted note are stored encrypted."""
    return bytes.fromhex(seal.open(stored.decode())) if stored.startswith(MARK.encode()) else stored


class Embedder:
    """The embedding model of one process. Without it, search goes by keyword."""

    def __init__(self, settings: EngineSettings, database: Database, seal: Seal) -> None:
        self.encoder: Encoder | None = None
        self.problem: str | None = None
        self._settings = settings
        self._database, self._seal = database, seal
        self._examples: Examples | None = None
        self._loading = threading.Lock()
        self._retry_at = {True: 0.0, False: 0.0}
        self._switched: set[str] = set()

    async def load(self, *, download: bool) -> Encoder | None:
        """The model, if it can be had. A failure is logged, and tried again some minutes later."""
        due = time.monotonic() >= self._retry_at[download]
        if self.encoder is None and due and not encoder.is_off(self._settings):
            await in_thread(lambda: self._load(download))
        return self.encoder

    def _load(self, download: bool) -> None:
        # A search does not queue behind a download.
        if not self._loading.acquire(blocking=download or not encoder.pending(self._settings)):
            return
        try:
            self.encoder = self.encoder or encoder.load(self._settings, download=download)
            self.problem = None
        except AnnieError as error:
            self._retry_at[download] = time.monotonic() + RETRY_SECONDS
            if self.problem != str(error):
                log.warning("Searching by keyword only. %s", error)
            self.problem = str(error)
        finally:
            self._loading.release()

    async def embed(self, user: str | None, limit: int | None) -> int:
        """Embed waiting messages, of one user or of each in turn, and say how many."""
        if encoder.is_off(self._settings):
            return 0
        loaded = self.encoder.name if self.encoder else ""
        async with self._database.connection(user or EVERYONE) as connection:
            waiting = await rows(sql.list_users_to_embed(connection, user=user, model=loaded))
        if not waiting or not (model := await self.load(download=True)):
            return 0
        done = 0
        for name, previous in waiting:
            if done == limit:
                break
            if previous != model.name:
                await self._switch(name, model, previous)
            while room := BATCH if limit is None else min(BATCH, limit - done):
                if not (count := await self._embed_batch(name, model, room)):
                    break
                done += count
        return done

    async def refresh(self, user: str | None) -> int:
        """Take a step in reading entries again, after an upgrade or a change of language."""
        async with self._database.connection(user or EVERYONE) as connection:
            if not (user := await sql.find_user_to_refresh(connection, user=user)):
                return 0
        model = await self.load(download=False)
        async with self._database.transaction(user) as connection:
            await sql.lock_search_user(connection, user=user)
            await sql.settle_language(connection, user=user, language=self._settings.language)
            seqs = await index.refresh(connection, user)
            if model:
                await self._sort(connection, user, model, seqs)
        return max(1, len(seqs))

    async def _sort(
        self, connection: Connection, user: str, model: Encoder, seqs: list[int]
    ) -> None:
        """Put statements into the profile by their meaning."""
        told = await rows(
            sql.list_statements(
                connection, user=user, model=model.name, seqs=seqs, trait=Trait.STATES
            )
        )
        if told:
            self._examples = self._examples or await asyncio.to_thread(Examples, model)
            if found := self._examples.sort(told):
                changed, topics, weights = zip(*found, strict=True)
                await sql.save_topics(
                    connection, user=user, seqs=changed, topics=topics, weights=weights
                )

    def _signs(self, model: Encoder, row: Row) -> tuple[bytes, ...]:
        text = row["text"] if row["session_id"] else saved_text(row, self._seal)
        try:
            signs = model.signs(text[: encoder.MAX_CHARS])
        except Exception as error:  # the entries after it must not wait for ever
            log.warning("A text is found by keyword only: %s", type(error).__name__)
            signs = bytes(model.dimensions // 8), b""
        if row["path"] and self._seal.on:
            return tuple(self._seal.close(bits.hex()).encode() for bits in signs)
        return signs

    async def _switch(self, user: str, model: Encoder, previous: str | None) -> None:
        # Once only: two hosts with different settings would undo each other's work for ever.
        if previous and user in self._switched:
            return
        if previous:
            log.info("The embedding model has changed; indexing user %s again.", user)
        async with self._database.transaction(user) as connection:
            await sql.lock_search_user(connection, user=user)
            await sql.switch_embedding_model(connection, user=user, model=model.name)
        self._switched.add(user)

    async def _embed_batch(self, user: str, model: Encoder, count: int) -> int:
        async with self._database.connection(user) as connection:
            state = await sql.get_search_state(connection, user=user)
            if not state or state["model"] != model.name:
                return 0
            if state["embedded_seq"] == state["last_seq"]:
                return 0
            after = state["embedded_seq"]
            batch = await rows(
                sql.list_unembedded(
                    connection, user=user, after=after, count=count, chars=encoder.MAX_CHARS
                )
            )
        signs = await asyncio.to_thread(lambda: [self._signs(model, row) for row in batch])
        async with self._database.transaction(user) as connection:
            await sql.lock_search_user(connection, user=user)
            await sql.save_vectors(
                connection,
                user=user,
                model=model.name,
                after=after,
                through=batch[-1]["seq"] if batch else state["last_seq"],
                seqs=[row["seq"] for row in batch],
                wholes=[whole for whole, _ in signs],
                words=[each for _, each in signs],
            )
            await self._sort(connection, user, model, [row["seq"] for row in batch])
        return len(batch)
