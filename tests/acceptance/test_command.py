"""The `annie` command as a process: starting, stopping, being killed, and being misused."""

import asyncio
import json
import socket
import stat
import subprocess
import sys
import urllib.request

import psutil
import pytest
import soundfile
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from tests.fakes.serving import Reply
from tests.fixtures.annie import QUICK, read_journal
from tests.waiting import until
from voice.clients.rtvi.client import Client


@pytest.fixture(autouse=True)
def quick(configure, claude):
    configure(**QUICK)


def processes_of(home):
    """Every live process that was started with this home."""
    found = psutil.process_iter(["environ", "cmdline", "cwd", "status"])
    return [
        process
        for process in found
        if process.pid != psutil.Process().pid
        and process.info["status"] != psutil.STATUS_ZOMBIE
        and str(home) in str(process.info)
    ]


def engine_of(annie):
    children = psutil.Process(annie.pid).children()
    return next((c for c in children if c.status() != "zombie" and "--worker" in c.cmdline()), None)


async def test_ctrl_c_finishes_the_journals_and_leaves_no_process(start_annie, home, claude):
    claude.say(Reply("Let me think about", fault="stall"))
    annie = start_annie()
    assert urllib.request.urlopen(f"{annie.url}/healthz").status == 200
    async with Client.call(annie.url, greet=False) as call:
        await call.send("send-text", {"content": "Book the vet."})
        await until(lambda: claude.streamed)
        assert await asyncio.to_thread(annie.stop) == 0
    (path,) = home.glob("transcripts/default/*.jsonl")
    journal = read_journal(path)
    assert (journal[1]["text"], journal[-1]["reason"]) == ("Book the vet.", "shutdown")
    assert call.ended == "shutdown"
    await until(lambda: not processes_of(home), 10)
    assert "Traceback" not in annie.log.read_text()


async def test_after_kill_9_no_finished_turn_is_lost_and_the_next_start_works(
    start_annie, run_annie, home, claude
):
    annie = start_annie()
    async with Client.call(annie.url, greet=False) as call:
        await call.type("My dog is called Biscuit.")
        await until(lambda: b"I heard you." in next(home.glob("transcripts/*/*")).read_bytes())
        annie.kill()
    annie = start_annie()
    run_annie("talk", "--text", "Hello")
    assert "Biscuit" in claude.streamed[-1].system
    annie.stop()
    await until(lambda: not processes_of(home), 20)


async def test_one_server_restarts_its_engine_guards_its_socket_and_serves_talk(
    start_annie, run_annie, home
):
    annie = start_annie()
    first = await until(lambda: engine_of(annie))
    first.kill()
    await until(lambda: engine_of(annie) not in (None, first))

    url = annie.url.replace("http", "ws") + "/ws"
    with pytest.raises(InvalidStatus, match="403"):
        await connect(url, origin="https://elsewhere.example", proxy=None)
    port = int(annie.url.rpartition(":")[2])
    with pytest.raises(InvalidStatus, match="403"):
        await connect("ws://elsewhere.example/ws", host="127.0.0.1", port=port, proxy=None)

    assert stat.S_IMODE((home / "server.json").stat().st_mode) == 0o600
    done = run_annie("talk", "--user", "tomas", "--json", input="One\r\n\r\nTwo \x1b[2J\n")
    assert "Model:" not in done.stderr and "\x1b" not in done.stderr
    talk = json.loads(done.stdout)
    assert [turn["heard"] for turn in talk["turns"]] == ["One", "Two \x1b[2J"]
    assert [s["id"] for s in run_annie("sessions", "--user", "tomas", as_json=True)] == [
        talk["session"]
    ]
    assert run_annie("sessions", as_json=True) == []


def test_talk_takes_its_inputs_in_order_through_deepgram(deepgram, configure, run_annie, say):
    configure(ANNIE_TTS="deepgram", ANNIE_PAUSE_SECONDS="0.2")
    deepgram.hear("Second?")
    soundfile.write("speech.wav", memoryview(say("Please call me.")).cast("h"), 16_000, "PCM_24")
    soundfile.write("silence.wav", [0.0] * 4000, 8000)
    inputs = ["--text", "First", "--wav", "speech.wav", "--wav", "silence.wav", "--text", "Last"]
    turns = run_annie("talk", *inputs, as_json=True)["turns"]
    assert [turn["heard"] for turn in turns] == ["First", "Second?", "", "Last"]
    assert (turns[2]["reply"], turns[2]["latency_ms"]) == ("", None)
    assert deepgram.spoken == ["I heard you."] * 3
    (day,) = run_annie("usage", as_json=True)
    assert day["stt_minutes"] > 0 and day["tts_minutes"] > 0 and day["cost_usd"] > 0


def test_a_busy_port_is_named(run_annie):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        assert f"Port {port} is in use" in run_annie("--port", port, status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        (["serve", "--host", "0.0.0.0"], 2, "other machines"),
        (["talk", "--wav", "missing.wav"], 2, "missing.wav"),
        (["talk", "--wav", "notes.wav"], 2, "not a WAV file"),
        (["talk", "--wav", "notes.wav", "--out", "notes.wav"], 2, "overwrite"),
        (["talk", "--text", " "], 2, "empty"),
        (["talk", "--text", "Hi", "--out", "no/such/folder.wav"], 2, "Cannot write"),
        (["talk", "--text", "Hi", "--resume", "nothing"], 1, "no session"),
    ],
)
def test_misuse_is_refused_by_name(run_annie, home, arguments, status, complaint):
    (home / "notes.wav").write_text("Not a recording.")
    assert complaint in run_annie(*arguments, status=status).stderr


def test_config_masks_secrets_and_a_bad_setting_stops_the_start(run_annie, claude, monkeypatch):
    monkeypatch.setenv("ANNIE_DATABASE_URL", "postgresql://me:hunter2@localhost/annie")
    monkeypatch.setenv("ANNIE_COMPACT_TRIGER", "60k")
    for done in (run_annie("config"), run_annie("config", "--json")):
        assert "hunter2" not in done.stdout and claude.key not in done.stdout
        assert "Did you mean ANNIE_COMPACT_TRIGGER?" in done.stderr
    monkeypatch.setenv("ANNIE_COMPACT_TRIGGER", "10k")
    assert "ANNIE_COMPACT_TRIGGER" in run_annie("serve", status=2).stderr
    assert run_annie("--version").stdout.startswith("annie 0.")


def test_doctor_names_the_remedy_and_imports_no_pipecat(database_url, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "wrong")
    command = [sys.executable, "-X", "importtime", "-m", "voice", "doctor", "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    (failed,) = [check for check in json.loads(done.stdout) if not check["ok"]]
    assert done.returncode == 1 and "ANTHROPIC_API_KEY" in failed["remedy"]
    assert "pipecat" not in done.stderr
