"""`annie listen`, as the real command on a virtual sound card."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path

import httpx
import numpy as np
import pymicro_wakeword
import pytest

from context_engine.activity import call_is_live
from context_engine.errors import SettingError
from context_engine.http.listening import listen
from tests.fakes.sound_card import SoundCard
from tests.fixtures.annie import COMMAND, QUICK, read_journal
from tests.waiting import until
from voice import server, services
from voice.call.chime import chime
from voice.clients.listen.server import Server, Unreachable
from voice.clients.listen.sound import Sound
from voice.clients.listen.wake import WakeWord

MODELS = Path(pymicro_wakeword.__file__).parent / "models"
PAUSE = bytes(16_000)
on_alsa = pytest.mark.skipif(sys.platform != "linux", reason="The virtual sound card is ALSA's.")


class Device(subprocess.Popen):
    def __init__(self, folder, *arguments):
        self.card, self.log, self._read = SoundCard(folder), folder / "log", 0
        with self.log.open("wb") as log:
            variables = os.environ | self.card.variables
            super().__init__(
                [*COMMAND, "listen", *arguments], stdout=log, stderr=log, env=variables
            )

    async def shows(self, words):
        """Wait for the words, further on than those last waited for."""

        def found():
            assert self.poll() is None, self.log.read_text()
            return self.log.read_text().lower().find(words.lower(), self._read) + 1

        try:
            self._read = await until(found)
        except TimeoutError:
            pytest.fail(f"No {words!r} in:\n{self.log.read_text()}")

    async def sounds(self, words, seconds):
        """Wait for the words, and for this much more sound from the speaker."""
        before = self.card.loud_seconds()
        await self.shows(words)
        await until(lambda: self.card.loud_seconds() >= before + seconds)


@pytest.fixture
def device(home, tmp_path):
    started = []

    def start(*arguments):
        started.append(Device(tmp_path / str(len(started)), "--no-start", *arguments))
        return started[-1]

    yield start
    for one in started:
        one.kill()
        one.wait()
        one.card.close()


@pytest.fixture
def annie_running(configure, database_url, claude, monkeypatch):
    """`async with annie_running() as api` is one life of the home's server, on a new port."""
    settings = configure(**QUICK | {"ANNIE_TTS": "local"})
    loaded = services._load_speech(settings, True)
    monkeypatch.setattr(services, "_load_speech", lambda *_: loaded)

    @asynccontextmanager
    async def running(*, engine=False):
        with listen("127.0.0.1", 0) as listener, monkeypatch.context() as patch:
            if not engine:
                patch.setattr(services, "engine_process", nullcontext)
            async with server.running(settings, listener, print) as reach:
                with server.published(settings.home, reach):
                    async with httpx.AsyncClient(base_url=reach.url, trust_env=False) as api:
                        yield api

    return running


def users_words(home):
    journals = sorted((home / "transcripts" / "default").glob("*.jsonl"))
    records = [read_journal(path) for path in journals]
    return [[r["text"].lower() for r in one if r.get("role") == "user"] for one in records]


@on_alsa
async def test_a_day_of_two_devices(device, annie_running, claude, say, home):
    claude.turns.default = "The ferry leaves at nine."
    wake_word = say("Hey Jarvis.") + PAUSE
    kitchen = device("--wake", "--follow-up", "4")
    await kitchen.shows("No server is running")
    async with annie_running(engine=True) as api:
        await kitchen.shows("will ring here")
        kitchen.card.say(say("My secret is the blue door.") + PAUSE)
        await until(lambda: kitchen.card.all_heard)
        assert not call_is_live(home) and not users_words(home)

        kitchen.card.say(wake_word + say("When is the ferry?"))
        await kitchen.sounds("Annie: The ferry leaves at nine.", 1)
        kitchen.card.say(say("And on Sunday?"))
        await kitchen.shows("on Sunday")
        await kitchen.shows("Waiting for")
        await until(lambda: not call_is_live(home))
        assert (await api.get("/api/calls")).json() == []

        await api.post("/api/agenda", json={"text": "feed the cat", "at": "in 1 second"})
        await kitchen.sounds("Here's your reminder: feed the cat.", 1.2)  # the chime is shorter

        study = device()
        await study.shows("Listening")
        study.card.say(say("Good morning."))
        await study.sounds("Annie: The ferry", 1)
        kitchen.card.say(wake_word + say("Thank you very much."))
        await kitchen.shows("You: Thank you")
        await kitchen.shows("Annie:")
    first, second = sorted(users_words(home), key=len, reverse=True)
    assert (len(first), second) == (3, ["good morning."])
    assert "secret" not in " ".join(first)

    kitchen.card.unplug()
    await kitchen.shows("No microphone was found")
    kitchen.card.plug_in()
    asked = len(claude.requests)
    async with annie_running():
        await kitchen.shows("will ring here")
        kitchen.card.say(wake_word + say("Is it still running?"))
        await kitchen.shows("Annie: The ferry")
        assert any("on sunday" in one.prompt.lower() for one in claude.requests[asked:])
        await study.shows("Listening")
        for one in (kitchen, study):
            one.send_signal(signal.SIGINT)
            assert await asyncio.to_thread(one.wait, 60) == 0
            assert "Traceback" not in one.log.read_text()


