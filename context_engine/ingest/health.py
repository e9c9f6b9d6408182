"""The engine's part of `annie doctor`. It covers all users, and so shows no speech."""

from context_engine.check import Check
from context_engine.errors import AnnieError
from context_engine.ingest.ingester import Ingester
from context_engine.store.database import Database
from context_engine.store.queries import EVERYONE, rows, sql

REJECTS_SHOWN = 5


async def examine(ingester: Ingester, database: Database) -> list[Check]:
    problems = ingester.strays() + [
        f"an adoption was cut short: run `annie users adopt {path.name.partition('-')[2]}`"
        for path in ingester.folder.glob(".adopting-*")
    ]
    try:
        async with database.connection(EVERYONE) as connection:
            version = await connection.fetchval("SHOW server_version")
            rejects = await rows(sql.list_rejects(connection, limit=REJECTS_SHOWN))
            waiting, failing, error = await sql.summary_status(connection)
    except AnnieError as problem:
        return [Check(name="Database", ok=False, detail="cannot be used", remedy=str(problem))]
    if rejects:
        problems.append(f"lines set aside: {rejects[0]['total']:,}")
        problems += [f"{row['path']}, line {row['line']}: {row['reason']}" for row in rejects]
    return [
        Check(name="Database", ok=True, detail=f"PostgreSQL {version}"),
        Check(
            name="Journals",
            ok=not problems,
            detail="\n     ".join(problems) or f"in {ingester.folder}, with no line set aside",
            remedy="Mend or delete those lines; the file is then read again." if rejects else "",
        ),
        Check(
            name="Summaries",
            ok=not failing,
            detail=f"{waiting:,} waiting for the model" + f", {failing:,} failed" * bool(failing),
            remedy=f"{error} Extractive summaries stand in meanwhile." if failing else "",
        ),
    ]
