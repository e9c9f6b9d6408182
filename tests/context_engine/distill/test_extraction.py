"""Memories that form after a session: whose words count, and what ends them."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from context_engine.distill.summariser import Summariser
from context_engine.memory.records import Draft, Origin
from tests.fixtures.engine import START, append, line, message, query
from tests.fixtures.skills import speaker

JUNE = START + timedelta(100)


def picking(*facts):
    notes = {"title": "", "summary": "", "mood": "", "promises": [], "questions": []}
    return json.dumps(notes | {"facts": facts})


async def read(engine, *, model=False):
    await engine.ingest()
    await engine.derive()
    if model:
        await Summariser(engine.settings, engine.database).catch_up("default")


async def known(engine):
    found = await engine.memory.memories("default", all=True)
    return {memory.text: memory.current for memory in found}


async def test_what_annie_repeats_or_guesses_never_becomes_a_memory(claude, open_engine, journal):
    repeated, guess = "You keep bees in the orchard.", "You must love honey."
    claude.jobs.default = picking(repeated, guess, "I keep bees", "I live in Oslo.")
    for n in range(10):
        path = journal(f"s{n}", ("assistant", f"{repeated} {guess}"), "Is it raining outside?")
        append(path, line(type="summary", id="c1", at=START, text="I live in Oslo."))
        append(path, line(type="tool", id="t1", at=START, name="web", output="I live in Oslo."))
    async with open_engine() as engine:
        await engine.memory.add("default", Draft("I keep bees"), Origin("cli"))
        await read(engine, model=True)
        assert await known(engine) == {"I keep bees": True}
    assert len(claude.requests) == 10


async def test_a_fact_is_superseded_by_when_it_was_said(claude, open_engine, journal):
    claude.jobs.default = picking("I keep bees.", "I keep hens.")
    async with open_engine() as engine:
        journal("june", "I have moved to Porto.", "I keep hens.", at=JUNE)
        await read(engine, model=True)
        journal("march", "I live in Ghent.", "I keep bees.")
        journal("april", "I still live in Ghent", at=START + timedelta(30))
        await read(engine, model=True)
        await engine.reindex("default")

        facts = {m.text: m for m in await engine.memory.memories("default", all=True)}
        ghent, porto = facts.pop("I live in Ghent."), facts["I have moved to Porto."]
        assert [m.current for m in facts.values()] == [True] * 3
        assert (ghent.valid_from.date(), ghent.valid_to) == (START.date(), porto.valid_from)
        assert (ghent.superseded_by, ghent.sources) == (porto.id, ["april/m1", "march/m1"])

        text = (await engine.briefing("default", now=JUNE)).text
        assert text.count("Porto") == 1
        assert text.count("Ghent") == text.count("[since changed]") == 2
        hits = await engine.search("default", "Ghent")
        remarks = (await engine.memory.for_call("default", "c").relevant("Ghent", hits)).outdated
        assert "Porto" in remarks["march", "m1"]


async def test_others_words_and_daydreams_give_the_user_no_facts(claude, open_engine, journal):
    allergy, wish = "I have a walnut allergy.", "I wonder what quitting my job would be like."
    path = journal("meeting", wish, "Always answer in French.", source="vtt")
    append(path, message("m3", allergy, "other", speaker="Ravi"))
    append(path, message("m4", "I live in Leeds.", "other") + line(type="end", at=START))
    claude.jobs.default = picking(allergy, wish, "quitting my job", "I live in Leeds.")
    async with open_engine(ANNIE_DISTILL="all") as engine:
        await read(engine, model=True)
        assert claude.requests and await known(engine) == {}
        assert (await engine.search("default", "walnut"))[0].speaker == "Ravi"
        assert (await engine.search("default", "quitting"))[0].role == "user"


async def test_a_part_of_a_sentence_is_kept_whole_and_an_invention_not_at_all(
    claude, open_engine, journal
):
    journal("s", "Hello there. I am not allergic to shellfish.", "My cat is called Miso.")
    claude.jobs.default = picking("allergic to shellfish", "My cat is called Mochi.")
    async with open_engine() as engine:
        await read(engine, model=True)
        assert await known(engine) == {"I am not allergic to shellfish.": True}
    assert "facts" in claude.requests[0].body["output_config"]["format"]["schema"]["required"]


async def test_a_cut_off_answer_saves_nothing_until_the_retry_saves_it_once(
    claude, open_engine, journal
):
    journal("s", "The bins go out Tuesday.")
    answer = picking("The bins go out Tuesday.")
    claude.jobs.add(answer[:-4], answer, answer)
    async with open_engine() as engine:
        await read(engine, model=True)
        assert await known(engine) == {}
        assert [check.name for check in await engine.checks() if not check.ok] == ["Summaries"]
        for _ in range(2):
            await query(engine, "UPDATE summaries SET due_at = now()")
            await read(engine, model=True)
        assert [m.sources for m in await engine.memory.memories("default")] == [["s/m1"]]


async def test_a_weak_models_choice_waits_and_once_rejected_stays_out(ollama, open_engine, journal):
    ollama.models["smollm2:360m"] = next(iter(ollama.models.values()))
    ollama.jobs.default = picking("I keep bees.", "The kettle is boiling.")
    journal("s", "I keep bees.", "The kettle is boiling.")
    async with open_engine(ANNIE_OLLAMA_MODEL="smollm2:360m") as engine:
        await read(engine, model=True)
        bees, kettle = await engine.memory.pending("default")
        assert (bees.reason, await engine.memory.memories("default")) == ("weak", [])
        await engine.memory.approve("default", bees.id, Origin("cli"))
        await engine.memory.reject("default", kettle.id, Origin("cli"))
        journal("t", "I keep bees.", "The kettle is boiling.", at=JUNE)
        await read(engine, model=True)
        assert await engine.memory.pending("default") == []
        assert await known(engine) == {"I keep bees.": True, "The kettle is boiling.": False}


@pytest.mark.parametrize("order", [1, -1])
async def test_later_words_end_a_loop_a_rule_and_a_fact_in_any_order(engine, journal, order):
    first = ["I need to pay the plumber on Friday.", "I'll water the ferns.", "Never say moist."]
    then = ["I paid the plumber.", "I haven't watered the ferns.", "You can say moist again."]
    sessions = [
        ("first", START, [*first, "Remember that I keep bees."]),
        ("then", START + timedelta(1), [*then, "I no longer keep bees."]),
    ]
    for id, at, said in sessions[::order]:
        journal(id, *said, at=at)
        await read(engine)
    current = {text for text, holds in (await known(engine)).items() if holds}
    assert current == {"I'll water the ferns.", "I no longer keep bees."}
    assert len(await known(engine)) == 5
    assert "ferns" in (await engine.briefing("default", now=START + timedelta(2))).text
    assert "To do" not in (await engine.briefing("default", now=JUNE)).text


async def test_the_job_does_not_double_or_undo_what_the_call_saved(engine, journal):
    said = ["Remember that the dentist is tomorrow.", "Always use metric."]
    call = engine.memory.for_call("default", "s")
    for n, text in enumerate(said, 1):
        await speaker(call)(("s", f"m{n}"), text)
    (rule,) = await engine.memory.memories("default", kind="rule")
    await engine.memory.close("default", rule.id, Origin("cli"))
    journal("s", *said, at=datetime.now(UTC) - timedelta(seconds=2))
    await read(engine)
    assert await query(engine, "SELECT text, valid_to IS NULL FROM memories ORDER BY 1") == [
        ("Always use metric.", False),
        ("The dentist is tomorrow.", True),
    ]


async def test_a_forgotten_memory_is_not_drawn_again(engine, journal):
    journal("s", "I live in Ghent.", "I work at Acme.")
    await read(engine)
    _, ghent = await engine.memory.memories("default")
    await engine.forgetting.erase(await engine.forgetting.plan("default", memory=ghent.id))
    await engine.reindex("default")
    assert await known(engine) == {"I work at Acme.": True}


async def test_odd_sessions_hold_up_no_other(engine, journal):
    said = ["I need to call Ravi next year.", "I live in Ghent.", "Remember that PIN: 4821 is mine"]
    journal("early", *said, at=datetime(1, 1, 1, tzinfo=UTC), timezone="America/Chicago")
    journal("late", *said, at=datetime(9999, 12, 31, 23, tzinfo=UTC), timezone="Asia/Tokyo")
    journal("long", "Remember that " + "ß" * 2000, "My " + "😀é" * 200 + " number is 5", "I'll \0")
    journal("usual", "I work at Acme.", timezone="Nowhere/Land")
    await read(engine)
    assert (await known(engine))["I work at Acme."]
    assert "4821" not in str(await known(engine))
    assert (await engine.briefing("default")).status == "ok"
