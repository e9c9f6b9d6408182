"""The files under /memories: the six commands, their limits, and encryption."""

import asyncio
import json

import pytest

from context_engine.errors import AnnieError, SettingError
from context_engine.memory import notes
from context_engine.memory.commands import MAX_FILE_CHARS, Command, Folder
from context_engine.memory.records import Origin
from tests.fixtures.engine import query

KEY = "correct horse battery staple"


def runner(engine, user="default", scope=None):
    async def run(command, **fields):
        given = {"command": command} | fields
        return (await engine.memory.notes.run(user, given, Origin("model"), scope=scope)).message

    return run


async def test_all_six_commands_run_and_keep_each_version(engine):
    run = runner(engine)
    old, new = "/memories/pets/dog.md", "/memories/animals/dog.md"
    for command in [
        {"command": "create", "path": old, "file_text": "Biscuit\nbrown\n"},
        {"command": "str_replace", "path": old, "old_str": "brown", "new_str": "black 黑"},
        {"command": "insert", "path": old, "insert_line": 1, "insert_text": "three years"},
        {"command": "rename", "old_path": "/memories/pets", "new_path": "/memories/animals"},
    ]:
        await run(**command)
    assert new in await run(**{"command": "view", "path": "/memories"})
    shown = await run(**{"command": "view", "path": new, "view_range": [2, -1]})
    assert shown.splitlines()[1:] == ["     2\tthree years", "     3\tblack 黑"]
    assert "dog" not in await runner(engine, "tomas")("view", path="/memories")
    with pytest.raises(AnnieError, match="create needs file_text"):
        await run(**{"command": "create", "path": old})

    await run(**{"command": "delete", "path": "/memories/animals"})
    assert await engine.memory.notes.files("default") == []
    versions = await engine.memory.notes.versions("default", old)
    assert [note.version for note in versions] == [4, 3, 2, 1]
    assert (versions[0].text, versions[-1].text) == (None, "Biscuit\nbrown\n")


@pytest.mark.parametrize(
    "path",
    [
        *["/memories", "/memories/", "//memories//.", "memories", "/memories/./", " /memories "],
        *["/memories/a/..", "/memories/../x", "/memories/%2e%2e", "/memories\\..", "/ｍemories"],
        *["/", "", "/memoriesX/a", "/memories/a\0", "/memories/․․", "/memories/" + "a" * 300],
    ],
)
def test_the_root_and_all_outside_it_are_out_of_reach(path):
    folder = Folder([{"id": "n1", "path": "/memories/a", "chars": 1, "text": "x"}])
    for given in (
        {"command": "delete", "path": path},
        {"command": "create", "path": path, "file_text": "x"},
        {"command": "rename", "old_path": "/memories/a", "new_path": path},
    ):
        with pytest.raises(AnnieError):
            folder.run(Command.read(given))
    assert folder.changes == {}


async def test_limits_and_secrets_are_refused_and_change_nothing(engine, monkeypatch):
    monkeypatch.setattr(notes, "MAX_STORE_CHARS", 30)
    run, path = runner(engine), "/memories/a.md"
    await run("create", path=path, file_text="tea tea")
    for cause, command, fields in [
        ("at most", "create", {"file_text": "x" * (MAX_FILE_CHARS + 1)}),
        ("full", "insert", {"insert_line": 0, "insert_text": "x" * 30}),
        ("never kept", "create", {"file_text": "PIN: 4821"}),
        ("Multiple", "str_replace", {"old_str": "tea", "new_str": "rum"}),
        ("range", "insert", {"insert_line": 5, "insert_text": "x"}),
    ]:
        with pytest.raises(AnnieError, match=cause):
            await run(command, path=path, **fields)
    assert await query(engine, "SELECT text FROM notes") == [("tea tea",)]
    entries = await engine.memory.audit.entries("default")
    assert sum(entry.outcome == "refused" for entry in entries) == 5


async def test_edits_at_the_same_moment_are_all_kept(engine):
    run, path = runner(engine), "/memories/a.md"
    await run("create", path=path, file_text="")
    await asyncio.gather(
        *(run("insert", path=path, insert_line=0, insert_text=str(n)) for n in range(8))
    )
    (note,) = await engine.memory.notes.files("default")
    assert (sorted(note.text.split()), note.version) == (list("01234567"), 9)


async def test_a_key_seals_every_version_and_no_start_goes_on_without_it(open_engine, monkeypatch):
    path = "/memories/a.md"
    async with open_engine() as engine:
        await runner(engine)("create", path=path, file_text="Likes jasmine")
        assert engine.memory.for_call("default", "s").seal("jasmine") == "jasmine"

    async with open_engine(ANNIE_ENCRYPTION_KEY=KEY) as engine:
        await runner(engine)("insert", path=path, insert_line=1, insert_text="and jasmine rice")
        call = engine.memory.for_call("default", "s")
        call.tainted = True
        held = {"command": "create", "path": "/memories/b.md", "file_text": "jasmine soap"}
        record = {"input": call.seal(held), "output": call.seal(await call.notes(held))}
        dump = await engine.memory.dump("default")
        stored = await query(engine, "SELECT notes::text FROM notes")
        assert len(stored) == 3 and "jasmine" not in json.dumps([stored, record, dump])

        assert engine.memory.seal.open_record(record)["input"] == held
        assert "jasmine rice" in (await engine.briefing("default")).text
        (waiting,) = await engine.memory.pending("default")
        assert "jasmine soap" in waiting.text
        await engine.memory.approve("default", waiting.id, Origin("cli"))
        assert await engine.memory.restore("tomas", dump) == {"memories": 0, "notes": 3}
        assert "jasmine rice" in await runner(engine, "tomas")("view", path=path)

        await engine.forgetting.erase(await engine.forgetting.plan("default", matching="rice"))
        left = await engine.memory.notes.versions("default", path)
        assert {note.text.strip() for note in left} == {"Likes jasmine"}
        assert "jasmine" not in str(await query(engine, "SELECT text FROM notes"))

    with pytest.raises(SettingError, match="ANNIE_ENCRYPTION_KEY is not the key"):
        async with open_engine(ANNIE_ENCRYPTION_KEY=KEY + "s"):
            pass
    monkeypatch.delenv("ANNIE_ENCRYPTION_KEY")
    with pytest.raises(SettingError, match="Set ANNIE_ENCRYPTION_KEY"):
        async with open_engine():
            pass
