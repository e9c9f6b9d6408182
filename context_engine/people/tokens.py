"""Tokens. The database holds their hashes, and each home a copy that outlasts an outage."""

import asyncio
import hashlib
import logging
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from context_engine.asker import checked
from context_engine.errors import AnnieError, NotFoundError
from context_engine.people.grant import Grant
from context_engine.retry import Backoff
from context_engine.store.database import Database
from context_engine.store.queries import EVERYONE, Connection, rows, sql
from transcripts import locks
from transcripts.disk import replacing

log = logging.getLogger(__name__)

#: Servers ask the database this often, and connections ask the home's copy as often.
POLL_SECONDS = 0.5
#: A request waits this long for the database to say whether an unknown token is a new one.
ASK_SECONDS = 2.0
CODE_MINUTES = 10
ID_CHARS = 8

Kind = Literal["token", "code", "browser"]


class Token(BaseModel):
    """What is known of a token. Its `id` is the start of its hash."""

    user: str
    id: str
    kind: Kind
    read_only: bool
    created_at: datetime
    revoked_at: datetime | None


class _Roll(BaseModel):
    """The home's copy."""

    version: str | None = None
    #: Whether there ever was a token. It outlives the database, whose loss must open nothing.
    closed: bool = False
    #: The user of each live token, and whether it is read-only, by digest.
    live: dict[str, tuple[str, bool]] = {}


