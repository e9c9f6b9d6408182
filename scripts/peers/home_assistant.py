"""Home Assistant's core: an Assist pipeline through Wyoming and /v1, a reminder, and a device."""

import asyncio
import json
import shutil
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from context_engine.agenda import notify
from peers.base import Annie, Peer, free_port, process
from voice.settings import Settings
from voice.tools import outside_tools

NAME = "Home Assistant"
VERSION = "2026.12.2"
#: Those that are set up, and those that they import.
COMPONENTS = ("wyoming", "llama_cpp", "mcp_server", "hassio", "backup")
#: Home Assistant's pins of these need a C++ compiler. Later ones have wheels.
WHEELS = {"pymicro-vad": "pymicro-vad>=2", "pyspeex-noise": "pyspeex-noise>=2"}
SECONDS = 300


def install(folder: Path) -> None:
    """Into `folder/py`. Its Python and ffmpeg are conda-forge's."""
    prefix = folder / "py"
    if not (python := prefix / "bin/python").exists():
        if not shutil.which("micromamba"):
            raise SystemExit("Home Assistant's Python is installed with micromamba. Install that.")
        create = ["micromamba", "create", "-yq", "-p", prefix, "-c", "conda-forge"]
        subprocess.run([*create, "python=3.14", "ffmpeg"], check=True)
    pip = [sys.executable, "-m", "uv", "--quiet", "pip", "install", "--python", python]
    subprocess.run([*pip, f"homeassistant=={VERSION}"], check=True)
    manifests = next(prefix.glob("lib/python3.14/site-packages/homeassistant/components"))
    wanted, requirements = list(COMPONENTS), set()
    for name in wanted:
        manifest = json.loads((manifests / name / "manifest.json").read_bytes())
        wanted += [other for other in manifest.get("dependencies", ()) if other not in wanted]
        requirements |= set(manifest.get("requirements", ()))
    subprocess.run([*pip, *(WHEELS.get(r.split("==")[0], r) for r in requirements)], check=True)


@asynccontextmanager
async def running(folder: Path, annie: Annie) -> AsyncIterator[Peer]:
    shutil.rmtree(config := folder / "config", ignore_errors=True)
    config.mkdir()
    port, programs = free_port(), folder / "py/bin"
    command = [programs / "python", "-I", Path(__file__).with_name("home_assistant_core.py")]
    variables = {"PATH": str(programs), "SETUP_PORT": str(port)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    async with process(folder, command, variables, **pipes) as core:

        async def ask(step: str, **arguments: object) -> object:
            core.stdin.write(json.dumps([step, arguments]).encode() + b"\n")
            if not (line := await asyncio.wait_for(core.stdout.readline(), SECONDS)).strip():
                raise RuntimeError(f"Home Assistant failed at {step}. See {folder / 'log'}.")
            return json.loads(line)

        async def say(text: str) -> str:
            (config / "said.pcm").write_bytes(annie.speak(text))
            return await ask("converse", recording=str(config / "said.pcm"))

        reach = {"url": annie.url, "token": annie.token, "wyoming_port": annie.wyoming_port}
        version, token = await ask("start", folder=str(config), **reach)

        # The two recipes of docs/home-assistant.md, through the code that Annie uses for them.
        house = {"url": f"http://127.0.0.1:{port}/api/mcp/assist"}
        house["headers"] = {"Authorization": f"Bearer {token}"}
        (config / "mcp.json").write_text(json.dumps({"mcpServers": {"house": house}}))
        settings = Settings(home=config, mcp_config=config / "mcp.json")
        await notify.send(settings, [f"json://127.0.0.1:{port}/api/webhook/annie"], "Feed the cat")
        async with outside_tools(settings) as tools:
            [turn_on] = [tool for tool in tools if tool.name.endswith("HassTurnOn")]
            await turn_on.run({"name": "Porch light"})
        if (found := await ask("house")) != {"announced": "Feed the cat", "light": "on"}:
            raise RuntimeError(f"The reminder or the light did not work: {found}")
        yield Peer(version, say)
