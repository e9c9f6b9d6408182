"""The selection benchmark, with few unrelated messages."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[3] / "scripts" / "bench_policy.py"


@pytest.mark.heavy
def test_each_case_passes_and_fails_without_its_safeguard(configure, ollama):
    configure(ANNIE_EMBEDDING_MODEL="off")
    ollama.jobs.default = "Porto."
    command = [sys.executable, SCRIPT, "--filler", "80", "--model", "--runs", "1", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    results = json.loads(done.stdout)
    assert [counts["passed"] for counts in results["policies"].values()] == [0, 6, 18, 18]
    assert results["right answers of 18 in each run, memory on"] == [3]
    assert sum("moved to Porto" in request.system for request in ollama.requests) == 3
