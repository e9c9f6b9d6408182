"""Every release's sample home opens whole. `scripts/make_sample_home.py` says what is in them."""

import shutil
import subprocess
from pathlib import Path

import pytest

from context_engine.embedded.postgres import POSTGRES
from context_engine.embedded.programs import install
from context_engine.transfer.importing import import_paths
from tests.faults.promise import promise_is_kept
from tests.fixtures.engine import query

HOMES = Path(__file__).with_name("homes")
KEY = "the-key-of-the-sample-home-and-of-no-other"


@pytest.mark.parametrize("source", ["database", "files"])
@pytest.mark.parametrize("release", sorted(path.name for path in HOMES.iterdir()))
async def test_a_released_home_opens_whole(
    open_engine, configure, home, database_url, release, source
):
    shutil.copytree(HOMES / release, home, dirs_exist_ok=True)
    if source == "database":
        psql = await install(POSTGRES, configure().cache) / "psql"
        options = ["--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--file=database.sql"]
        subprocess.run([psql, *options, database_url], check=True, stdout=subprocess.DEVNULL)
    else:
        (home / "store-id").unlink()

    async with open_engine(ANNIE_ENCRYPTION_KEY=KEY) as engine:
        assert (await engine.ingest()).messages == (0 if source == "database" else 4)
        if source == "files":
            assert (await import_paths(engine, "default", {home / "dumps/default": "dumps"})).ok
        assert [said.text for said in (await engine.show("default", "first")).messages] == [
            "My dog is called Biscuit.",
            "A good name.",
            "Move the dentist to Friday.",
        ]
        records = await query(engine, "SELECT type FROM records ORDER BY 1")
        assert records == [("summary",), ("tool",), ("trace",)]
        assert [hit.id for hit in await engine.search("tomas", "bees")] == ["m1"]
        memories = await engine.memory.memories("default", all=True)
        assert {memory.text: memory.current for memory in memories} == {
            "I live in Porto": False,
            "I live in Braga": True,
            "Always use metric units": True,
        }
        notes = (await engine.memory.dump("default", decrypted=True))["notes"]
        assert [note["text"] for note in notes] == ["Likes tea\n", "Likes jasmine tea\n"]
        assert "jasmine" in (await engine.briefing("default")).text
        assert (await engine.ingester.keeper.read("default")).holds("Call me Zanzibar")
        await promise_is_kept(engine)
