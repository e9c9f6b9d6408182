"""Open WebUI's server, asked what its page asks in a voice chat, titles and tags included."""

import asyncio
import io
import json
import secrets
import tempfile
import wave
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import httpx

from peers.base import Annie, Peer, free_port, pip_install, process

NAME, VERSION = "Open WebUI", "0.12.4"
#: It needs these only for models of its own.
LEFT_OUT = "torch torchvision torchaudio sentence-transformers accelerate colbert-ai"
START_SECONDS = 600


def install(folder: Path) -> None:
    (excludes := folder / "excludes.txt").write_text("\n".join(LEFT_OUT.split()))
    pip_install(folder, "--excludes", str(excludes), f"open-webui=={VERSION}")


@asynccontextmanager
async def running(folder: Path, annie: Annie) -> AsyncIterator[Peer]:
    port = free_port()
    command = [folder / "venv/bin/open-webui", "serve", "--host", "127.0.0.1", "--port", port]
    with tempfile.TemporaryDirectory(dir=folder) as data:
        async with (
            process(folder, command, _variables(annie, data)) as server,
            httpx.AsyncClient(
                base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=300
            ) as http,
        ):
            version = await _started(server, http)
            account = {"name": "Ana", "email": "ana@example.org", "password": secrets.token_hex()}
            signed = (await http.post("/api/v1/auths/signup", json=account)).raise_for_status()
            http.headers["Authorization"] = f"Bearer {signed.json()['token']}"
            models = (await http.get("/api/models")).raise_for_status().json()["data"]
            assert "annie" in [model["id"] for model in models], models
            yield Peer(version, lambda text: _turn(http, annie.speak(text)))


def _variables(annie: Annie, data: str) -> dict[str, str]:
    variables = {"DATA_DIR": data, "WEBUI_SECRET_KEY": secrets.token_hex(), "OFFLINE_MODE": "true"}
    for part in ("", "RAG_", "AUDIO_STT_", "AUDIO_TTS_"):
        variables[f"{part}OPENAI_API_BASE_URL"] = f"{annie.url}/v1"
        variables[f"{part}OPENAI_API_KEY"] = annie.token
    engines = "RAG_EMBEDDING_ENGINE", "AUDIO_STT_ENGINE", "AUDIO_TTS_ENGINE"
    off = "ENABLE_OLLAMA_API", "ENABLE_VERSION_UPDATE_CHECK", "ANONYMIZED_TELEMETRY"
    variables["ENABLE_FORWARD_USER_INFO_HEADERS"] = "true"
    return variables | dict.fromkeys(engines, "openai") | dict.fromkeys(off, "false")


async def _started(server: asyncio.subprocess.Process, http: httpx.AsyncClient) -> str:
    async with asyncio.timeout(START_SECONDS):
        while server.returncode is None:
            with suppress(httpx.TransportError):
                return (await http.get("/api/version")).json()["version"]
            await asyncio.sleep(0.5)
    raise RuntimeError(f"{NAME} did not start.")


async def _turn(http: httpx.AsyncClient, audio: bytes) -> str:
    async def post(path: str, **options: object) -> httpx.Response:
        response = await http.post(path, **options)
        assert response.is_success, f"{path}: {response.text}"
        return response

    with wave.open(file := io.BytesIO(), "wb") as recording:
        recording.setparams((1, 2, 16_000, 0, "NONE", ""))
        recording.writeframes(audio)
    upload = {"file": ("recording.wav", file.getvalue(), "audio/wav")}
    heard = (await post("/api/v1/audio/transcriptions", files=upload)).json()["text"]

    chat = {"model": "annie", "messages": [{"role": "user", "content": heard}]}
    lines = (await post("/api/chat/completions", json=chat | {"stream": True})).text.splitlines()
    chunks = [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
    deltas = [choice["delta"] for chunk in chunks for choice in chunk.get("choices", ())]
    reply = "".join(delta.get("content") or "" for delta in deltas)

    chat["messages"].append({"role": "assistant", "content": reply})
    for task in ("title", "tags", "follow_up"):
        assert (await post(f"/api/v1/tasks/{task}/completions", json=chat)).json()["choices"]
    assert (await http.get("/api/v1/audio/voices")).json()["voices"]
    spoken = await post("/api/v1/audio/speech", json={"input": reply, "voice": "alloy"})
    assert len(spoken.content) > 1000
    return reply
