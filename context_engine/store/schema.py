"""Making a database fit to use: the right store, fully migrated, with row-level security."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import asyncpg

from context_engine.embedded.folders import disk_errors
from context_engine.errors import AnnieError, MemoryUnavailableError
from context_engine.store.dumps import dump_everyone
from context_engine.store.queries import Connection, Row, sql, sql_folder
from transcripts.disk import replacing

_LOCK = int.from_bytes(b"annie")
_STORE_FILE = "store-id"
#: A superuser ignores row-level security, and so acts as this role, which every server has.
_CONFINED_ROLE = "pg_database_owner"


class UnfitStoreError(MemoryUnavailableError):
    """The database answers, but must not be used. A start stops; a running call goes on."""


# Listed once, since an upgrade may replace the files under a process that still runs the old code.
MIGRATIONS = {path.stem: path for path in sorted(sql_folder().glob("migrations/*.sql"))}


def client_name() -> str:
    """What this process calls itself to the server, which tells others what schema it needs."""
    return f"annie {max(MIGRATIONS)[:4]}"


@asynccontextmanager
async def changing_schema(
    connection: "Connection | asyncpg.Connection[Row]",
) -> AsyncIterator[None]:
    """A transaction that no other process's change of the schema overlaps."""
    async with connection.transaction():
        await connection.execute("SELECT pg_advisory_xact_lock($1)", _LOCK)
        yield


async def prepare(connection: Connection, home: Path | None) -> str:
    """Check the store, and bring its schema up to date. Return the role that users' queries take.

    The connection must reach everyone's rows.
    """
    await _await_migration(connection)
    applied = await _applied(connection)
    remembered = home and _remembered(home)
    if remembered and remembered != (found := await _store_id(connection)):
        raise UnfitStoreError(
            f"This home has kept its memory in the store {remembered}, but the database "
            f"{f'is the store {found}' if found else 'is empty'}. Correct ANNIE_DATABASE_URL, or "
            "restore a backup. To go on with this database, run `annie store accept`: transcripts "
            "come back from the journals, notes and memories can be imported from the dumps, and "
            "tokens have to be made again."
        )
    # A restore adds them last. Erasing relies on their cascades, and would silently leave rows.
    if applied and not await connection.fetchval(
        "SELECT 1 FROM pg_constraint WHERE connamespace = 'annie'::regnamespace AND contype = 'f'"
    ):
        raise UnfitStoreError(
            "The database has no foreign keys, so its restore is unfinished or has failed. "
            "Restore it as docs/operations.md says."
        )
    exempt = await connection.fetchval(
        "SELECT rolsuper OR rolbypassrls FROM pg_roles WHERE rolname = session_user"
    )
    role = _CONFINED_ROLE if exempt else "none"
    try:
        if applied != MIGRATIONS.keys() or await _missing_guards(connection, role):
            async with changing_schema(connection):
                await _migrate(connection, home)
                if guards := await _missing_guards(connection, role):
                    await connection.execute(guards)
        await connection.execute(f"SET ROLE {role}; RESET ROLE")  # to see that it may be taken
    except (asyncpg.InsufficientPrivilegeError, asyncpg.FeatureNotSupportedError) as error:
        raise UnfitStoreError(
            f"Cannot set up the database: {error.args[0]}. Have its administrator grant or "
            "install that, or unset ANNIE_DATABASE_URL to use a private PostgreSQL."
        ) from error
    if home and not remembered:
        found = await _store_id(connection)
        # A full disk must not also take memory away; next time, then.
        with suppress(OSError), replacing(home / _STORE_FILE) as file:
            file.write(f"{found}\n".encode())
    return role


async def signature(connection: "Connection | asyncpg.Connection[Row]") -> str | None:
    """A quick look that tells one store, and one schema, from another."""
    await _await_migration(connection)
    with suppress(asyncpg.UndefinedTableError):
        statement = "SELECT concat(id, (SELECT max(name) FROM annie.migrations)) FROM annie.store"
        return str(await connection.fetchval(statement))
    return None


def forget_store(home: Path) -> None:
    """Let the home take up whichever database it next connects to."""
    with disk_errors(home):
        (home / _STORE_FILE).unlink(missing_ok=True)


async def _await_migration(connection: "Connection | asyncpg.Connection[Row]") -> None:
    """Wait for one that began before this connection did. A later one sees it, and refuses."""
    await connection.execute(f"SELECT pg_advisory_xact_lock_shared({_LOCK})")


async def _migrate(connection: Connection, home: Path | None) -> None:
    """Apply the migrations that the database lacks, in the caller's transaction."""
    applied = await _applied(connection)
    if newer := sorted(applied - MIGRATIONS.keys()):
        raise UnfitStoreError(
            f"The database was set up by a newer Annie (migration {newer[-1]}). "
            "Upgrade Annie to use it."
        )
    pending = sorted(MIGRATIONS.keys() - applied)
    if pending and applied:
        await _refuse_older_clients(connection, pending[0])
        if home:
            await dump_everyone(connection, home, before=pending[0])
    if not await connection.fetchval("SELECT to_regnamespace('annie')"):
        await connection.execute("CREATE SCHEMA annie")
    if not applied:
        await connection.execute(
            "CREATE TABLE annie.migrations "
            "(name text PRIMARY KEY, applied_at timestamptz NOT NULL DEFAULT now())"
        )
    for name in pending:
        await connection.execute(MIGRATIONS[name].read_text(encoding="utf-8"))
        await connection.execute("INSERT INTO migrations VALUES ($1)", name)


async def _refuse_older_clients(connection: Connection, pending: str) -> None:
    clients = await connection.fetch(
        "SELECT application_name, coalesce(host(client_addr), 'its own machine') "
        "FROM pg_stat_activity WHERE datname = current_database()"
    )
    older = {
        place for name, place in clients if re.fullmatch(r"annie \d{4}", name or "")
        if name < client_name()
    }  # fmt: skip
    if older:
        raise UnfitStoreError(
            f"The database needs migration {pending}, but an older Annie is still using it, from "
            f"{', '.join(sorted(older))}. Stop that one, and then start this one again."
        )


async def _missing_guards(connection: Connection, role: str) -> str | None:
    """The statements that would put every relation with a `user_id` under row-level security."""
    statements: str | None = await sql.find_missing_guards(connection, role=role)
    return statements


async def _applied(connection: Connection) -> set[str]:
    if not await _exists(connection, "migrations"):
        return set()
    return {row["name"] for row in await connection.fetch("SELECT name FROM annie.migrations")}


async def _store_id(connection: Connection) -> str | None:
    if not await _exists(connection, "store"):
        return None
    return str(await connection.fetchval("SELECT id FROM annie.store"))


async def _exists(connection: Connection, table: str) -> bool:
    statement = "SELECT 1 FROM pg_tables WHERE schemaname = 'annie' AND tablename = $1"
    return bool(await connection.fetchval(statement, table))


def _remembered(home: Path) -> str | None:
    path = home / _STORE_FILE
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace").strip()[:100]
    except FileNotFoundError:
        return None
    except OSError as error:
        raise AnnieError(f"Cannot read {path}: {error.strerror}.") from None
