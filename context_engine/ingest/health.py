"""The engine's part of `annie doctor`. It covers all users, and so shows no speech."""

import time

from context_engine.check import Check
from context_engine.errors import AnnieError
from context_engine.ingest.backlog import Backlog
from context_engine.ingest.ingester import Ingester
from context_engine.reach import find
from context_engine.settings import EngineSettings
from context_engine.store.database import Database
from context_engine.store.queries import EVERYONE, rows, sql

REJECTS_SHOWN = 5
#: A running server should have read any line by now.
STUCK_SECONDS = 300
_WORK = {"extract": "sessions to draw memories from", "embed": "messages to embed"}


async def examine(settings: EngineSettings, ingester: Ingester, database: Database) -> list[Check]:
    problems = ingester.strays() + [
        f"an adoption was cut short: run `annie users adopt {path.name.partition('-')[2]}`"
        for path in ingester.folder.glob(".adopting-*")
    ]
    try:
        async with database.connection(EVERYONE) as connection:
            version = await connection.fetchval("SHOW server_version")
            rejects = await rows(sql.list_rejects(connection, limit=REJECTS_SHOWN))
            waiting, failing, error = await sql.summary_status(connection)
        if database.pooled or settings.database_direct_url:
            async with database.dedicated():  # which tries a notification
                version += ", through a pooler" * database.pooled
        backlog = await Backlog.read(settings, ingester, database)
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
        _backlog(backlog, running=bool(find(settings.home))),
        Check(
            name="Summaries",
            ok=not failing,
            detail=f"{waiting:,} waiting for the model" + f", {failing:,} failed" * bool(failing),
            remedy=f"{error} Extractive summaries stand in meanwhile." if failing else "",
        ),
    ]


def _backlog(backlog: Backlog, *, running: bool) -> Check:
    parts = [f"{_WORK[work]}: {n:,}" for work, n in backlog.work.items() if n and work in _WORK]
    waited = time.time() - min((one.changed for one in backlog.unread), default=time.time())
    if size := sum(one.size for one in backlog.unread):
        parts.insert(0, f"unread bytes of journals: {size:,}, for {max(0, waited):,.0f} s")
    stuck, remedy = running and waited > STUCK_SECONDS, ""
    if stuck:
        remedy = "Unless a large import is under way, the engine is stuck. Her log says why."
    elif parts and not running:
        remedy = "Start Annie, or run `annie ingest`."
    return Check(name="Backlog", ok=not stuck, detail="; ".join(parts) or "none", remedy=remedy)
