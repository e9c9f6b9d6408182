"""A short run of `scripts/chaos.py`, and proof that it can fail."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.heavy

CHAOS = [sys.executable, Path(__file__).parents[2] / "scripts" / "chaos.py"]


def test_no_line_is_harmed_by_kills_of_the_writer_the_engine_and_the_database():
    done = subprocess.run([*CHAOS, "--kills", "12"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(victim in done.stdout for victim in ("writer", "editor", "engine", "database"))


def test_an_engine_that_commits_its_offset_apart_is_caught():
    done = subprocess.run([*CHAOS, "--broken", "offset-first"], capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    assert "out of step" in done.stdout


def test_no_reminder_is_lost_to_kills_of_the_server_the_engine_and_the_database():
    script = CHAOS[1].with_name("chaos_ringing.py")
    small = ["--reminders", "30", "--seconds", "3", "--kills", "3"]
    done = subprocess.run([sys.executable, script, *small], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Reminders: 30. Kills: 3" in done.stdout