class People:
    """Issues and revokes tokens, and says what a secret grants."""

    def __init__(self, database: Database, home: Path) -> None:
        self._database, self._path = database, home / "tokens.json"
        self._copy = _Roll()
        self._signature: object = None

    async def add(self, user: str, *, read_only: bool = False) -> str:
        """A new token, beside any that the user has. Only its hash is kept."""
        async with self._changing(user) as connection:
            return await _issue(connection, user, "token", read_only)

    async def invite(self, user: str, *, read_only: bool = False) -> str:
        """A code that signs one browser in within `CODE_MINUTES`, with at most their rights."""
        if all(name != user for name, _ in (await self.refresh()).values()):
            raise NotFoundError(f"{user} has no token. Run `annie users add {user}`.")
        async with self._changing(user) as connection:
            return await _issue(connection, user, "code", read_only)

    async def redeem(self, code: str) -> str | None:
        """Trade a code for a browser's token, if it is still good."""
        async with self._database.transaction(EVERYONE) as connection:
            await sql.lock_tokens(connection)
            if not (row := await sql.use_code(connection, digest=_digest(code))):
                return None
            await sql.renew_tokens_version(connection)
            read_only = row["read_only"] or not await _may_write(connection, row["user_id"])
            token = await _issue(connection, row["user_id"], "browser", read_only)
        await self.refresh()
        return token

    async def revoke(self, user: str, id: str = "", *, kind: Kind | None = None) -> int:
        """Revoke a user's tokens and codes, or the token with that id. Return how many tokens."""
        async with self._changing(user) as connection:
            gone = await rows(sql.revoke_tokens(connection, user_id=user, prefix=id, kind=kind))
        return sum(row["kind"] != "code" for row in gone)

    async def tokens(self) -> list[Token]:
        """Everyone's tokens, revoked ones included, oldest first."""
        async with self._database.connection(EVERYONE) as connection:
            found = await rows(sql.list_tokens(connection))
        return [Token(user=row["user_id"], id=row["digest"][:ID_CHARS], **row) for row in found]

    @property
    def closed(self) -> bool:
        """Whether requests need a token."""
        return self._roll.closed

    def grant(self, secret: str) -> Grant | None:
        """What a token grants, by the home's copy."""
        known = self._roll.live.get(digest := _digest(secret))
        return Grant(*known, basis=frozenset([digest])) if known else None

    def stand_in(self, user: str) -> Grant:
        """The grant of whoever can read the home. Revoking the user ends it too."""
        basis = frozenset(digest for digest, (name, _) in self._roll.live.items() if name == user)
        return Grant(user, by="home", basis=basis)

    def holds(self, grant: Grant) -> bool:
        """Whether a grant is still good."""
        if grant.by == "default":
            return not self.closed
        return not grant.basis or not self._roll.live.keys().isdisjoint(grant.basis)

    @asynccontextmanager
    async def watching(
        self, grant: Grant, end: Callable[[], Awaitable[object]]
    ) -> AsyncIterator[None]:
        """Call `end` if the grant lapses before the block ends."""

        async def watch() -> None:
            while self.holds(grant):
                await asyncio.sleep(POLL_SECONDS)
            await end()

        task = asyncio.create_task(watch())
        try:
            yield
        finally:
            task.cancel()

    async def refresh(self) -> dict[str, tuple[str, bool]]:
        """Bring the home's copy level with the database, and return the live tokens."""
        async with self._database.connection(EVERYONE) as connection:
            if await sql.find_tokens_version(connection) == self._roll.version:
                return self._roll.live
            try:
                # Read under the lock, so that no process writes an older copy over a newer one.
                async with locks.acquire(self._path.with_suffix(".lock")):
                    self._copy = await self._fetch(connection)
                    with replacing(self._path) as file:
                        file.write(self._copy.model_dump_json().encode())
            except OSError as error:
                self._copy = await self._fetch(connection)
                log.warning("Cannot write %s: %s.", self._path, error.strerror)
        return self._roll.live

    async def try_refresh(self) -> None:
        """`refresh` for someone who cannot wait. If it fails, the copy stands."""
        with suppress(AnnieError, TimeoutError):
            async with asyncio.timeout(ASK_SECONDS):
                await self.refresh()

    @property
    def unasked(self) -> bool:
        """Whether this home has yet to hear from the database who has a token."""
        return self._roll.version is None

    async def follow(self) -> None:
        """Keep the home's copy level with what other hosts do. Runs until cancelled."""
        backoff = Backoff("Following the tokens")
        while True:
            await asyncio.sleep(POLL_SECONDS)
            async with backoff:
                with suppress(AnnieError):  # an outage, which others report
                    await self.refresh()

    @property
    def _roll(self) -> _Roll:
        """The home's copy, for the price of a `stat`. Another process's change shows at once."""
        try:
            stat = self._path.stat()
            signature = (stat.st_ino, stat.st_size, stat.st_ctime_ns)
            if signature != self._signature:
                self._signature = signature
                self._copy = _Roll.model_validate_json(self._path.read_bytes())
        except FileNotFoundError:
            if self._signature:
                self._signature, self._copy.version = None, None
        except (OSError, ValueError):
            log.warning("%s cannot be read, so every request needs a token.", self._path)
            self._copy = _Roll(closed=True)
        return self._copy

    async def _fetch(self, connection: Connection) -> _Roll:
        version = await sql.find_tokens_version(connection)  # first, so that it is never too new
        found = await rows(sql.list_tokens(connection))
        live = {r["digest"]: (r["user_id"], r["read_only"]) for r in found if not r["revoked_at"]}
        return _Roll(version=version, closed=self.closed or bool(found), live=live)

    @asynccontextmanager
    async def _changing(self, user: str) -> AsyncIterator[Connection]:
        checked(user)
        async with self._database.transaction(EVERYONE) as connection:
            await sql.renew_tokens_version(connection)
            yield connection
        await self.refresh()


async def _may_write(connection: Connection, user: str) -> bool:
    """By the user's own tokens. Their browsers' count only once those are all revoked."""
    found = await rows(sql.list_tokens(connection))
    live = [row for row in found if row["user_id"] == user and not row["revoked_at"]]
    return not all(row["read_only"] for row in [r for r in live if r["kind"] == "token"] or live)


async def _issue(connection: Connection, user: str, kind: Kind, read_only: bool) -> str:
    secret = f"annie_{secrets.token_hex(32)}"
    lasts = timedelta(minutes=CODE_MINUTES) if kind == "code" else None
    await sql.add_token(
        connection,
        user_id=user,
        digest=_digest(secret),
        kind=kind,
        read_only=read_only,
        lasts=lasts,
    )
    return secret


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.strip().encode(errors="replace")).hexdigest()
