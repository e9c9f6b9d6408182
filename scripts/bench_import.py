"""Measure the peak memory of `annie import` on a generated ChatGPT export, in a throwaway home.

.venv/bin/python scripts/bench_import.py [--megabytes N] [--zip] [--json]

The figure is the command's own resident memory, without PostgreSQL's. Embedding is off unless
--embed is given, because it comes after the import and takes far longer.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
import uuid
import zipfile
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Any

TARGET_MB = 300
CHANCE = random.Random(0)
WORDS = [
    "".join(CHANCE.choice("bdfgklmnprstv") + CHANCE.choice("aeiou") for _ in range(3))
    for _ in range(20_000)
]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
SENTENCES = [" ".join(CHANCE.choices(WORDS, cum_weights=ZIPF, k=14)) + "." for _ in range(20_000)]


def prose(sentences: int) -> str:
    return " ".join(CHANCE.choices(SENTENCES, k=sentences))


def conversation(number: int) -> tuple[dict[str, Any], int]:
    """One conversation and its number of turns. As in real ones, tools' output is most of it."""
    exchanges = 300 if number % 500 == 0 else CHANCE.randint(1, 15)
    start, parent, mapping = 1_700_000_000 + number * 3600, None, {}
    for step in range(3 * exchanges):
        role, sentences = (("user", 2), ("tool", 80), ("assistant", 15))[step % 3]
        id = str(uuid.UUID(int=CHANCE.getrandbits(128)))
        content = {"content_type": "text", "parts": [prose(sentences) + " 🙂"]}
        message = {"id": id, "author": {"role": role}, "create_time": start + step}
        mapping[id] = {"id": id, "parent": parent, "message": message | {"content": content}}
        parent = id
    fields = {"id": f"c{number}", "title": prose(1), "create_time": start, "current_node": parent}
    return fields | {"mapping": mapping}, 2 * exchanges


def export(size: int, expected: dict[str, int]) -> Iterator[bytes]:
    while size > 0:
        record, turns = conversation(expected["sessions"])
        data = (b"," if expected["sessions"] else b"[") + json.dumps(record).encode()
        expected["sessions"] += 1
        expected["messages"] += turns
        size -= len(data)
        yield data
    yield b"]"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--zip", action="store_true", help="pack the export first")
    parser.add_argument("--embed", action="store_true", help="also index it by meaning")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(prefix="annie-bench-") as home:
        Path(home).chmod(0o711)  # as root, PostgreSQL runs as another user
        path, expected = Path(home, "conversations.json"), {"sessions": 0, "messages": 0}
        with path.open("wb") as file:
            file.writelines(export(options.megabytes * 10**6, expected))
        if options.zip:
            with zipfile.ZipFile(path.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive:
                archive.write(path, path.name, compresslevel=1)
            path = path.with_suffix(".zip")

        variables = {k: v for k, v in os.environ.items() if k != "ANNIE_DATABASE_URL"}
        variables |= {"ANNIE_HOME": home} | (
            {} if options.embed else {"ANNIE_EMBEDDING_MODEL": "off"}
        )
        began = time.monotonic()
        command = [sys.executable, "-m", "voice", "import", str(path), "--json"]
        with subprocess.Popen(command, env=variables, cwd=home, stdout=subprocess.PIPE) as process:
            assert process.stdout
            output = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - began

    report = json.loads(output or "{}")
    if status or any(report.get(name) != count for name, count in expected.items()):
        sys.exit(f"The import should have given {expected}, but gave {report}.")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 10**6
    figures = {"export_mb": options.megabytes, **expected, "peak_mb": round(peak)}
    figures["seconds"] = round(seconds)
    print(
        json.dumps(figures)
        if options.json
        else "\n".join(f"{k}: {v:,}" for k, v in figures.items())
    )
    if peak >= TARGET_MB:
        sys.exit(f"That is over the target of {TARGET_MB} MB.")


if __name__ == "__main__":
    main()
