"""The connection pool and the named queries."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import asyncpg

from context_engine.errors import MemoryUnavailableError
from context_engine.store import schema
from context_engine.store.queries import EVERYONE as EVERYONE
from context_engine.store.queries import NOBODY, Row
from context_engine.store.queries import Connection as Connection
from context_engine.store.queries import sql as sql

CONNECT_SECONDS = 5
STATEMENT_SECONDS = 120
# A process frozen in a transaction loses its locks after this long.
IDLE_TRANSACTION_SECONDS = 30
_OPTIONS: dict[str, Any] = {
    "timeout": CONNECT_SECONDS,
    "command_timeout": STATEMENT_SECONDS,
    "server_settings": {
        "application_name": schema.client_name(),
        "search_path": "annie, public",
        "jit": "off",
        "idle_in_transaction_session_timeout": f"{IDLE_TRANSACTION_SECONDS}s",
    },
}

# Failures of the server or the link, as opposed to faults in a query.
_OUTAGES = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InsufficientResourcesError,
    asyncpg.PostgresSystemError,
    asyncpg.InvalidTransactionStateError,
    asyncpg.TransactionRollbackError,
    asyncpg.UndefinedTableError,  # the database was emptied under us
)


class Database:
    """A pool that connects and migrates on first use, and again after an outage."""

    def __init__(
        self,
        dsn: str,
        revive: Callable[[], Awaitable[object]] | None = None,
        home: Path | None = None,
    ) -> None:
        """`revive` starts the private server again; without it the server is a configured one.

        A `home` remembers which store it uses, and takes a dump before each migration.
        """
        self.dsn = dsn
        self._revive, self._home = revive, home
        self._pool: asyncpg.Pool[Row] | None = None
        # The role that users' queries take, or None while the store is still to be checked.
        self._role: str | None = None
        self._signature: str | None = None

    async def open(self) -> None:
        """Refuse an unfit store now instead of later. An outage is no reason not to start."""
        try:
            async with self.connection():
                pass
        except schema.UnfitStoreError:
            raise
        except MemoryUnavailableError:
            pass

    @asynccontextmanager
    async def connection(self, user: str = NOBODY) -> AsyncIterator[Connection]:
        """Borrow a connection that reaches only this user's rows, whatever its queries say.

        An outage, now or in the block, is a `MemoryUnavailableError`.
        """
        pool, connection = await self._acquire()
        try:
            if not (role := self._role):
                await sql.confine(connection, user_id=EVERYONE, role="none")
                role = await schema.prepare(connection, self._home)
                self._role, self._signature = role, await schema.signature(connection)
            await sql.confine(connection, user_id=user, role="none" if user == EVERYONE else role)
            yield connection
        except asyncio.CancelledError:
            # Releasing would wait for a server that may hang, and so outlast the caller's deadline.
            _drop(connection)
            raise
        except Exception as error:
            if not _is_outage(error):
                raise
            _drop(connection)
            raise self._unavailable(error) from error
        finally:
            try:
                await pool.release(connection, timeout=CONNECT_SECONDS)
            except _OUTAGES:
                _drop(connection)

    @asynccontextmanager
    async def transaction(self, user: str = NOBODY) -> AsyncIterator[Connection]:
        """Borrow a connection, and commit everything in the block or nothing."""
        async with self.connection(user) as connection:
            transaction = connection.transaction()
            await transaction.start()
            try:
                yield connection
            except Exception as error:
                # After an outage or a cancellation the connection is dropped, which rolls back.
                if not _is_outage(error):
                    await transaction.rollback()
                raise
            await transaction.commit()

    @asynccontextmanager
    async def dedicated(self) -> AsyncIterator["asyncpg.Connection[Row]"]:
        """A connection outside the pool, for `LISTEN`. It has no user, and no codec of ours."""
        async with self.connection():  # which revives and migrates
            connection = await asyncpg.connect(self.dsn, **_OPTIONS)
        try:
            yield connection
        except _OUTAGES as error:
            raise self._unavailable(error) from error
        finally:
            connection.terminate()

    async def analyse(self) -> None:
        """Refresh the planner's statistics from a small sample, and with them every cached plan."""
        async with self.transaction(EVERYONE) as connection:
            tables = await connection.fetchval(
                "SELECT string_agg(quote_ident(tablename), ', ') FROM pg_tables "
                "WHERE schemaname = 'annie'"
            )
            await connection.execute("SET LOCAL default_statistics_target = 10")
            await connection.execute(f"ANALYZE (SKIP_LOCKED) {tables}")

    async def close(self) -> None:
        if self._pool is not None:
            try:
                await asyncio.wait_for(self._pool.close(), CONNECT_SECONDS)
            except _OUTAGES:
                self._pool.terminate()

    async def _acquire(self) -> tuple["asyncpg.Pool[Row]", Connection]:
        try:
            if self._pool is None:
                self._pool = await asyncpg.create_pool(
                    self.dsn,
                    min_size=0,
                    max_size=10,
                    init=self._connected,
                    **_OPTIONS,
                )
            try:
                return self._pool, await self._pool.acquire()
            except _OUTAGES:
                if self._revive is None:
                    raise
                await self._revive()
                return self._pool, await self._pool.acquire()
        except (*_OUTAGES, asyncpg.PostgresError, ValueError) as error:
            raise self._unavailable(error) from error

    async def _connected(self, connection: "asyncpg.Connection[Row]") -> None:
        # The same address may lead to another store by now, or to a newer schema.
        if self._role and await schema.signature(connection) != self._signature:
            self._role = None
        await connection.set_type_codec(
            "jsonb", schema="pg_catalog", encoder=json.dumps, decoder=json.loads
        )

    def _unavailable(self, error: Exception) -> MemoryUnavailableError:
        self._role = None
        cause = str(error).partition("\n")[0] or "it does not answer"
        if self._revive:
            return MemoryUnavailableError(
                f"Cannot use the private PostgreSQL: {cause}. Run `annie doctor`."
            )
        return MemoryUnavailableError(
            f"Cannot use PostgreSQL: {cause}. Start it, or correct ANNIE_DATABASE_URL."
        )


def _is_outage(error: Exception) -> bool:
    # The driver's error for a bad parameter is an InterfaceError too.
    return isinstance(error, _OUTAGES) and not isinstance(error, ValueError)


def _drop(connection: Connection) -> None:
    with suppress(asyncpg.InterfaceError):  # a broken connection has already left the pool
        connection.terminate()
