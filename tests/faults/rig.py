"""Real engine processes to break, and a relay that breaks their link to PostgreSQL."""

import asyncio
import os
import subprocess
import sys
from contextlib import asynccontextmanager, contextmanager, suppress
from urllib.parse import parse_qs, urlsplit

import psutil

from tests.waiting import until

NO_TIMER = {"ANNIE_RESCAN_SECONDS": 86_400}
TIMER = {"ANNIE_RESCAN_SECONDS": 0.1}

_WORKER = """
import os, signal, sys
from context_engine.store.queries import sql

def signal_after(query, number):
    real = getattr(sql, query)
    async def once(*arguments, **keywords):
        setattr(sql, query, real)
        result = await real(*arguments, **keywords)
        os.kill(os.getpid(), number)
        return result
    setattr(sql, query, once)

{prelude}
from voice.cli import main
sys.argv[1:] = ["engine", "--worker"]
os.nice = lambda _: 0
main()
"""


@contextmanager
def worker(prelude="", **variables):
    """The engine as `annie` runs it, after some Python. It is killed when the block ends."""
    variables = {"ANNIE_DISTILL": "off"} | variables
    with subprocess.Popen(
        [sys.executable, "-c", _WORKER.format(prelude=prelude)],
        stdin=subprocess.PIPE,
        env=os.environ | {name: str(value) for name, value in variables.items()},
    ) as process:
        try:
            yield process
        finally:
            process.kill()


async def stopped(process):
    await until(lambda: psutil.Process(process.pid).status() == psutil.STATUS_STOPPED)


class Link:
    """Passes bytes while `flowing` is set. It cuts the link after each of `cuts` commits."""

    def __init__(self, socket):
        self.flowing, self.cuts = asyncio.Event(), 0
        self.flowing.set()
        self._socket = socket

    async def relay(self, from_client, to_client):
        async def pump(source, sink):
            with suppress(ConnectionError):
                while data := await source.read(2**16):
                    await self.flowing.wait()
                    if self.cuts and sink is to_client and b"COMMIT\0" in data:
                        self.cuts -= 1
                        break
                    sink.write(data)
            to_client.close()
            to_server.close()

        from_server, to_server = await asyncio.open_unix_connection(self._socket)
        await asyncio.gather(pump(from_client, to_server), pump(from_server, to_client))


@asynccontextmanager
async def link_to(database_url):
    """Yield a `Link` whose `url` leads to the same database."""
    address = urlsplit(database_url)
    link = Link(f"{parse_qs(address.query)['host'][0]}/.s.PGSQL.5432")
    server = await asyncio.start_server(link.relay, "127.0.0.1", 0)
    port = server.sockets[0].getsockname()[1]
    link.url = f"postgresql://{address.username}@127.0.0.1:{port}{address.path}?sslmode=disable"
    try:
        yield link
    finally:
        link.flowing.set()
        server.close()
