"""Serving an app on a port, with or without TLS."""

import asyncio
import errno
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import uvicorn
from fastapi import FastAPI

from context_engine.agenda import notify
from context_engine.engine import Engine
from context_engine.errors import AnnieError, SettingError
from context_engine.http import links
from context_engine.http.guard import is_loopback
from context_engine.settings import EngineSettings

STOP_SECONDS = 2


def listen(host: str, port: int) -> socket.socket:
    """A listening socket. Port 0 takes any free port."""
    if not (host := host.strip("[] ").lower()):
        raise SettingError("--host is empty. For every address of this machine, use 0.0.0.0.")
    if not 0 <= port <= 65535:
        raise SettingError("--port should be from 0 to 65535.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=512)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise AnnieError(
                f"Port {port} is in use. Stop what holds it, perhaps another Annie, or pass --port."
            ) from None
        raise SettingError(f"Cannot listen on --host {host} --port {port}: {error}.") from None
    # Connections inherit this. Without it, small audio frames wait for each other.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    links.limit_waits(listener)
    return listener


def is_exposed(listener: socket.socket) -> bool:
    """Whether other machines can connect."""
    return not is_loopback(listener.getsockname()[0])


async def check_exposure(engine: Engine, listener: socket.socket) -> None:
    """Refuse to serve other machines while requests need no token."""
    if is_exposed(listener):
        await engine.people.try_refresh()
        if not engine.people.closed:
            raise SettingError(
                f"--host {listener.getsockname()[0]} would let other machines read your memory. "
                "First make a token with `annie users add NAME`, or use 127.0.0.1."
            )


def tls_options(settings: EngineSettings) -> dict[str, Any]:
    """Uvicorn's options for the certificate, once it is known to load."""
    if not settings.tls_cert:
        return {}
    try:
        # Without a password, an encrypted key would be asked for at the terminal.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
    except OSError as error:
        raise SettingError(
            "ANNIE_TLS_CERT and ANNIE_TLS_KEY should be PEM files, of a certificate and its key "
            f"without a passphrase: {error.strerror or error}."
        ) from None
    return {"ssl_certfile": settings.tls_cert, "ssl_keyfile": settings.tls_key}


@asynccontextmanager
async def serving(app: FastAPI, listener: socket.socket, **options: Any) -> AsyncIterator[str]:
    """Serve the engine's app until the block ends, and yield the address."""
    engine: Engine = app.state.engine
    await check_exposure(engine, listener)
    await notify.check_setting(engine.settings)
    following = asyncio.create_task(engine.people.follow())
    try:
        async with on_port(app, listener, **tls_options(engine.settings), **options) as url:
            yield url
    finally:
        following.cancel()
        await asyncio.wait([following])


@asynccontextmanager
async def on_port(app: FastAPI, listener: socket.socket, **options: Any) -> AsyncIterator[str]:
    """One port of an app that `serving` looks after. `options` are uvicorn's."""
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,  # a search's address holds the user's words
        lifespan="off",
        timeout_graceful_shutdown=STOP_SECONDS,
        **links.uvicorn_options() | options,
    )
    # Not `Server.serve`, which takes the signals away from the caller.
    server = uvicorn.Server(config)
    config.load()
    server.lifespan = config.lifespan_class(config)
    await server.startup([listener])
    ticking = asyncio.create_task(server.main_loop())
    host, port = listener.getsockname()[:2]
    try:
        yield f"{'https' if config.ssl else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
    finally:
        app.state.closing.set()
        server.should_exit = True
        await ticking
        stopping = asyncio.create_task(server.shutdown([listener]))
        await asyncio.wait([stopping], timeout=STOP_SECONDS / 2)
        for connection in list(server.server_state.connections):
            if connection.transport.is_closing():  # and so waiting for its peer alone
                connection.transport.abort()
        await stopping
