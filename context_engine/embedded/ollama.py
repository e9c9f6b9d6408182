"""The local chat model: which Ollama serves it, which model it is, and getting it there."""

import os
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from context_engine.embedded import downloads, hardware, smollm
from context_engine.embedded.folders import disk_errors, make_folder
from context_engine.embedded.ollama_server import Ollama, store
from context_engine.embedded.progress import bar, say
from context_engine.errors import AnnieError, SettingError
from context_engine.settings import EngineSettings, is_local
from transcripts import locks

if TYPE_CHECKING:
    from ollama import AsyncClient


DEFAULT_HOST = "http://127.0.0.1:11434"
# A default must have ordinary attention and must not think. Ollama reads most of a hybrid model's
# prompt again on every turn, and drops a JSON schema when told not to think.
LARGE, LARGE_MB = "qwen3:4b-instruct", 2500
WITH_TOOLS = "smollm3:3b"  # no default: a larger file than LARGE, and so a slower one
MEDIUM, SMALL, TINY = "smollm2:1.7b", "smollm2:360m", "smollm2:135m"
STALL_SECONDS = 600  # Ollama is silent while it verifies a pulled file


class OllamaTooOldError(AnnieError):
    """The model needs a newer Ollama."""


@dataclass(frozen=True)
class ChatModel:
    host: str
    name: str
    context: int  # send it as `num_ctx` every time: another value reloads the model
    tools: bool
    private: bool
    notes: list[str] = field(default_factory=list)

    def client(self, timeout: float | None = None) -> "AsyncClient":
        return _client(self.host, timeout)


@asynccontextmanager
async def chat_model(settings: EngineSettings) -> AsyncIterator[ChatModel]:
    """Yield a model that is ready to load. A private server runs at least until the block ends."""
    host = await downloads.in_thread(lambda: find_server(settings))
    name, private = wanted(settings), host is None
    async with AsyncExitStack() as stack:
        if host is None:
            server = Ollama(settings)
            await stack.enter_async_context(server.lease())
            host = server.url()
        try:
            model = await _provide(settings, host, name, private)
        except AnnieError as error:
            if settings.ollama_model or name == SMALL:
                raise
            say(f"{error}\nUsing {SMALL} instead.")
            model = await _provide(settings, host, SMALL, private)
            if not isinstance(
                error, OllamaTooOldError
            ):  # that shows at once, and an update cures it
                with disk_errors(settings.cache):
                    _given_up(settings, name).touch()
        yield model


async def revive(settings: EngineSettings) -> bool:
    """Inside `chat_model`: start the private server again if it has died. Says whether it did."""
    return await Ollama(settings).revive()


def for_hardware(machine: hardware.Hardware) -> str:
    if machine.memory_gb >= 7.5 and (machine.gpu or machine.cores >= 6):  # as 8 GB is reported
        return LARGE
    return MEDIUM if machine.cores >= 4 and machine.memory_gb >= 5.5 else SMALL


def wanted(settings: EngineSettings) -> str:
    """The model that is set, else the default, unless that failed to download before."""
    if not (name := settings.ollama_model):
        default = _default(settings)
        return SMALL if os.path.exists(_given_up(settings, default)) else default  # noqa: PTH110
    if small := smollm.find(name):
        return small.name.lower().replace("-", ":")
    if not re.fullmatch(r"\w[\w./:@-]{0,299}", name, re.ASCII):
        raise SettingError(
            f"ANNIE_OLLAMA_MODEL should be an Ollama name such as {LARGE}, "
            f"or {TINY}, {SMALL}, {MEDIUM} or {WITH_TOOLS}."
        )
    return name


def find_server(settings: EngineSettings) -> str | None:
    """The address of the Ollama that is set, else of one already running. Blocks briefly."""
    if not settings.ollama_host:
        looking = not settings.ollama_private
        return DEFAULT_HOST if looking and _listing(DEFAULT_HOST, 2) is not None else None
    if _listing(settings.ollama_host, 10) is None:
        raise AnnieError(
            f"No Ollama answers at {shown(settings.ollama_host)}, which OLLAMA_HOST names. "
            "Start it, correct OLLAMA_HOST, or unset that to let Annie run her own."
        )
    return settings.ollama_host


def has_model(settings: EngineSettings, host: str | None, name: str) -> bool:
    """Whether the model needs no download, for the Ollama at `host` or else the private one."""
    if (small := smollm.find(name)) and downloads.is_cached(small, settings.cache):
        return True
    if host:
        names = _listing(host, 10) or []
    else:
        manifests = store(settings.cache).glob("manifests/*/*/*/*")
        names = [f"{path.parent.name}:{path.name}" for path in manifests]
    return _short(_served_as(name)) in map(_short, names)


def _default(settings: EngineSettings) -> str:
    # This machine's size says nothing about another's.
    return for_hardware(hardware.detect()) if is_local(settings.ollama_host or "") else LARGE


def _given_up(settings: EngineSettings, name: str) -> Path:
    """A mark that keeps later starts from waiting on a download that failed."""
    return settings.cache / "models" / f"{name.replace(':', '-')}.failed"


