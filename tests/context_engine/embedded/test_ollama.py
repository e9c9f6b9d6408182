import hashlib
import socket

import httpx
import pytest
import rattler
from rattler.package import BuildString

from context_engine.embedded import hardware, ollama, pending, smollm
from context_engine.embedded.hardware import Hardware
from context_engine.embedded.ollama import chat_model, for_hardware, revive, wanted
from context_engine.embedded.ollama_server import Ollama, program
from context_engine.errors import AnnieError, SettingError
from tests.fakes.ollama import FakeOllama
from tests.waiting import until


@pytest.fixture
def fake():
    with FakeOllama() as server:
        yield server


@pytest.fixture
def workstation(monkeypatch):
    monkeypatch.setattr(hardware, "detect", lambda: Hardware(16, 32))


@pytest.fixture
def small_cache(configure, home):
    """A cache of its own, in which a few bytes stand for SmolLM2-360M."""
    folder = smollm.SIZES["360m"].folder(configure(ANNIE_CACHE=home / "cache").cache)
    folder.mkdir(parents=True)
    (folder / smollm.WEIGHTS).write_bytes(b"GGUF")
    (folder / smollm.DIGEST).write_text(hashlib.sha256(b"GGUF").hexdigest())


async def opened(settings):
    async with chat_model(settings) as model:
        return model


@pytest.mark.parametrize(
    ("machine", "name"),
    [
        (Hardware(8, 8.6, "metal"), "qwen3:4b-instruct"),
        (Hardware(2, 16, "cuda"), "qwen3:4b-instruct"),
        (Hardware(6, 8.1), "qwen3:4b-instruct"),
        (Hardware(5, 32), "smollm2:1.7b"),
        (Hardware(8, 6), "smollm2:1.7b"),
        (Hardware(4, 4), "smollm2:360m"),
        (Hardware(3, 32), "smollm2:360m"),
    ],
)
def test_the_default_model_fits_the_machine(machine, name):
    assert for_hardware(machine) == name


@pytest.mark.parametrize(("gpu", "build"), [(None, "cpu"), ("cuda", "cuda_129"), ("metal", "cpu")])
def test_the_build_follows_the_gpu_and_is_a_tested_version(monkeypatch, gpu, build):
    monkeypatch.setattr(hardware, "detect", lambda: Hardware(8, 16, gpu))
    [spec] = map(rattler.MatchSpec, program().specs)

    def takes(version, build):
        build = BuildString(f"{build}_h1_0")
        return spec.matches(rattler.PackageRecord("ollama", version, build, 0, "noarch"))

    assert takes("0.24.0", build)
    assert not takes("0.17.0", build) and not takes("0.33.0", build)
    assert takes("0.24.0", "other") == (gpu == "metal")


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("360M", "smollm2:360m"),
        ("SmolLM2-1.7B", "smollm2:1.7b"),
        ("SMOLLM2:135m", "smollm2:135m"),
        ("SmolLM3-3B", "smollm3:3b"),
        ("annie-smollm3:3b", "smollm3:3b"),
        ("smollm2:3b", "smollm2:3b"),
        ("smollm3:360m", "smollm3:360m"),
        ("smollm2:360m-instruct-fp16", "smollm2:360m-instruct-fp16"),
        ("someone/Model:Q4_K_M", "someone/Model:Q4_K_M"),
    ],
)
def test_model_names_are_read_as_people_write_them(configure, written, name):
    assert wanted(configure(ANNIE_OLLAMA_MODEL=written)) == name


def test_a_name_that_no_model_has_is_a_bad_setting(configure):
    with pytest.raises(SettingError, match="ANNIE_OLLAMA_MODEL"):
        wanted(configure(ANNIE_OLLAMA_MODEL="my model\x1b[2J"))


async def test_a_configured_server_is_used_and_limits_the_window(configure, fake, home):
    fake.context_length = 2048
    model = await opened(configure(**fake.variables))
    assert (model.host, model.name, model.context) == (fake.url, fake.model, 2048)
    assert (model.tools, model.private) == (True, False)
    assert "2,048" in model.notes[0]
    assert not list(home.iterdir())


@pytest.mark.parametrize("form", ["http://me:hunter2@127.0.0.1:{}", "127.0.0.1:{}x", "http://[{}"])
async def test_a_configured_server_that_is_down_or_misspelt_is_an_error(configure, home, form):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        settings = configure(OLLAMA_HOST=form.format(closed.getsockname()[1]))
        with pytest.raises(AnnieError, match="OLLAMA_HOST") as failure:
            await opened(settings)
    assert "hunter2" not in str(failure.value)
    assert not list(home.iterdir())


async def test_an_ollama_that_is_already_running_is_found(configure, fake, monkeypatch):
    monkeypatch.setattr(ollama, "DEFAULT_HOST", fake.url)
    assert ollama.find_server(configure(ANNIE_OLLAMA_PRIVATE="on")) is None
    model = await opened(configure(ANNIE_OLLAMA_PRIVATE="off", ANNIE_OLLAMA_MODEL=fake.model))
    assert (model.host, model.private) == (fake.url, False)


