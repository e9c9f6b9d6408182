import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soxr

from tests.fakes.serving import Reply

pytestmark = pytest.mark.heavy

SCRIPT = Path(__file__).parents[2] / "scripts" / "check_live.py"


def check_live():
    return subprocess.run([sys.executable, SCRIPT], capture_output=True, text=True)


def test_every_live_check_passes_against_the_fakes(home, claude, deepgram, say):
    def answer(request):
        asked = "search_memory" in request.last_text
        return Reply(tools=[("search_memory", {"query": "jam"})]) if asked else "Fine."

    claude.turns.default = answer
    speech = np.frombuffer(say("Please call me."), np.int16)
    deepgram.voice = lambda text: soxr.resample(speech, 16_000, 24_000).tobytes()
    deepgram.hear("The ferry leaves on Monday morning.")
    done = check_live()
    assert [line[:2] for line in done.stdout.splitlines()] == ["ok"] * 5, done
    assert (done.returncode, claude.rejected, list(home.iterdir())) == (0, [], [])


def test_a_wrong_key_fails_the_live_check_by_name(home, claude, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "wrong")
    done = check_live()
    assert done.returncode == 1 and "ANTHROPIC_API_KEY" in done.stdout
