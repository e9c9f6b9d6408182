"""Memories and notes in the messages' index."""

from context_engine.asker import Asker
from context_engine.memory.records import Draft, Origin
from context_engine.settings import EngineSettings
from tests.fixtures.engine import START, query
from transcripts.records import Address

MODEL = EngineSettings.model_fields["embedding_model"].default
CLI = Origin("cli")


async def add(engine, text, **fields):
    return (await engine.memory.add("default", Draft(text, **fields), CLI)).id


async def note(engine, text, scope=None):
    command = {"command": "create", "path": "/memories/house.md", "file_text": text}
    await engine.memory.notes.run("default", command, Origin("model"), scope=scope)


async def found(engine, text, **options):
    return [(hit.kind, hit.text) for hit in await engine.search("default", text, **options)]


async def test_they_are_found_by_word_at_once_and_by_meaning_once_embedded(open_engine):
    async with open_engine(ANNIE_EMBEDDING_MODEL=MODEL) as engine:
        await add(engine, "My physician is Dr Amani.")
        await note(engine, "The boiler was serviced in spring.")
        assert await found(engine, "physician") == [("memory", "My physician is Dr Amani.")]
        await engine.derive()
        for look in (engine.search, engine.recall):
            assert (await look("default", "Who is my doctor?"))[0].kind == "memory"
            assert (await look("default", "When was the furnace serviced?"))[0].kind == "note"
        assert await engine.search("stranger", "physician boiler") == []


async def test_only_what_holds_is_found_but_an_ended_memory_can_be_looked_for(engine):
    old = await add(engine, "My locker is 417.")
    assert await found(engine, "locker") == [("memory", "My locker is 417.")]
    new = (await engine.memory.edit("default", old, "My locker is 471.", CLI)).id
    assert await found(engine, "locker") == [("memory", "My locker is 471.")]
    asker = Asker("default", START.tzinfo)
    assert set(await engine.searcher.saved(asker, "locker")) == {old, new}
    await note(engine, "Gutters: cleared.")
    await note(engine, "Gutters: blocked.")
    assert await found(engine, "gutters") == [("note", "Gutters: blocked.")]


async def test_half_of_a_turns_words_recall_a_memory(engine):
    await add(engine, "Print with the hallway printer, never print upstairs.")
    await add(engine, "The print shop shuts at five.")
    assert len(await engine.recall("default", "Can you print the tickets?")) == 2
    assert await engine.recall("default", "Print tickets, maps and labels in Gothic.") == []


async def test_a_scope_keeps_its_own(engine):
    await add(engine, "The merger is called Falcon.", scope="work")
    await note(engine, "Falcon closes in May.", scope="work")
    assert await found(engine, "Falcon") == await found(engine, "Falcon", scope="club") == []
    assert len(await found(engine, "Falcon", scope="work")) == 2


async def test_a_message_is_not_repeated_by_its_memory_and_is_marked_once_that_ends(
    engine, journal
):
    journal("s", "I live in Ghent.")
    await engine.ingest()
    id = await add(engine, "I live in Ghent.", sources=[Address("s", "m1")])
    assert await found(engine, "Ghent") == [("message", "I live in Ghent.")]
    await engine.memory.edit("default", id, "I live in Lille.", CLI)
    (hit,) = await engine.recall("default", "Ghent")
    assert hit.remark.startswith("outdated since") and "Lille" in hit.line(START)


async def test_an_encrypted_note_is_found_and_leaves_no_word_in_the_index(open_engine):
    async with open_engine(ANNIE_MEMORY_KEY="correct horse battery staple") as engine:
        await note(engine, "The stopcock is behind the washer.")
        assert await found(engine, "stopcock") == [("note", "The stopcock is behind the washer.")]
        assert await query(engine, "SELECT terms FROM search_entries") == [("",)]


async def test_a_forgotten_memory_leaves_the_index(engine):
    await add(engine, "My nickname is Pickle.")
    assert await found(engine, "Pickle")
    await engine.forgetting.erase(await engine.forgetting.plan("default", matching="Pickle"))
    assert await found(engine, "Pickle nickname") == []
    assert await query(engine, "SELECT 1 FROM search_entries") == []


async def test_a_search_of_what_is_saved_embeds_it_and_gives_the_nearest(open_engine):
    async with open_engine(ANNIE_EMBEDDING_MODEL=MODEL) as engine:
        await note(engine, "The stopcock is behind the washing machine")
        for text in ("where is the water valve", "turn off water"):
            hits = await engine.searcher.nearest(Asker("default", START.tzinfo), text, limit=5)
            assert [hit.kind for hit in hits] == ["note"]


async def test_recall_prefers_statements_to_questions_and_recitals(open_engine, journal):
    told = "The mechanic charged 340 pounds for the clutch", "My daughter Anya is six."
    for n, text in enumerate([*told, "My son has a cold.", "Where can my kids swim?"]):
        journal(f"s{n}", text)
    recital = "Here's what I have. “The mechanic charged for the car repair.” “My kids swim.”"
    journal("r", "What do you know about me?", ("assistant", recital))
    journal("a", "What's on?", ("assistant", "Tomorrow at 9:30 AM: car repair."))
    async with open_engine(ANNIE_EMBEDDING_MODEL=MODEL) as engine:
        await engine.ingest()
        await engine.derive()
        car = [hit.text for hit in await engine.recall("default", "How much was the car repair?")]
        assert car[0] == told[0] and not any("car repair" in text for text in car)
        kids = await engine.recall("default", "How many kids do I have?")
        assert {hit.session for hit in kids[:2]} == {"s1", "s2"}
