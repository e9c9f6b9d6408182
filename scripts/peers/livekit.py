"""LiveKit Agents with its OpenAI plugin, on `/v1/realtime`. It needs no room and no server."""

import asyncio
import base64
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from peers.base import Annie, Peer, pip_install, process

NAME, VERSION = "LiveKit's OpenAI plugin", "1.8.9"
AGENT = Path(__file__).with_name("livekit_agent.py")


def install(folder: Path) -> None:
    pip_install(folder, f"livekit-plugins-openai=={VERSION}")


@asynccontextmanager
async def running(folder: Path, annie: Annie) -> AsyncIterator[Peer]:
    variables = {"OPENAI_BASE_URL": f"{annie.url}/v1", "OPENAI_API_KEY": annie.token}
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    # With -P, since this file would hide the package of the same name.
    async with process(
        folder, [folder / "venv/bin/python", "-P", AGENT], variables, **pipes
    ) as agent:

        async def answer() -> str:
            if not (line := await asyncio.wait_for(agent.stdout.readline(), 300)):
                raise RuntimeError(f"{NAME} failed.")
            return json.loads(line)

        async def say(text: str) -> str:
            agent.stdin.write(base64.b64encode(annie.speak(text)) + b"\n")
            return await answer()

        yield Peer(await answer(), say)
