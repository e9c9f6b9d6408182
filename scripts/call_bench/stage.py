"""The processes of one run: Annie, stock Pipecat and the fakes, around a filled home."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil
from bench import clean_home
from ollama import AsyncClient

from call_bench import script, store
from context_engine.activity import live_call
from context_engine.embedded.ollama import chat_model
from tests.fakes.anthropic import FakeClaude
from tests.fakes.ollama import FakeOllama
from tests.fakes.serving import Fake, Request
from tests.fixtures.annie import COMMAND, AnnieProcess
from voice.clients.rtvi.client import Client
from voice.settings import Settings
from voice.speech import models

SCRIPTS = Path(__file__).resolve().parent.parent
LOCAL_MODEL = "smollm2:360m"
SETTLE_SECONDS = 20
QUIET_CORES = 0.2


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def _busy_call(home: Path) -> Iterator[None]:
    """A call that never goes idle, or Annie's jobs would take the model from stock's calls."""
    ended = threading.Event()

    def stir() -> None:
        while not ended.wait(5):
            with live_call(home):
                pass

    with live_call(home):
        threading.Thread(target=stir, daemon=True).start()
        try:
            yield
        finally:
            ended.set()


class Stage:
    """A home with its servers. Annie's background work waits, except inside `background()`."""

    def __init__(
        self, stack: ExitStack, profile: str, sizes: dict[str, int], **variables: str
    ) -> None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers stop too
        self._stack, self._fakes = stack, {}
        cache = Settings.load({"ANNIE_CACHE": os.environ.get("ANNIE_CACHE", "")}).cache
        self.home = stack.enter_context(clean_home(ANNIE_CACHE=cache))
        stack.push(self._show_logs)
        *self.clips, self.goodbye = script.clips(cache)
        note(f"Filling the store with {sum(sizes.values()):,} messages")
        store.fill(Settings.load(), sizes)
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        if profile == "cloud":
            self._fakes = self._start("fakes", "call_bench.cloud", cache)
        os.environ.update(self._fakes or {"ANNIE_OLLAMA_MODEL": LOCAL_MODEL}, **variables)
        self.settings = Settings.load()
        self._hold = stack.enter_context(ExitStack())
        self._hold.enter_context(_busy_call(self.home))
        self.ready_seconds: dict[str, float] = {}
        self.urls: dict[str, str] = {}
        self.stock: dict[str, Any] = {}

    def start_annie(self, name: str = "annie", *arguments: str, **variables: str) -> None:
        began = time.monotonic()
        with patch.dict(os.environ, variables):
            process = AnnieProcess(self.home / f"{name}.log", *arguments)
        self._stack.callback(process.stop)
        self.ready_seconds[name] = round(time.monotonic() - began, 1)
        self.processes[name], self.urls[name] = process, process.url

    def start_stock(self, user: str) -> None:
        """Start stock Pipecat, with the prompt that Annie's call with this user would have."""
        self.stock = asyncio.run(self._stock_setup(user))
        (self.home / "stock.json").write_text(json.dumps(self.stock))
        began = time.monotonic()
        self.urls["stock"] = self._start("stock", "call_bench.stock", "stock.json")["url"]
        self.ready_seconds["stock"] = round(time.monotonic() - began, 1)

    def start_expert(self, user: str) -> None:
        """Start the same, tuned."""
        self.stock = self.stock or asyncio.run(self._stock_setup(user))
        (self.home / "expert.json").write_text(json.dumps(self.stock | {"expert": True}))
        with patch.dict(os.environ, OPENBLAS_NUM_THREADS="1"):
            self.urls["expert"] = self._start("expert", "call_bench.stock", "expert.json")["url"]

    async def warm_stock(self) -> None:
        """Have Ollama read stock's prompt, as Annie has it read hers when a call begins."""
        if host := self.stock.get("ollama"):
            prompt = [{"role": "system", "content": self.stock["system"]}, *self.stock["examples"]]
            async with AsyncClient(host, trust_env=False) as client:
                await client.chat(self.stock["model"], prompt, options={"num_predict": 1})

    async def _stock_setup(self, user: str) -> dict[str, Any]:
        if self._fakes:
            asked = await self._overhear(user, FakeClaude())
            setup = {"model": asked.body["model"], "examples": [], **self._fakes}
            return setup | {"system": asked.system}
        async with chat_model(self.settings) as model:
            fake = FakeOllama()
            fake.model, fake.context_length = model.name, model.context
            fake.models = {model.name: ["completion"]}
            size = re.search(r"Briefing: up to ([\d,]+)", (self.home / "annie.log").read_text())
            asked = await self._overhear(user, fake, ANNIE_BRIEFING_CHARS=size[1])
        return {
            "ollama": model.host,
            "model": model.name,
            "system": asked.system,
            "examples": asked.messages[1:-1],
            "options": asked.body["options"],
            "whisper": str(models.whisper_folder(self.settings)),
            "voice": str(models.piper_file(self.settings)),
        }

    async def _overhear(self, user: str, fake: Fake, **variables: str) -> Request:
        """What Annie sends her model: a second server takes one unrecorded turn with a fake."""
        variables |= {"ANNIE_TTS": "off", "ANNIE_DISTILL": "off", "ANNIE_RECALL_MS": "0"}
        with fake, patch.dict(os.environ, fake.variables | variables):
            twin = AnnieProcess(self.home / "twin.log", "--user", user)
            try:
                async with Client.call(twin.url, greet=False, incognito=True) as client:
                    await client.type("Hello.")
            finally:
                twin.stop()
        return fake.streamed[-1]

    @contextmanager
    def background(self) -> Iterator[None]:
        """Let Annie embed and summarise, as she does whenever no call is live."""
        self._hold.close()
        try:
            yield
        finally:
            self._hold.enter_context(_busy_call(self.home))

    @asynccontextmanager
    async def bulk_import(self, messages: int) -> AsyncIterator[subprocess.Popen[bytes]]:
        """Run `annie import` for another user, from its first journal until the block ends."""
        user = f"importer{time.monotonic_ns()}"
        store.write_history(self.home / "export", user, messages)
        command = [*COMMAND, "import", f"export/{user}", "--user", user]
        with self._spawn("import", command) as process:
            while not any((self.settings.transcripts / user).glob("*.jsonl")):
                if process.poll() is not None:
                    raise RuntimeError("The import failed.")
                await asyncio.sleep(0.05)
            yield process

    async def settle(self) -> None:
        """Wait until what the last call set going has stopped."""
        deadline = time.monotonic() + SETTLE_SECONDS
        while time.monotonic() < deadline:
            running = [process for _, process in self._running()]
            before = _cpu_seconds(running)
            await asyncio.sleep(0.25)
            if _cpu_seconds(running) - before < 0.25 * QUIET_CORES:
                return
        note(f"The servers are still busy after {SETTLE_SECONDS} seconds")

    def resident_mb(self) -> dict[str, int]:
        """Each process's resident memory. PostgreSQL's are summed, and so share pages twice."""
        sizes: Counter[str] = Counter()
        for name, process in self._running():
            with suppress(psutil.Error):
                sizes[name] += process.memory_info().rss
        return {name: round(size / 1e6) for name, size in sizes.items()}

    def _show_logs(self, failure: object, *_: object) -> None:
        """The home is about to go, and after a failure its logs say why."""
        for log in sorted(self.home.glob("*.log")) if failure else ():
            note(f"--- {log.name}\n{log.read_text()[-3000:]}")

    def _running(self) -> Iterator[tuple[str, psutil.Process]]:
        for name, started in self.processes.items():
            yield name, (process := psutil.Process(started.pid))
            for child in process.children():
                with suppress(psutil.Error):
                    if "--worker" in child.cmdline():
                        yield f"{name}_engine", child
        # These two servers outlive whoever starts them, so they are known by their folders.
        for process in psutil.process_iter(["name"]):
            with suppress(psutil.Error, KeyError):
                if (name := process.info["name"]) in ("postgres", "ollama"):
                    folder = process.environ()["HOME"] if name == "ollama" else process.cwd()
                    if Path(folder).resolve().is_relative_to(self.home.resolve()):
                        yield name, process

    def _start(self, name: str, module: str, argument: object) -> dict[str, str]:
        """Start one of this package's programs, and return the JSON line that it begins with."""
        path = os.pathsep.join([str(SCRIPTS), str(SCRIPTS.parent)])
        options = {"env": os.environ | {"PYTHONPATH": path}, "stdout": subprocess.PIPE}
        command = [sys.executable, "-m", module, str(argument)]
        self.processes[name] = self._stack.enter_context(self._spawn(name, command, **options))
        if not (line := self.processes[name].stdout.readline()):
            raise RuntimeError(f"{module} did not start.")
        return json.loads(line)

    @contextmanager
    def _spawn(self, name: str, command: list[str], **options: Any) -> Iterator[Any]:
        with (
            (self.home / f"{name}.log").open("wb") as log,
            subprocess.Popen(command, **{"stdout": log, "stderr": log} | options) as process,
        ):
            try:
                yield process
            finally:
                process.kill()


def _cpu_seconds(processes: list[psutil.Process]) -> float:
    total = 0.0
    for process in processes:
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:2])
    return total