async def test_the_default_is_announced_and_pulled_once(configure, fake, workstation, capsys):
    settings = configure(OLLAMA_HOST=fake.url, ANNIE_DATABASE_URL="postgresql:///mine")
    assert pending(settings, chat=True) == [("qwen3:4b-instruct", 2500)]
    for _ in range(2):
        model = await opened(settings)
    assert (model.name, model.notes) == ("qwen3:4b-instruct", [])
    assert capsys.readouterr().err.count("Downloading qwen3:4b-instruct") == 1
    assert pending(settings, chat=True) == []


async def test_a_failed_default_falls_back_and_is_not_tried_at_every_start(
    configure, fake, workstation, small_cache
):
    fake.pull_error = "no route to host"
    first = await opened(configure(OLLAMA_HOST=fake.url))
    assert first.name == "annie-smollm2:360m"
    assert "qwen3:4b-instruct could not be downloaded" in first.notes[0]
    assert "weak" in first.notes[0]
    fake.pull_error = None
    assert await opened(configure()) == first
    assert (
        await opened(configure(ANNIE_OLLAMA_MODEL="qwen3:4b-instruct"))
    ).name == "qwen3:4b-instruct"


async def test_an_ollama_too_old_for_the_default_is_told_to_update_and_then_gets_it(
    configure, fake, workstation, small_cache, capsys
):
    fake.pull_error = "pull model manifest: 412: \nThe model requires a newer version of Ollama."
    assert (await opened(configure(OLLAMA_HOST=fake.url))).name == "annie-smollm2:360m"
    assert "Update Ollama" in capsys.readouterr().err
    fake.pull_error = None
    assert (await opened(configure())).name == "qwen3:4b-instruct"


async def test_weights_that_the_server_has_are_not_sent_again(configure, fake, small_cache):
    settings = configure(OLLAMA_HOST=fake.url, ANNIE_OLLAMA_MODEL="360m")
    del fake.models[(await opened(settings)).name]
    (smollm.SIZES["360m"].folder(settings.cache) / smollm.WEIGHTS).unlink()  # nothing to send
    assert (await opened(settings)).name in fake.models


async def test_a_named_model_never_falls_back(configure, fake, small_cache):
    fake.pull_error = "file does not exist"
    with pytest.raises(AnnieError, match=r"qwen3:4b-instruct.*does not exist.*ANNIE_OLLAMA_MODEL"):
        await opened(configure(OLLAMA_HOST=fake.url, ANNIE_OLLAMA_MODEL="qwen3:4b-instruct"))
    assert list(fake.models) == [fake.model]


async def test_a_model_that_cannot_chat_is_refused(configure, fake):
    fake.models[fake.model] = ["embedding"]
    with pytest.raises(SettingError, match="cannot chat"):
        await opened(configure(**fake.variables))


def test_an_empty_cache_lists_everything_and_downloads_nothing(configure, home):
    settings = configure(ANNIE_CACHE=home / "cache", ANNIE_OLLAMA_MODEL="360m")
    names = [name for name, _ in pending(settings, chat=True)]
    assert names == ["PostgreSQL 18", "Ollama", "SmolLM2-360M"]
    assert pending(settings, chat=False) == [("PostgreSQL 18", 42)]
    assert not list(home.iterdir())


async def test_the_imported_model_answers_and_tokenizes_like_its_makers(real_ollama):
    assert (real_ollama.private, real_ollama.tools) == (True, False)
    options = {"temperature": 0, "num_predict": 10, "num_ctx": real_ollama.context}
    async with real_ollama.client() as client:
        question = [{"role": "user", "content": "What is the capital of France?"}]
        reply = await client.chat(real_ollama.name, question, options=options)
        assert "Paris" in reply.message.content
        # Each contraction is two tokens; the wrong pre-tokenizer cuts it in three.
        prompt = "I'm sure you don't, we've said it's"
        reply = await client.generate(real_ollama.name, prompt, raw=True, options=options)
        assert reply.prompt_eval_count == 12


async def test_a_private_server_is_shared_revived_and_stopped_by_the_last(
    configure, home, holder, real_ollama, is_gone, caplog
):
    (home / "user").mkdir()
    settings = configure(ANNIE_OLLAMA_MODEL="135m", ANNIE_CACHE=configure().cache)
    configure(HOME=home / "user", SOME_KEY="secret")
    other, server = await holder("ollama.chat_model"), Ollama(settings)
    async with chat_model(settings) as model, model.client() as client:
        assert await other.address() == model.host
        await other.kill()
        process = server.process()
        assert {link.laddr.ip for link in process.net_connections()} == {"127.0.0.1"}
        assert "SOME_KEY" not in process.environ()
        assert httpx.get(f"{model.host}/api/status", trust_env=False).json()["cloud"]["disabled"]
        await client.chat(model.name, [])
        runners = process.children()
        assert runners

        process.kill()
        await until(lambda: is_gone(process))
        assert [await revive(settings), await revive(settings)] == [True, False]
        assert "Ollama had stopped" in caplog.text
        await until(lambda: all(map(is_gone, runners)))
        assert (await client.chat(model.name, [])).done
        family = [server.process(), *server.process().children()]
    await until(lambda: all(map(is_gone, family)))
    assert not list((home / "user").iterdir())
