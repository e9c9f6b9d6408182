"""Save a small home in this release's formats, for every later release's tests to open.

    .venv/bin/python scripts/make_sample_home.py

It replaces tests/fleet/homes/<version>. Run it just before a release, and never for a past one.
"""

import asyncio
import re
import shutil
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from context_engine.embedded.postgres import POSTGRES
from context_engine.embedded.programs import install
from context_engine.engine import Engine
from context_engine.memory.backup import dump_daily
from context_engine.memory.records import Draft, Origin
from context_engine.settings import EngineSettings
from tests.fixtures.engine import START, line, message, session_bytes

HOMES = Path(__file__).resolve().parents[1] / "tests" / "fleet" / "homes"
KEY = "the-key-of-the-sample-home-and-of-no-other"
FIRST = session_bytes(
    "first",
    "My dog is called Biscuit.",
    ("assistant", "A good name."),
    "Move the dentist to Thursday.",
    end=False,
    timezone="Europe/Lisbon",
    source="voice",
) + b"".join(
    [
        message("m3", "Move the dentist to Friday.", at=START.replace(second=3), rev=1),
        line(type="tool", id="t1", at=START, name="search_memory", input={}, output="Nothing."),
        line(type="summary", id="s1", at=START, origin="compaction", through="m2", text="A dog."),
        line(type="trace", id="r1", at=START, reply="m2", timings={"done_ms": 900}),
        line(type="end", at=START.replace(minute=1), reason="hangup"),
    ]
)
JOURNALS = {
    "default/first": FIRST,
    "default/second": session_bytes("second", "My nickname is Zanzibar.", at=START.replace(day=6)),
    "tomas/bees": session_bytes("bees", "I keep bees.", user="tomas"),
}


async def make(home, sample):
    settings = EngineSettings(home=home, embedding_model="off", distill="off", encryption_key=KEY)
    for name, data in JOURNALS.items():
        (path := settings.transcripts / f"{name}.jsonl").parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    async with Engine.open(settings) as engine:
        await engine.ingest()
        owner, memory = Origin("cli"), engine.memory
        for draft in (
            Draft("I live in Porto", key="home", at=START),
            Draft("I live in Braga", key="home", at=START.replace(day=5)),
            Draft("Always use metric units", "rule", at=START),
        ):
            await memory.add("default", draft, owner)
        for text in ("Likes tea\n", "Likes jasmine tea\n"):
            command = {"command": "create", "path": "/memories/tastes.md", "file_text": text}
            await memory.notes.run("default", command, owner)
        await engine.forgetting.erase(await engine.forgetting.plan("default", matching="Zanzibar"))
        await engine.derive()
        await dump_daily(settings, engine.database)
        # Offsets are left out, because they name files by paths that only this run has.
        options = ["--no-owner", "--no-privileges", "--exclude-table-data=annie.journals"]
        pg_dump = await install(POSTGRES, settings.cache) / "pg_dump"
        text = subprocess.check_output([pg_dump, "-n", "annie", *options, engine.database.dsn])

    shutil.rmtree(sample, ignore_errors=True)
    shutil.copytree(home, sample, ignore=shutil.ignore_patterns("postgres", "*.lock", ".*"))
    (sample / "database.sql").write_bytes(re.sub(rb"(?m)^(--.*)?\n", b"", text))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="annie-") as folder:
        Path(folder).chmod(0o711)
        asyncio.run(make(Path(folder), HOMES / version("annie-voice")))
