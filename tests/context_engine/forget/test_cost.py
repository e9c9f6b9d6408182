"""Forgetting reads only what it can reach, and an outage says whether it will go ahead."""

import json
from contextlib import AsyncExitStack
from datetime import timedelta
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from context_engine.errors import MemoryUnavailableError
from context_engine.forget import narrowing
from context_engine.forget.holdings import Holdings
from context_engine.forget.plan import Target
from context_engine.ingest import keeper
from tests.fixtures.engine import START, append, line, stored
from transcripts import erasing, phrases
from transcripts.records import Address

SAID = "My locker at the boathouse is behind the Zanzibar poster."


def read(path, source, how):
    use = {"kind": "message", "id": source, "how": how}
    append(path, line(type="trace", id="r1", at=START, reply="m2", uses=[use]))


async def test_a_message_goes_with_its_echoes_without_reading_the_rest(
    engine, journal, monkeypatch
):
    def talk(id, *texts, day=0, **fields):
        return journal(id, *texts, at=START + timedelta(day), **fields)

    first = talk("a_", SAID, ("assistant", "Behind Zanzibar, then."))
    (copy := first.with_suffix(".jsonl.bak")).write_bytes(first.read_bytes())
    read(talk("b", "Where?", ("assistant", "Near Zanzibar."), day=1), "a_/m1", "recall")
    read(talk("c", "Hello.", ("assistant", "Zanzibar, I said."), day=2), "b/m2", "briefing")
    talk("d", "Go on.", ("assistant", "Zanzibar again."), day=3, continues="c")
    talk("twin", SAID.replace("Zanzibar", "blue"))
    for n in range(20):
        talk(f"other{n}", "The poster of the boathouse.", ("assistant", "Zanzibar."), day=9 + n)
    asked = {"messages": [Address("a_", "m1")]}
    with monkeypatch.context() as patch:
        patch.setattr(narrowing, "MAX_ROUNDS", 0)
        from_all = await engine.forgetting.plan("default", **asked)

    loaded, files, real = set(), set(), Holdings.read

    async def noting(*given):
        held = await real(*given)
        loaded.update(session for session, _ in held.messages)
        return held

    monkeypatch.setattr(Holdings, "read", noting)
    monkeypatch.setattr(erasing, "SETTLED_SECONDS", -1)
    monkeypatch.setattr(erasing, "is_live", lambda file: files.add(Path(file.name).stem))
    plan = await engine.forgetting.erase(await engine.forgetting.plan("default", **asked))
    assert plan.preview == from_all.preview and plan.erasure.records == from_all.erasure.records
    assert set(plan.erasure.records) == {"a_", "b", "c", "d"}
    assert loaded == {"a_", "b", "c", "d", "twin"}
    assert files == {"a_", "a_.jsonl", "b", "c", "d"} and b"Zanzibar" not in copy.read_bytes()


@pytest.mark.parametrize(
    ("target", "sessions"),
    [
        (Target(matching="cafe zanzibar"), {"said", "nested", "revised", "no_file"}),
        (Target(matching="20"), {"number"}),
        (Target(matching="my lockers", about="my lockers", whole_words=True), {"subject"}),
        (Target(about="my lockers"), {"subject"}),
    ],
)
async def test_words_are_found_in_any_spelling_without_loading_the_rest(
    engine, journal, monkeypatch, target, sessions
):
    journal("said", "We met at CAFÉ\nZanzibar.")
    output = json.dumps({"place": "Café Zanzibar"})
    call = line(type="tool", id="t1", at=START, name="map", input={}, output=output)
    append(journal("nested", "Where?"), call)
    message = {"type": "message", "id": "m9", "at": START, "role": "user"}
    append(path := journal("revised", "Hello."), line(**message, text="To Cafe Zanzibar."))
    append(path, line(**message, text="To the shop.", rev=1))
    journal("number", "It was twenty", "one of them said.")
    journal("subject", "The locker is blue.")
    journal("other", "A cafe", "Zanzibar is far.")
    gone = journal("no_file", "Cafe Zanzibar again.")
    await engine.ingest()
    gone.unlink()

    async def chosen():
        keeper = engine.ingester.keeper
        return await narrowing.select(engine.database, "default", keeper.seal, path.parent, target)

    narrow = await chosen()
    monkeypatch.setattr(narrowing, "MAX_ROUNDS", 0)
    assert narrow.records == (await chosen()).records and narrow.touched == sessions
    assert narrow.held.within is not None


async def test_an_outage_in_mid_erasure_says_that_it_will_go_ahead(
    engine, journal, outage, monkeypatch
):
    path = journal("s", SAID, "Good night.")
    plan = await engine.forgetting.plan("default", matching="Zanzibar")
    async with outage():
        with pytest.raises(MemoryUnavailableError, match=r"^Cannot use PostgreSQL"):
            await engine.forgetting.erase(plan)
    async with AsyncExitStack() as down:
        real = keeper._erase_rows

        async def dying(*given):
            monkeypatch.setattr(keeper, "_erase_rows", real)
            await down.enter_async_context(outage())
            await real(*given)

        monkeypatch.setattr(keeper, "_erase_rows", dying)
        with pytest.raises(MemoryUnavailableError, match="recorded, and will go ahead"):
            await engine.forgetting.erase(plan)
    await engine.ingest()
    assert await stored(engine, "s") == ["Good night."] and b"Zanzibar" not in path.read_bytes()


@given(st.text("ab é.", max_size=30), st.text("ab é.", min_size=1, max_size=3), st.booleans())
def test_a_hashed_phrase_is_found_just_where_its_words_are(text, words, whole):
    text = "x" * 990 + text  # across the edge of a stride
    phrase = phrases.Phrase.of(words, "salt", whole=whole)
    assert phrase.is_in(text, "salt") == phrases.contains(text, words, whole=whole)
