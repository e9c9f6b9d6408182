"""The named queries, and the types of what runs them."""

from collections.abc import AsyncIterable
from pathlib import Path
from typing import Any, TypeAlias

import aiosql
import asyncpg

Connection: TypeAlias = "asyncpg.pool.PoolConnectionProxy[asyncpg.Record]"
Row: TypeAlias = asyncpg.Record

#: Whose rows a connection reaches, where it is not one user's. Neither is a possible name.
NOBODY, EVERYONE = "", "*"


def sql_folder() -> Path:
    """A wheel carries the SQL inside this package; a checkout has it at the top."""
    package = Path(__file__).parents[1]
    return package / "sql" if (package / "sql").is_dir() else package.parent / "sql"


#: Every named query in `sql/queries`, as a function of a connection and keyword parameters.
sql: Any = aiosql.from_path(sql_folder() / "queries", "asyncpg", encoding="utf-8")


async def rows(query: AsyncIterable[Row]) -> list[Row]:
    """All rows of a named query that selects many."""
    return [row async for row in query]
