"""The recall benchmark, on a conversation small enough to score by eye."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[3] / "scripts" / "bench_recall.py"
CONVERSATION = {
    "session_1_date_time": "1:56 pm on 8 May, 2023",
    "session_1": [
        {"speaker": "Priya", "dia_id": "D1:1", "text": "I adopted a beagle."},
        {"speaker": "Tomas", "dia_id": "D1:2", "text": "I sold my kayak."},
    ],
    "qa": [
        {"question": "What did Priya adopt?", "evidence": ["D1:1"], "category": 4},
        {"question": "Who flew a glider?", "evidence": ["D1:2"], "category": 4},
        {"question": "What did Tomas adopt?", "evidence": ["D1:1"], "category": 5},
    ],
}


@pytest.mark.heavy
def test_the_benchmark_scores_a_locomo_file_and_times_it_at_scale(home):
    (home / "talk.json").write_text(json.dumps(CONVERSATION))
    options = ["--model", "off", "--parts", "quality", "speed", "scale", "--sizes", "150"]
    done = subprocess.run(
        [sys.executable, SCRIPT, home / "talk.json", *options], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "2 messages, 2 questions" in done.stdout
    for system in ("Annie", "BM25"):
        assert f"| {system} | 50.0% | 50.0% | 50.0% |" in done.stdout
    assert "\n| 150 | " in done.stdout