@on_alsa
def test_a_missing_device_is_named_with_those_that_there_are(run_annie, tmp_path, monkeypatch):
    card = SoundCard(tmp_path / "card")
    monkeypatch.setenv(*card.variables.popitem())
    try:
        told = run_annie("listen", "--wake", "--speaker", "Jabra", status=1).stderr
    finally:
        card.close()
    assert "No single speaker is called 'Jabra'. Give --speaker one of: default" in told


@on_alsa
def test_a_driver_that_aborts_is_named_and_no_local_user_is(run_annie, home, monkeypatch):
    (home / "transcripts/home").mkdir(parents=True)
    (home / "transcripts/home/one.jsonl").touch()
    monkeypatch.setenv("ALSA_CONFIG_PATH", "/nonexistent")
    told = run_annie("listen", "--url", "http://127.0.0.1:18599", status=1).stderr
    assert "ALSA_CONFIG_PATH, which is /nonexistent" in told and "Acting as" not in told


async def test_a_remote_annie_needs_the_token_of_a_user(serve, claude, configure, run_annie):
    annie = await serve()
    made = await asyncio.to_thread(run_annie, "users", "add", "mira", as_json=True)
    with pytest.raises(SettingError, match="set ANNIE_TOKEN"):
        await Server(configure(ANNIE_TOKEN="wrong"), annie.url, "default").dial(None)
    remote = Server(configure(ANNIE_TOKEN=made["token"]), f"{annie.url[7:]}/", "default")
    await (await remote.dial(None)).close()
    await until((annie.settings.transcripts / "mira").exists)


@pytest.mark.parametrize(
    "url", ["", "ftp://annie", "http://annie:port", "http://me:pw@annie", "//"]
)
def test_a_wrong_address_is_refused(configure, url):
    with pytest.raises(SettingError, match="--url should be"):
        Server(configure(), url, "default")


async def test_an_address_where_nobody_listens_is_named(configure):
    with listen("127.0.0.1", 0) as closed:
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
    with pytest.raises(Unreachable, match=f"Cannot reach Annie at {url}"):
        await anext(Server(configure(), url.replace("http", "ws"), "default").rings())


def test_a_model_file_wakes_once_for_its_word_and_not_for_look_alikes(say, tmp_path):
    bare = shutil.copy(MODELS / "hey_jarvis.tflite", tmp_path / "hey_you.tflite")
    for file, phrase in ((MODELS / "hey_jarvis.json", "Hey Jarvis"), (bare, "hey you")):
        word = WakeWord(str(file))
        texts = ("Hey, the jar is lost.", "They have a harvest.", "Hey Jarvis.", "Hey, any news?")
        audio = [PAUSE + say(text) + PAUSE for text in texts]
        wakes = [sum(word.heard(a[at : at + 1280]) for at in range(0, len(a), 1280)) for a in audio]
        assert (word.phrase, wakes) == (phrase, [0, 0, 1, 0])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("word.tflite", b"not a model"),
        ("word.tflite", (MODELS / "alexa.tflite").read_bytes()[:5000]),
        ("word.json", b'{"model": "absent.tflite"}'),
        ("word.json", b"[]"),
        ("annie", None),
    ],
    ids=["text", "cut short", "no model", "no manifest", "unknown word"],
)
def test_a_wrong_wake_word_is_refused(tmp_path, name, content):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(SettingError, match="not a microWakeWord" if content else "okay_nabu"):
        WakeWord(str(tmp_path / name))


async def test_a_card_that_takes_only_its_own_format_gets_the_same_sound():
    sound, block = Sound(None, None), np.zeros((1764, 2), np.int16)
    fill, record, heard = sound._player(44_100), sound._recorder(44_100), b""
    sound.play(chime((440.0,), 1))
    for _ in range(30):
        fill(block, len(block))
        record(block)
    await asyncio.sleep(0)
    while not sound.caught_up:
        heard += sound._heard.get_nowait()
    spectrum = np.abs(np.fft.rfft(np.frombuffer(heard, np.int16)[:16_000]))
    assert (spectrum.argmax(), sound.playing) == (440, False)
