"""Memories that form after a session: whose words count, and what ends them."""

import json
from datetime import UTC, datetime, timedelta

from context_engine.distill.summariser import Summariser
from context_engine.memory.records import Draft, Origin
from tests.fixtures.engine import START, append, line, message, query
from tests.fixtures.remembering import speaker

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


async def test_ordinary_talk_adds_quotations_and_ends_nothing(engine, journal):
    first = ["I live in Ghent.", "I work as a nurse.", "My email is ilse@example.org."]
    first += ["Remember that I'm allergic to penicillin.", "Remind me to call Odile."]
    journal("march", *first)
    journal(
        "june",
        "My son is no longer allergic to penicillin.",
        "My email is down again. I'm working as fast as I can.",
        "I called Odile's office but nobody picked up.",
        "Here's the message I got from the new tenant. My name is Tomas Vik. I live in Tromsø.",
        "I'm going to paste an email.",
        "I work at Nordlys.",
        "I have moved to Porto.",
        at=JUNE,
    )
    await read(engine)
    kept = [*first[:3], "I'm allergic to penicillin.", "Call Odile", "I have moved to Porto."]
    assert await known(engine) == dict.fromkeys(kept, True)


async def test_dates_said_in_passing_reach_the_agenda_and_a_move_replaces_one(engine, journal):
    journal("a", "I've got the dentist on the twelfth of March at ten.", "I'll water the ferns.")
    journal("b", "My sister's birthday is the ninth of May.", at=START + timedelta(1))
    journal("c", "The dentist has moved to 20 March at 11am.", at=START + timedelta(2))
    engine.agenda.clock = lambda: START + timedelta(3)
    for _ in range(2):
        await read(engine)
        items = await engine.agenda.items("default")
        assert [(i.kind, i.due_at and f"{i.due_at:%d %b %H}") for i in items] == [
            ("event", "20 Mar 11"),
            ("event", "09 May 00"),
            ("loop", None),
        ]
        await query(engine, "UPDATE sessions SET revision = revision + 1")
    assert await query(engine, "SELECT DISTINCT loops FROM summaries") == [([],)]


async def test_english_patterns_are_off_in_another_language(open_engine, journal):
    journal("s", "I live in Ghent.", "I'll water the ferns.", "Recuerda que tengo dos gatos.")
    async with open_engine(ANNIE_LANGUAGE="es") as engine:
        await read(engine)
        assert await known(engine) == {"Tengo dos gatos.": True}


async def test_others_words_and_daydreams_give_the_user_no_facts(claude, open_engine, journal):
    allergy, wish = "I have a walnut allergy.", "I wonder what quitting my job would be like."
    path = journal("meeting", wish, "Always answer in French.", source="vtt")
    append(path, message("m3", allergy, "other", speaker="Ravi"))
    append(path, message("m4", "I live in Leeds.", "other") + line(type="end", at=START))
    claude.jobs.default = picking(allergy, wish, "quitting my job", "I live in Leeds.")
    async with open_engine(ANNIE_DISTILL="all") as engine:
        await read(engine, model=True)
        assert claude.requests and await known(engine) == {wish: False}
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
    claude.jobs.add(answer[:-4], answer, answer, answer)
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


async def test_an_order_in_a_journal_is_carried_out_as_a_call_would_have(engine, journal):
    journal("first", "Never say moist.", "Remember that Ines lives in Austin.", "No, Boston.")
    journal("then", "You can say moist again.", at=START + timedelta(1))
    await read(engine)
    assert await known(engine) == {"Never say moist.": False, "Ines lives in Boston.": True}


async def test_the_job_does_not_double_or_undo_what_the_call_saved(engine, journal):
    said = ["Remember that the dentist is tomorrow.", "Always use metric."]
    call = engine.memory.for_call("default", "s")
    for n, text in enumerate(said, 1):
        await speaker(engine, call)(f"m{n}", text)
    (rule,) = await engine.memory.memories("default", kind="rule")
    await engine.memory.close("default", rule.id, Origin("cli"))
    journal("s", *said, at=datetime.now(UTC) - timedelta(seconds=2))
    await read(engine)
    assert await query(
        engine, "SELECT text, valid_to IS NULL FROM memories WHERE agenda IS NULL ORDER BY 1"
    ) == [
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
