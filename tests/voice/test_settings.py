import re
from pathlib import Path

import pytest

from context_engine.errors import SettingError
from voice.settings import Settings

KEYS = {"ANTHROPIC_API_KEY": "sk-secret", "DEEPGRAM_API_KEY": "dg-secret"}
EXAMPLE = Path(__file__).parents[2] / ".env.example"


@pytest.mark.parametrize(
    "written", ["80000", "80_000", "80,000", "80k", " 80 K ", '"80k"', "80 000"]
)
def test_token_counts_read_as_people_write_them(configure, written):
    assert configure(ANNIE_COMPACT_TRIGGER=written).compact_trigger == 80_000


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("ANNIE_COMPACT_TRIGGER", "49999", "from 50,000 to 1,000,000"),
        ("ANNIE_COMPACT_TRIGGER", "80.000", "whole number"),
        ("ANNIE_CLEAR_TOOLS_KEEP", "-1", "from 0 to"),
        ("ANNIE_COMPACT_MODE", "fast", "'server', 'background' or 'off'"),
        ("ANNIE_SNAPSHOT_SECONDS", "nan", "from 0.1"),
        ("ANNIE_TIMEZONE", "Mars/Base", "IANA"),
        ("ANNIE_DATABASE_URL", "mysql://me:hunter2@host/db", "postgresql://"),
        ("ANTHROPIC_API_KEY", "hunter2 …", "paste it again"),
        ("LLM_BACKEND", "claude", "ANTHROPIC_API_KEY"),
        ("LLM_BACKEND", "gpt", "'claude' or 'openai'"),
        ("ANNIE_TTS", "deepgram", "DEEPGRAM_API_KEY"),
    ],
)
def test_a_bad_value_is_refused_by_name(configure, name, value, complaint):
    with pytest.raises(SettingError, match=f"{name}.*{re.escape(complaint)}") as caught:
        configure(**{name: value})
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_an_env_file_reads_the_same_however_it_was_saved(configure, home, encoding, ending):
    lines = ["ANNIE_NAME = “Zoë”", "", "export ANNIE_COMPACT_MODE='OFF'  # quiet", "ANNIE_STT="]
    (home / ".env").write_bytes(ending.join(lines).encode(encoding))
    settings = configure()
    assert (settings.name, settings.compact_mode, settings.stt) == ("Zoë", "off", None)


def test_a_broken_env_line_is_named(configure, home):
    (home / ".env").write_text('ANNIE_NAME=Ann\n\nANNIE_PERSONA="unclosed\n')
    with pytest.raises(SettingError, match="line 3"):
        configure()


def test_the_environment_wins_over_the_folder_and_the_folder_over_the_home(
    configure, home, tmp_path, monkeypatch
):
    (home / ".env").write_text("ANNIE_NAME=Home\nANNIE_PERSONA=Home\nANNIE_GREETING=Home")
    (tmp_path / ".env").write_text("ANNIE_NAME=Folder\nANNIE_PERSONA=Folder\nANNIE_GREETING=")
    monkeypatch.chdir(tmp_path)
    settings = configure(ANNIE_NAME="Variable")
    assert (settings.name, settings.persona, settings.greeting) == ("Variable", "Folder", "Home")
    assert settings.source("ANNIE_PERSONA") == "./.env"


def test_an_unknown_name_is_matched_to_the_nearest(configure):
    (warning,) = configure(ANNIE_COMPACTION_TRIGGER="60k").unknown_variables()
    assert "Did you mean ANNIE_COMPACT_TRIGGER?" in warning


def test_keys_switch_a_new_home_to_the_cloud(configure):
    assert configure(**KEYS).vendors == {"anthropic", "deepgram"}


def test_a_home_that_ran_locally_waits_to_be_told_of_each_vendor(configure):
    configure().note_vendors(set())
    settings = configure(**KEYS)
    assert not settings.vendors
    assert "LLM_BACKEND=claude" in settings.idle_keys()[0]
    configure(LLM_BACKEND="Claude").note_vendors({"anthropic"})
    assert configure(LLM_BACKEND="").vendors == {"anthropic"}


def test_local_only_ignores_keys(configure):
    assert not configure(ANNIE_LOCAL_ONLY="on", **KEYS).vendors


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("LLM_BACKEND", "claude"),
        ("ANNIE_STT", "deepgram"),
        ("OLLAMA_HOST", "gpu.example:11434"),
        ("ANNIE_OLLAMA_MODEL", "big:120b-cloud"),
        ("ANNIE_DATABASE_URL", "postgresql://db.example/annie"),
        ("ANNIE_STUN_URL", "stun:stun.example"),
    ],
)
def test_local_only_refuses_a_service_elsewhere(configure, name, value):
    with pytest.raises(SettingError, match=f"ANNIE_LOCAL_ONLY.*{name}"):
        configure(ANNIE_LOCAL_ONLY="1", **KEYS, **{name: value})


def test_the_example_file_lists_every_setting_at_its_default(configure, home):
    lines = re.findall(r"^# ?([A-Z_]+=.*)$", EXAMPLE.read_text(), re.MULTILINE)
    assert {line.partition("=")[0] for line in lines} == set(Settings.variables())
    defaults = configure().model_dump()
    (home / ".env").write_text("\n".join(lines))
    assert configure().model_dump() == defaults


@pytest.mark.parametrize("start", ["~", "$HOME", "${HOME}"])
def test_a_path_may_start_from_the_home_folder(configure, home, start):
    (home / ".env").write_text(f"ANNIE_CACHE={start}/a$b")
    assert configure(HOME=home).cache == home / "a$b"


@pytest.mark.parametrize("name", ["ANNIE_HOME", "ANNIE_CACHE"])
@pytest.mark.parametrize("value", ["~nobody-here/annie", "$NOT_SET_HERE/annie"])
def test_a_path_from_an_unknown_place_is_refused(configure, name, value):
    with pytest.raises(SettingError, match=f"{name}.*not known here"):
        configure(**{name: value})


def test_an_openai_key_alone_chooses_nothing(configure):
    settings = configure(OPENAI_API_KEY="k")
    assert (settings.backend, settings.notes()) == ("ollama", [])


def test_local_only_takes_an_openai_style_server_on_this_machine_only(configure):
    with pytest.raises(SettingError, match=r"ANNIE_LOCAL_ONLY.*OPENAI_BASE_URL"):
        configure(ANNIE_LOCAL_ONLY="on", LLM_BACKEND="OpenAI")
    model = configure(OPENAI_BASE_URL="http://localhost:1234/v1", OPENAI_API_KEY="k").model
    assert (model.billed, model.shared) == (False, True)
