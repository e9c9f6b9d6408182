"""The connection pool, the migrations and the named queries."""

import asyncio
import json
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

import aiosql
import asyncpg

from context_engine.errors import AnnieError, MemoryUnavailableError

Connection: TypeAlias = "asyncpg.pool.PoolConnectionProxy[asyncpg.Record]"
Row: TypeAlias = asyncpg.Record

#: Whose rows a connection reaches, where it is not one user's. Neither is a possible name.
NOBODY, EVERYONE = "", "*"

CONNECT_SECONDS = 5
STATEMENT_SECONDS = 120
# A process frozen in a transaction loses its locks after this long.
IDLE_TRANSACTION_SECONDS = 30
_MIGRATION_LOCK = int.from_bytes(b"annie")
_OPTIONS: dict[str, Any] = {
    "timeout": CONNECT_SECONDS,
    "command_timeout": STATEMENT_SECONDS,
    "server_settings": {
        "application_name": "annie",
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


def _sql_folder() -> Path:
    """A wheel carries the SQL inside this package; a checkout has it at the top."""
    package = Path(__file__).parent
    return package / "sql" if (package / "sql").is_dir() else package.parent / "sql"


#: Every named query in `sql/queries`, as a function of a connection and keyword parameters.
sql: Any = aiosql.from_path(_sql_folder() / "queries", "asyncpg", encoding="utf-8")


async def rows(query: AsyncIterable[Row]) -> list[Row]:
    """All rows of a named query that selects many."""
    return [row async for row in query]


class Database:
    """A pool that connects and migrates on first use, and again after an outage."""

    def __init__(self, dsn: str, revive: Callable[[], Awaitable[object]] | None = None) -> None:
        """`revive` starts the private server again; without it the server is a configured one."""
        self.dsn = dsn
        self._revive = revive
        self._pool: asyncpg.Pool[Row] | None = None
        self._migrated = False

    @asynccontextmanager
    async def connection(self, user: str = NOBODY) -> AsyncIterator[Connection]:
        """Borrow a connection. An outage, now or in the block, is a `MemoryUnavailableError`."""
        pool, connection = await self._acquire()
        try:
            if not self._migrated:
                await migrate(connection)
                self._migrated = True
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
        """A connection outside the pool, for `LISTEN`, with the driver's own codecs."""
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
        async with self.transaction() as connection:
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
                    init=_prepare,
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

    def _unavailable(self, error: Exception) -> MemoryUnavailableError:
        self._migrated = False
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


async def _prepare(connection: "asyncpg.Connection[Row]") -> None:
    await connection.set_type_codec(
        "jsonb", schema="pg_catalog", encoder=json.dumps, decoder=json.loads
    )


@asynccontextmanager
async def changing_schema(
    connection: "Connection | asyncpg.Connection[Row]",
) -> AsyncIterator[None]:
    """A transaction that no other process's change of the schema overlaps."""
    async with connection.transaction():
        await connection.execute("SELECT pg_advisory_xact_lock($1)", _MIGRATION_LOCK)
        yield


async def migrate(connection: Connection) -> None:
    """Apply the migrations that the database lacks, all or none."""
    files = {path.stem: path for path in sorted(_sql_folder().glob("migrations/*.sql"))}
    try:
        if await _applied(connection) == files.keys():
            return
        async with changing_schema(connection):
            applied = await _applied(connection)
            if newer := sorted(applied - files.keys()):
                raise AnnieError(
                    f"The database was set up by a newer Annie (migration {newer[-1]}). "
                    "Upgrade Annie to use it."
                )
            if not await connection.fetchval("SELECT to_regnamespace('annie')"):
                await connection.execute("CREATE SCHEMA annie")
            if not applied:
                await connection.execute(
                    "CREATE TABLE annie.migrations "
                    "(name text PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"
                )
            for name in sorted(files.keys() - applied):
                await connection.execute(files[name].read_text(encoding="utf-8"))
                await connection.execute("INSERT INTO migrations VALUES ($1)", name)
    except (asyncpg.InsufficientPrivilegeError, asyncpg.FeatureNotSupportedError) as error:
        raise AnnieError(
            f"Cannot set up the database: {error.args[0]}. Have its administrator grant or "
            "install that, or unset ANNIE_DATABASE_URL to use a private PostgreSQL."
        ) from error


async def _applied(connection: Connection) -> set[str]:
    exists = "SELECT 1 FROM pg_tables WHERE schemaname = 'annie' AND tablename = 'migrations'"
    if not await connection.fetchval(exists):
        return set()
    return {row["name"] for row in await connection.fetch("SELECT name FROM annie.migrations")}
