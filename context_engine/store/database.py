"""The connection pool.

Behind a pooler, each transaction may run on another client's session. So there every borrowing is
one transaction, with its settings local to it, and no statement is kept prepared.
"""

import asyncio
import json
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import asyncpg

from context_engine.errors import MemoryUnavailableError
from context_engine.store import schema
from context_engine.store.queries import EVERYONE, NOBODY, Connection, Row, sql

CONNECT_SECONDS = 5
STATEMENT_SECONDS = 120
# A process frozen in a transaction loses its locks after this long.
IDLE_TRANSACTION_SECONDS = 30
#: A notification that takes longer than this has been lost by a pooler.
NOTIFY_SECONDS = 3
PREPARED_STATEMENTS = 100
_OPTIONS: dict[str, Any] = {"timeout": CONNECT_SECONDS, "command_timeout": STATEMENT_SECONDS}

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

    pool_size = 10

    def __init__(
        self,
        dsn: str,
        revive: Callable[[], Awaitable[object]] | None = None,
        home: Path | None = None,
        direct_dsn: str | None = None,
    ) -> None:
        """`revive` starts the private server again; without it the server is a configured one.

        A `home` remembers which store it uses, and takes a dump before each migration.
        `direct_dsn` leads past a pooler to the same database.
        """
        self.dsn, self._direct_dsn = dsn, direct_dsn or dsn
        #: Whether `dsn` has ever led to a pooler.
        self.pooled = False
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

    def connection(self, user: str = NOBODY) -> AbstractAsyncContextManager[Connection]:
        """Borrow a connection that reaches only this user's rows, whatever its queries say.

        An outage, now or in the block, is a `MemoryUnavailableError`.
        """
        return self._borrowed(user, atomic=False)

    def transaction(
        self, user: str = NOBODY, *, snapshot: bool = False
    ) -> AbstractAsyncContextManager[Connection]:
        """Borrow a connection, and commit everything in the block or nothing.

        A `snapshot` only reads, and sees the database as it was at one moment.
        """
        return self._borrowed(user, atomic=True, snapshot=snapshot)

    @asynccontextmanager
    async def _borrowed(
        self, user: str, *, atomic: bool, snapshot: bool = False
    ) -> AsyncIterator[Connection]:
        pool, connection = await self._acquire()
        try:
            role = self._role or await self._prepare(connection)
            transaction = None
            if atomic or self.pooled:
                isolation: Any = "repeatable_read" if snapshot else None
                transaction = connection.transaction(isolation=isolation, readonly=snapshot)
                await transaction.start()
            idle = IDLE_TRANSACTION_SECONDS if atomic or not transaction else 0
            await _confine(connection, user, "none" if user == EVERYONE else role, idle)
            try:
                yield connection
            except Exception as error:
                # After an outage or a cancellation the connection is dropped, which rolls back.
                if transaction and not _is_outage(error):
                    await (transaction.rollback() if atomic else transaction.commit())
                raise
            if transaction:
                await transaction.commit()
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

    async def _prepare(self, connection: Connection) -> str:
        async with schema.changing_schema(connection) if self.pooled else nullcontext():
            await _confine(connection, EVERYONE, "none")
            role = await schema.prepare(connection, self._home)
        self._role, self._signature = role, await schema.signature(connection)
        return role

    @asynccontextmanager
    async def dedicated(self) -> AsyncIterator["asyncpg.Connection[Row]"]:
        """A session outside the pool, for `LISTEN`. It has no user, and no codec of ours."""
        async with self.connection():  # which revives and migrates
            pass
        connection = None
        try:
            try:
                pooled = self.pooled and self._direct_dsn == self.dsn
                connection = await _connect(self._direct_dsn, pooled=pooled)
            except (asyncpg.PostgresError, ValueError) as error:
                raise self._unavailable(error, direct=True) from error
            if self.pooled or self._direct_dsn != self.dsn:
                await self._check_session(connection)
            await _confine(connection, NOBODY, "none")
            yield connection
        except _OUTAGES as error:
            raise self._unavailable(error, direct=True) from error
        finally:
            if connection:
                connection.terminate()

    async def _check_session(self, connection: "asyncpg.Connection[Row]") -> None:
        """Refuse one that a pooler shares out, or that leads to another database."""
        channel = f"annie_{secrets.token_hex(8)}"
        heard = asyncio.Event()

        def hear(*_: object) -> None:
            heard.set()

        await connection.add_listener(channel, hear)
        async with self.connection() as other:
            await other.execute(f"NOTIFY {channel}")
        try:
            await asyncio.wait_for(heard.wait(), NOTIFY_SECONDS)
        except TimeoutError:
            raise MemoryUnavailableError(
                "PostgreSQL's notifications do not arrive, so nothing rings and no job runs. Set "
                "ANNIE_DATABASE_DIRECT_URL to the same database, without the pooler."
            ) from None
        await connection.remove_listener(channel, hear)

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
                    max_size=self.pool_size,
                    connect=self._connect,
                    init=self._connected,
                    reset=_keep,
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

    async def _connect(self, *_: object, **__: object) -> "asyncpg.Connection[Row]":
        if not self.pooled:
            connection = await _connect(self.dsn, pooled=False)
            try:
                # A pooler gives its clients a process id of its own making.
                same = f"SELECT WHERE pg_backend_pid() = {connection.get_server_pid()}"
                if await connection.execute(same, timeout=CONNECT_SECONDS) == "SELECT 1":
                    return connection
            except BaseException:
                connection.terminate()
                raise
            connection.terminate()
            self.pooled = True
        return await _connect(self.dsn, pooled=True)

    async def _connected(self, connection: "asyncpg.Connection[Row]") -> None:
        # The same address may lead to another store by now, or to a newer schema.
        if self._role and await schema.signature(connection) != self._signature:
            self._role = None
        await connection.set_type_codec(
            "jsonb", schema="pg_catalog", encoder=json.dumps, decoder=json.loads
        )

    def _unavailable(self, error: Exception, *, direct: bool = False) -> MemoryUnavailableError:
        self._role = None
        cause = str(error).partition("\n")[0] or "it does not answer"
        if self._revive:
            return MemoryUnavailableError(
                f"Cannot use the private PostgreSQL: {cause}. Run `annie doctor`."
            )
        apart = direct and self._direct_dsn != self.dsn
        variable = "ANNIE_DATABASE_DIRECT_URL" if apart else "ANNIE_DATABASE_URL"
        return MemoryUnavailableError(
            f"Cannot use PostgreSQL: {cause}. Start it, or correct {variable}."
        )


async def _connect(dsn: str, *, pooled: bool) -> "asyncpg.Connection[Row]":
    # A pooler's sessions outlive their clients, so their name must not claim a schema.
    name = {"application_name": "annie" if pooled else schema.client_name()}
    kept = 0 if pooled else PREPARED_STATEMENTS
    connection: asyncpg.Connection[Row] = await asyncpg.connect(
        dsn, server_settings=name, statement_cache_size=kept, **_OPTIONS
    )
    return connection


async def _confine(
    connection: "Connection | asyncpg.Connection[Row]",
    user: str,
    role: str,
    idle_seconds: int = IDLE_TRANSACTION_SECONDS,
) -> None:
    local = connection.is_in_transaction()
    await sql.confine(connection, user_id=user, role=role, idle=f"{idle_seconds}s", local=local)


async def _keep(_: object) -> None:
    """Nothing needs resetting, since each borrowing sets all that Annie ever sets."""


def _is_outage(error: Exception) -> bool:
    # The driver's error for a bad parameter is an InterfaceError too.
    return isinstance(error, _OUTAGES) and not isinstance(error, ValueError)


def _drop(connection: Connection) -> None:
    with suppress(asyncpg.InterfaceError):  # a broken connection has already left the pool
        connection.terminate()
