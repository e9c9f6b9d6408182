"""Every test starts with no setting from outside, in a home of its own."""

import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

from voice.settings import Settings

for name in list(os.environ):
    if (
        name.startswith(("ANTHROPIC_", "OPENAI_", "DEEPGRAM_", "OLLAMA_", "ANNIE_"))
        or name == "LLM_BACKEND"
    ):
        del os.environ[name]

# A background job starts with SIGINT ignored, `nohup` with SIGHUP, and children inherit that.
signal.pthread_sigmask(signal.SIG_SETMASK, ())
signal.signal(signal.SIGINT, signal.default_int_handler)
for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
    signal.signal(number, signal.SIG_DFL)

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

pytest_plugins = [
    f"tests.fixtures.{path.stem}" for path in Path(__file__).parent.glob("fixtures/*.py")
]

#: A test that uses one of these needs a model, a browser or a second process.
HEAVY = {"postgres_url", "real_ollama", "say", "annie", "run_annie", "start_annie", "browser"}


def pytest_addoption(parser):
    help = "only the tests that need no model, browser or second process"
    parser.addoption("--quick", action="store_true", help=help)


def pytest_collection_modifyitems(config, items):
    def is_heavy(item):
        return item.get_closest_marker("heavy") or HEAVY.intersection(item.fixturenames)

    if config.getoption("--quick"):
        config.hook.pytest_deselected(items=list(filter(is_heavy, items)))
        items[:] = [item for item in items if not is_heavy(item)]


@pytest.fixture
def home(monkeypatch):
    """An empty home, also the working folder, so that no `.env` is read.

    It is not under `tmp_path`, which PostgreSQL's user could not enter when the tests run as root.
    """
    folder = Path(tempfile.mkdtemp(prefix="annie-")).resolve()
    folder.chmod(0o711)
    monkeypatch.setenv("ANNIE_HOME", str(folder))
    monkeypatch.chdir(folder)
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def configure(home, monkeypatch):
    """Set variables, for this process and its children, and return the settings that result."""

    def configure(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        return Settings.load()

    return configure
