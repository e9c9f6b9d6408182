"""A private Ollama. Each home runs its own, and all share the models in the cache."""

import os
import socket
from contextlib import suppress
from pathlib import Path

import psutil

from context_engine.activity import lower_priority
from context_engine.embedded import hardware
from context_engine.embedded.folders import make_folder
from context_engine.embedded.lease import Server
from context_engine.embedded.programs import Program, install
from context_engine.settings import EngineSettings

VERSIONS = ">=0.24,<0.25"  # those tested: how Ollama runs and caches a model changes between them
# The server gets what it needs to find a GPU and to pull models, and none of Annie's keys.
_INHERITED = ("PATH", "LD_LIBRARY_PATH", "TMPDIR", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_", "CUDA_")


def program() -> Program:
    gpu = hardware.detect().gpu
    build, size_mb = {None: ("cpu*", 24), "cuda": ("cuda*", 554), "metal": ("*", 24)}[gpu]
    specs = (f"ollama {VERSIONS} {build}",)
    return Program("Ollama", f"ollama-{gpu or 'cpu'}", specs, size_mb, "OLLAMA_HOST")


def store(cache: Path) -> Path:
    return cache / "ollama"


class Ollama(Server):
    name = "Ollama"

    def __init__(self, settings: EngineSettings) -> None:
        super().__init__(settings.home / "ollama")
        self._settings = settings
        self._port_file = self.folder / "port"

    def url(self) -> str:
        return f"http://127.0.0.1:{self._port()}"

    async def launch(self) -> None:
        programs = await install(program(), self._settings.cache)
        with socket.socket() as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:  # the last port if it is free, so that a restart keeps its clients
                probe.bind(("127.0.0.1", self._port()))
            except OSError:
                probe.bind(("127.0.0.1", 0))
            self._port_file.write_text(str(probe.getsockname()[1]))
        env = {
            key: value for key, value in os.environ.items() if key.upper().startswith(_INHERITED)
        }
        env |= {
            "HOME": str(self.folder),
            "OLLAMA_HOST": self.url(),
            "OLLAMA_MODELS": str(make_folder(store(self._settings.cache))),
            "OLLAMA_CONTEXT_LENGTH": str(self._settings.ollama_context),
            "OLLAMA_KEEP_ALIVE": "-1",
            "OLLAMA_NO_CLOUD": "1",
            "OLLAMA_NOPRUNE": "1",  # a half-pulled model may be resumed, or be another home's
        }
        if on_cpu := not hardware.detect().gpu:
            env["OLLAMA_FLASH_ATTENTION"] = "0"  # with it, a CPU reads a prompt a third slower
        pid = self.spawn([programs / "ollama", "serve"], env)
        if on_cpu:  # it writes far faster than anyone speaks, so hearing and the voice come first
            lower_priority(pid)

    def is_ready(self, process: psutil.Process) -> bool:
        return any(link.status == psutil.CONN_LISTEN for link in process.net_connections("tcp4"))

    def cpu_seconds(self) -> float:
        """How much work it has done, if it runs. The model is in a child process."""
        with suppress(psutil.Error):
            if server := self.process():
                return sum(sum(child.cpu_times()[:2]) for child in server.children())
        return 0

    def _port(self) -> int:
        with suppress(FileNotFoundError, ValueError):
            return int(self._port_file.read_text()) % 65536
        return 0