def _served_as(name: str) -> str:
    # The prefix keeps the import from replacing a model of Ollama's own library.
    return f"annie-{name}" if smollm.find(name) else name


def _short(name: str) -> str:
    return name.lower().rpartition("/")[2].removesuffix(":latest")


def shown(host: str) -> str:
    """An address without its password, safe for a terminal."""
    return ascii(re.sub(r"[^/]*@", "", host))[1:-1]


def _client(host: str, timeout: float | None) -> "AsyncClient":
    from ollama import AsyncClient

    # A proxy named in the environment must not see talk that stays on this machine.
    return AsyncClient(host, timeout=timeout, trust_env=not is_local(host))


def _listing(host: str, timeout: float) -> list[str] | None:
    """The names of a server's models, or None if no Ollama answers there."""
    import httpx
    from ollama import Client, ResponseError

    with (
        suppress(OSError, ValueError, TypeError, httpx.HTTPError, httpx.InvalidURL, ResponseError),
        Client(host, timeout=timeout, trust_env=not is_local(host)) as client,
    ):
        return [model.model or "" for model in client.list().models]
    return None


async def _provide(settings: EngineSettings, host: str, name: str, private: bool) -> ChatModel:
    import httpx
    from ollama import ResponseError

    served = _served_as(name)
    try:
        async with _client(host, STALL_SECONDS) as client:
            try:
                details = await client.show(served)
            except ResponseError as error:
                if error.status_code != 404:
                    raise
                await _fetch(client, name, settings.cache, private)
                details = await client.show(served)
    except (ResponseError, httpx.HTTPError, ConnectionError, ValueError) as error:
        # Once a pull is streaming, Ollama can pass on its library's status only in the text.
        if isinstance(error, ResponseError) and (
            error.status_code == 412 or ": 412:" in str(error)
        ):
            raise OllamaTooOldError(
                f"The Ollama at {shown(host)} is too old for {name}. "
                + ("Run a newer one, and name it in OLLAMA_HOST" if private else "Update Ollama")
                + ", or set ANNIE_OLLAMA_MODEL to another model."
            ) from None
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        raise AnnieError(
            f"The Ollama at {shown(host)} could not get {name} ({ascii(cause)[1:-1]}). "
            "Check the network, or set ANNIE_OLLAMA_MODEL to another model."
        ) from None

    abilities = details.capabilities or ["completion"]  # an old Ollama lists none
    if "completion" not in abilities:
        raise SettingError(f"{name} cannot chat. Set ANNIE_OLLAMA_MODEL to a model that can.")
    facts = details.modelinfo or {}
    trained = facts.get(f"{facts.get('general.architecture')}.context_length")
    context = min(settings.ollama_context, trained or settings.ollama_context)
    notes = []
    if context < settings.ollama_context:
        notes.append(f"{name} reads at most {context:,} tokens, less than ANNIE_OLLAMA_CONTEXT.")
    if name in (TINY, SMALL):
        default = _default(settings)
        failed = not settings.ollama_model and default != SMALL
        notes.append(
            (f"{default} could not be downloaded. " if failed else "")
            + f"{name} is a weak model: it misreads its memory and invents things. For a better "
            f"one, set ANNIE_OLLAMA_MODEL to {MEDIUM}, {WITH_TOOLS} or {LARGE}, or use Claude."
        )
    return ChatModel(host, served, context, "tools" in abilities, private, notes)


async def _fetch(client: "AsyncClient", name: str, cache: Path, private: bool) -> None:
    small = smollm.find(name)
    folder = await downloads.in_thread(lambda: downloads.ensure(small, cache)) if small else None
    async with AsyncExitStack() as stack:
        if private:  # every home's server writes to the same store
            with disk_errors(cache):
                lock = make_folder(store(cache)) / "store.lock"
                await stack.enter_async_context(locks.acquire(lock))
        if small and folder:
            weights = await _send_weights(client, folder, store(cache) if private else None)
            await client.create(
                _served_as(name),
                files={smollm.WEIGHTS: weights},
                template=smollm.template(small),
                parameters={"stop": smollm.STOPS},
            )
        else:
            await _pull(client, name)


async def _pull(client: "AsyncClient", name: str) -> None:
    received: dict[str, int] = {}
    with ExitStack() as stack:
        show = None
        async for step in await client.pull(name, stream=True):
            if step.digest and step.total:
                # The weights come first, and are nearly all of it.
                show = show or stack.enter_context(bar(name, step.total / 1e6))
                received[step.digest] = step.completed or 0
                show(sum(received.values()))


async def _send_weights(client: "AsyncClient", folder: Path, own_store: Path | None) -> str:
    """See that the server has the weights, and return its name for them."""
    digest = (folder / smollm.DIGEST).read_text()
    if own_store:
        with suppress(OSError):  # a link saves a second copy, where the file system has links
            blob = make_folder(own_store / "blobs") / f"sha256-{digest}"
            blob.hardlink_to(folder / smollm.WEIGHTS)
    # Ollama breaks off the upload of a file that it has, and its client has no call to ask first.
    if (await client._client.head(f"/api/blobs/sha256:{digest}")).status_code != 200:
        await client.create_blob(folder / smollm.WEIGHTS)
    return f"sha256:{digest}"
