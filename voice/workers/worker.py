"""A worker: the whole app without its guard, which answers only the front."""

import asyncio
import socket
import time
from pathlib import Path
from typing import Any

from prometheus_client.core import CounterMetricFamily
from starlette.middleware import Middleware

from context_engine.http.guard import Guard
from context_engine.http.listening import STOP_SECONDS
from context_engine.store.database import Database
from voice.application import application
from voice.services import open_services, settle
from voice.settings import Settings
from voice.workers import requests
from voice.workers.channel import FRONT, SPENT, Channel, answering
from voice.workers.rings import Relayed

#: The workers' pools share this many, which leaves the front and the engine theirs out of 100.
CONNECTIONS = 60


async def work(settings: Settings, path: Path, workers: int, wyoming: socket.socket | None) -> None:
    """Answer at the socket `path` until cancelled."""
    lines: list[str] = []
    Database.pool_size = min(Database.pool_size, CONNECTIONS // workers)

    async def handle(asked: dict[str, Any], channel: Channel) -> None:
        match asked["type"]:
            case "hello":
                channel.post((lines, app.state.socket_options))
            case "metrics":
                cpu = "annie_worker_cpu_seconds", "CPU time of the workers.", time.process_time()
                channel.post([*shared.metrics.registry.collect(), CounterMetricFamily(*cpu)])
            case "drain":
                await switchboard.drain(asked["seconds"])
            case _:
                await requests.answer(app, asked, channel)

    async with open_services(settings, lines.append, with_engine=False) as (shared, speech):
        agenda = shared.engine.agenda
        agenda._listeners = Relayed(agenda, path.with_name(FRONT))
        shared.budget.share(path.with_name(SPENT))
        async with application(shared, speech, lines.append, wyoming=wyoming) as (app, switchboard):
            app.user_middleware = [
                Middleware(requests.Admitted) if one.cls is Guard else one  # type: ignore[comparison-overlap]
                for one in app.user_middleware
            ]
            settle()
            async with answering(path, handle, STOP_SECONDS / 2):
                try:
                    await asyncio.Future()
                finally:
                    await switchboard.close()
                    app.state.closing.set()
