"""What the benchmarks of calls share: a clean environment, a throwaway home and the real server."""

import os
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))  # the fakes live in tests/

try:
    from tests.fixtures.annie import AnnieProcess
except ModuleNotFoundError as error:
    sys.exit(f"{error}. Benchmarks need the test tools, which `scripts/test --version` installs.")

OWN = ("ANTHROPIC_", "DEEPGRAM_", "OLLAMA_", "ANNIE_", "LLM_BACKEND")


@contextmanager
def clean_home(**variables: object) -> Iterator[Path]:
    """An empty home, also the working folder, and no setting but the given ones."""
    for name in [name for name in os.environ if name.startswith(OWN)]:
        del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="annie-") as folder, chdir(folder):
        Path(folder).chmod(0o711)
        os.environ.update(ANNIE_HOME=folder, ANNIE_OLLAMA_PRIVATE="on")
        os.environ.update({name: str(value) for name, value in variables.items()})
        yield Path(folder)


@contextmanager
def annie_serve(home: Path) -> Iterator[AnnieProcess]:
    annie = AnnieProcess(home / "serve.log")
    try:
        yield annie
    finally:
        annie.stop()


def percentile(values: Sequence[float], percent: int) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[percent - 1]
