"""The main job on real parts only: Piper, Whisper, Ollama, PostgreSQL and the `annie` command."""

import shutil
import subprocess
import sys
import urllib.request
import wave
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from tests.fakes.relay import relay
from tests.fixtures.annie import read_journal
from voice.clients.rtvi.client import Client

pytestmark = pytest.mark.heavy

ROOT = Path(__file__).parents[2]
FACT = "My dog is called Charlie and he loves the beach."

PATIENT = {"ANNIE_PAUSE_SECONDS": "2", "ANNIE_STALL_SECONDS": "120"}  # for a busy machine
# Records and fails each look-up or connection that would leave the machine.
NO_NETWORK = """
import os, sys
def guard(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in (None, "localhost", "127.0.0.1", "::1"):
        with open(os.environ["NETWORK_ATTEMPTS"], "a") as log:
            print(host, file=log)
        raise OSError("no network")
sys.addaudithook(guard)
"""


@pytest.fixture
def recording(say, tmp_path):
    """The fact, as a CD-quality stereo file."""
    mono = soxr.resample(np.frombuffer(say(FACT), np.int16), 16_000, 44_100)
    soundfile.write(path := tmp_path / "fact.wav", np.stack([mono, mono], axis=1), 44_100)
    return path


@pytest.fixture
def prompts(real_ollama, configure):
    """The chat requests that reach real Ollama, seen by a relay in front of it."""
    with relay(real_ollama.host) as (host, seen):
        configure(OLLAMA_HOST=host, ANNIE_OLLAMA_MODEL="smollm2:135m", **PATIENT)
        yield seen


def test_what_is_said_in_one_call_is_known_in_the_next(
    prompts, recording, run_annie, configure, home
):
    first = run_annie("talk", "--wav", recording, "--out", "reply.wav", as_json=True)
    (turn,) = first["turns"]
    assert "dog is called charlie" in turn["heard"].lower()
    assert turn["reply"] and not turn["reply"].startswith("Sorry") and turn["latency_ms"] > 0
    with wave.open("reply.wav") as reply:
        assert np.abs(np.frombuffer(reply.readframes(10**7), np.int16)).max() > 3000

    journal = read_journal(home / "transcripts" / "default" / f"{first['session']}.jsonl")
    said = [record["text"] for record in journal if record["type"] == "message"]
    assert said == [turn["heard"], turn["reply"]]
    hits = run_annie("search", "Charlie", as_json=True)
    assert (first["session"], "m1") in [(hit["session"], hit["id"]) for hit in hits]

    configure(ANNIE_TTS="off")
    lines = ("--text", "What is my dog called?", "--text", "Suggest an outing.")
    asked, _ = run_annie("talk", *lines, as_json=True)["turns"]
    assert "Charlie" in asked["reply"]
    last_turn = [request for request in prompts if request["stream"]][-1]
    assert turn["heard"] in last_turn["messages"][0]["content"]


async def test_once_cached_everything_works_with_no_network(
    configure, start_annie, run_annie, say, tmp_path, monkeypatch
):
    configure(
        ANNIE_OLLAMA_MODEL="smollm2:135m",
        ANNIE_LOCAL_ONLY="on",
        ANTHROPIC_API_KEY="unused",
        DEEPGRAM_API_KEY="unused",
        ANNIE_RECALL_MS="5000",
        ANNIE_BRIEFING_CHARS="200",
        **PATIENT,
    )
    start_annie().stop()
    (tmp_path / "sitecustomize.py").write_text(NO_NETWORK)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("NETWORK_ATTEMPTS", str(attempts := tmp_path / "attempts"))

    annie = start_annie()
    assert b"<html" in urllib.request.urlopen(annie.url).read()
    async with Client.call(annie.url, greet=False) as call:
        turn = await call.speak(say(FACT))
        asked = await call.type("Which submarine is mine?")
    assert turn.audio and asked.traces[-1]["recall"]["status"] == "nothing"
    assert "Charlie" in run_annie("search", "the name of my dog").stdout
    assert annie.stop() == 0
    assert not attempts.exists()
    assert "ANNIE_LOCAL_ONLY is on" in annie.log.read_text()

    monkeypatch.setenv("ANNIE_VOICE", "en_US-unfetched-medium")
    assert "unfetched" in run_annie("serve", "--port", "0", status=1).stderr


def test_the_built_wheel_runs_the_main_job_from_another_folder(claude, configure, tmp_path, home):
    uv, site = shutil.which("uv", path=Path(sys.executable).parent), tmp_path / "site"
    subprocess.run([uv, "build", "-q", "--wheel", "-o", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    install = ["pip", "install", "-q", "--no-deps", "--python", sys.executable, "--target", site]
    subprocess.run([uv, *install, wheel], check=True)
    configure(ANNIE_TTS="off", ANNIE_EMBEDDING_MODEL="off", PYTHONPATH=site)

    def run(*command):
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    assert str(site) in run(sys.executable, "-c", "import voice; print(voice.__file__)")
    assert (site / "voice" / "web" / "static" / "index.html").is_file()
    run(site / "bin" / "annie", "talk", "--text", FACT)
    assert FACT in run(site / "bin" / "annie", "briefing")
