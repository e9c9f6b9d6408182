"""What search and per-turn recall find, by keyword alone and with the real embedding model."""

import asyncio
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from context_engine.errors import MemoryUnavailableError, SettingError
from context_engine.settings import EngineSettings
from tests.fixtures.engine import START, append, header, message

MODEL = EngineSettings.model_fields["embedding_model"].default
TALKS = {
    "friend": ["My friend Zoë Kowalczyk is coming to stay.", ("assistant", "How lovely!")],
    "desk": ["I'm still waiting for order QX-2291.", "The other one was QX-7730."],
    "cat": ["那只猫叫团子", "แมวของฉันชอบกินปลา"],
    "van": ["Will is driving the van.", "I will pack the boxes."],
    "dog": [("assistant", "What is your dog called?"), "Biscuit. He is a beagle."],
    "pills": ["The doctor put me on naproxen, twice a day."],
    "chat": ["Hello, how are you today?", "Thanks, that sounds great.", "Okay, good night."],
}


def addresses(hits):
    return [f"{hit.session}/{hit.id}" for hit in hits]


@pytest.fixture(params=["off", MODEL], ids=["keywords", "model"])
async def remembering(request, open_engine, journal):
    for number, (session, texts) in enumerate(TALKS.items()):
        journal(session, *texts, at=START + timedelta(days=number))
    async with open_engine(ANNIE_EMBEDDING_MODEL=request.param) as engine:
        await engine.ingest()
        await engine.derive()
        assert engine.searcher.problem is None
        yield engine


async def test_things_are_found_as_they_are_spoken(remembering):
    expected = {
        "zoe": ("friend/m1", ["Zoë"]),
        "Kowalchik": ("friend/m1", ["Kowalczyk"]),
        "naproxin": ("pills/m1", ["naproxen"]),
        "QX-2291": ("desk/m1", ["QX", "2291"]),
        "qx7730": ("desk/m2", ["QX", "7730"]),
        "团子": ("cat/m1", ["团子"]),
        "猫": ("cat/m1", ["猫"]),
        "ปลา": ("cat/m2", ["ปลา"]),
        "Will": ("van/m1", ["Will"]),
        "What did I say about Will?": ("van/m1", ["Will"]),
        "What's my dog called?": ("dog/m2", []),
    }
    found = {}
    for question in expected:
        best = (await remembering.search("default", question))[0]
        found[question] = addresses([best])[0], [best.text[a:b] for a, b in best.spans]
    assert found == expected


async def test_what_never_came_up_finds_nothing_and_small_talk_recalls_nothing(remembering):
    odd = ["", "?!", "'; DROP TABLE messages; --", "\x00", "\ud800", "a:* & (b"]
    for text in ["Submarine", "What did I say about the submarine?", "QZ-9918", "潜水艇", *odd]:
        assert await remembering.search("default", text) == [], text
        assert await remembering.recall("default", text) == [], text
    for text in [*TALKS["chat"], "Hi Annie!", "Can you hear me?", "what's my", "um so I"]:
        assert await remembering.recall("default", text) == [], text
    assert await remembering.search("stranger", "zoe") == []


async def test_the_model_knows_small_talk_that_no_list_holds(open_engine, journal):
    journal("s", "That's outrageous!", "How splendid.", "The boiler is outrageous.")
    async with open_engine(ANNIE_EMBEDDING_MODEL=MODEL) as engine:
        await engine.ingest()
        await engine.derive()
        for text in ("That's outrageous!", "Oh, splendid."):
            assert await engine.recall("default", text) == []
            assert await engine.search("default", text) != []
        assert addresses(await engine.recall("default", "Ugh, the boiler again"))[0] == "s/m3"


async def test_a_question_with_no_first_person_recalls_too(open_engine, journal):
    journal("s", "the combination on the shed padlock is 3826", "denise is a nurse at mayo")
    async with open_engine(ANNIE_EMBEDDING_MODEL=MODEL) as engine:
        await engine.ingest()
        await engine.derive()
        for text, id in (("what's the number for the shed", "m1"), ("what does denise do", "m2")):
            assert (await engine.recall("default", text))[0].id == id
        for text in ("What's up?", "What do you reckon?", "What's the capital of Peru?"):
            assert await engine.recall("default", text) == []


async def test_small_talk_does_not_hide_an_outage(engine, outage):
    async with outage():
        with pytest.raises(MemoryUnavailableError):
            await engine.recall("default", "Hello!")


async def test_meaning_is_searched_once_a_message_is_embedded(open_engine, journal):
    for session, texts in TALKS.items():
        journal(session, *texts)
    journal("car", "My car broke down on the motorway.")
    async with open_engine(ANNIE_EMBEDDING_MODEL=MODEL) as engine:
        assert addresses(await engine.search("default", "motorway")) == ["car/m1"]
        assert await engine.search("default", "highway vehicle") == []
        await engine.derive()
        assert addresses(await engine.search("default", "highway vehicle"))[0] == "car/m1"


async def test_days_are_those_of_the_speakers_calendar(engine, journal):
    chicago, spoken = ZoneInfo("America/Chicago"), datetime(2025, 3, 5, 3, 30, tzinfo=UTC)
    journal("eve", "The dentist is tomorrow", at=spoken, timezone=chicago.key)
    journal("old", "The gutter is leaking", at=spoken - timedelta(days=1), timezone=chicago.key)
    await engine.ingest()

    async def search(text, now=datetime(2025, 3, 5, 9, tzinfo=chicago), zone=chicago):
        return await engine.searcher.search("default", text, now=now, zone=zone)

    (hit,) = await search("What did I say yesterday?")
    assert (hit.session, hit.at.isoformat()) == ("eve", "2025-03-04T21:30:01-06:00")
    assert addresses(await search("What did I say yesterday?", zone=UTC)) == ["old/m1"]
    april = datetime(2025, 4, 5, tzinfo=chicago)
    assert addresses(await search("What was on 5 March?", april)) == ["eve/m1"]
    assert await search("What was on 6 March?", april) == []


async def test_a_date_ranks_and_a_filter_excludes(engine, journal):
    starts = {name: datetime(2025, n, 3, tzinfo=UTC) for n, name in ((3, "mar"), (5, "may"))}
    for name, at in starts.items():
        journal(name, "I cooked a risotto.", at=at)
    await engine.ingest()

    async def sessions(text, **options):
        hits = await engine.searcher.search("default", text, now=START, **options)
        return [hit.session for hit in hits]

    assert await sessions("What did I cook last March?") == ["mar", "may"]
    assert await sessions("What did I cook on 3 May?") == ["may", "mar"]
    edge = starts["may"] + timedelta(seconds=1)
    assert await sessions("risotto", since=edge) == ["may"]
    assert await sessions("risotto", until=edge) == ["mar"]


async def test_a_title_and_a_speaker_lead_to_their_messages(engine, journal, home):
    journal("kitchen", "We chose the green tiles.", title="Renovation")
    said = [message(name, "I prefer oak.", speaker=name) for name in ("Priya", "Tomas")]
    (home / "transcripts/default/meeting.jsonl").write_bytes(b"".join([header("meeting"), *said]))
    assert addresses(await engine.search("default", "renovation")) == ["kitchen/m1"]
    for name in ("Priya", "Tomas"):
        assert (await engine.search("default", f"What does {name} prefer?"))[0].speaker == name


async def test_a_scope_sees_its_own_and_the_unscoped_and_a_user_only_their_own(engine, journal):
    journal("plain", "The budget is small.")
    journal("work", "The budget for Falcon is large.", scope="work")
    journal("club", "The budget is spent.", scope="club")
    journal("other", "The budget is a secret.", user="default2")
    await engine.ingest()
    for scope, visible in ((None, {"plain"}), ("work", {"plain", "work"}), ("new", {"plain"})):
        for look in (engine.search, engine.recall):
            assert {hit.session for hit in await look("default", "budget", scope=scope)} == visible
    for text in ("Falcon", "Falkon", "secret"):
        assert await engine.search("default", text, scope="club") == []


async def test_asking_again_and_again_does_not_bury_the_answer(engine, journal):
    journal("told", "My dog is called Biscuit.")
    for n in range(60):
        asking = "What's my dog called?", ("assistant", "I think your dog is called Max.")
        journal(f"asked{n}", *asking, at=START + timedelta(hours=n + 1))
    assert addresses(await engine.search("default", "What's my dog called?"))[0] == "told/m1"
    assert addresses(await engine.recall("default", "What's my dog called?")) == ["told/m1"]


async def test_annies_words_come_first_only_when_they_are_asked_for(engine, journal):
    journal("knee", "My knee aches.", ("assistant", "Put ice on the knee for ten minutes."))
    await engine.ingest()
    assert (await engine.recall("default", "What was wrong with my knee?"))[0].role == "user"
    assert (await engine.recall("default", "What did you say about my knee?"))[0].id == "m2"


async def test_recall_spends_a_small_budget_on_the_best_line(engine, journal):
    filler = "We went round in circles about the curtains. " * 20
    journal("long", f"{filler}The spare key is under the blue flowerpot. {filler}")
    journal("short", "I cut a key.", "I cut a key.")
    await engine.ingest()
    for room in (100, 200, 400, 2000):
        hits = await engine.recall("default", "Where is my spare key?", max_chars=room)
        assert "blue flowerpot" in hits[0].text
        assert sum(len(hit.text) for hit in hits) <= room
        assert len({hit.text for hit in hits}) == len(hits)
    assert await engine.recall("default", "spare key", max_chars=0) == []
    assert await engine.recall("default", "flowerpot", exclude={("long", "m1")}) == []


async def test_of_two_like_statements_the_later_comes_first(engine, journal):
    # Written out of order, as an import would be.
    journal("new", "My locker is 233.", at=START)
    await engine.ingest()
    journal("old", "My locker is 417.", at=START - timedelta(days=90))
    await engine.ingest()
    assert addresses(await engine.recall("default", "What's my locker?")) == ["new/m1", "old/m1"]


async def test_searches_run_while_messages_arrive(engine, journal):
    path = journal("live", "Walnut number 0.", end=False)

    async def add(n):
        append(path, message(f"n{n}", f"Walnut number {n}."))
        assert f"live/n{n}" in addresses(await engine.search("default", f"walnut {n}"))

    await asyncio.gather(*map(add, range(1, 13)))
    found = addresses(await engine.search("default", "walnut", limit=100))
    assert len(found) == len(set(found)) == 13


async def test_an_overlong_search_is_refused_and_an_overlong_turn_is_read_from_its_end(
    engine, journal
):
    journal("dog", "Biscuit is a beagle.")
    await engine.ingest()
    with pytest.raises(SettingError, match="2,000 characters"):
        await engine.search("default", "beagle " * 300)
    assert addresses(await engine.recall("default", "um " * 9000 + "beagle")) == ["dog/m1"]


async def test_a_follow_up_uses_the_turn_before_it(engine, journal):
    journal("vet", "Ruth is a vet.", "Her husband Femi teaches chemistry.")
    journal("pilot", "Astrid is an actuary.", "Her husband Anders flies planes.")
    journal("dog", "My dog is called Biscuit.")
    await engine.ingest()

    async def best(text, before):
        return addresses(await engine.recall("default", text, before=before))[:1]

    for name, session in (("Ruth", "vet"), ("Astrid", "pilot")):
        before = f"What does {name} do?"
        assert (await best("And what about her husband?", before))[0].startswith(session)
        assert await best("What's my dog called?", before) == ["dog/m1"]
        assert await best("Thanks, that's it.", before) == []


async def test_a_list_draws_on_several_talks(engine, journal):
    journal("many", *(f"I read chapter {n} of the book Emma." for n in range(14)))
    for n, title in enumerate(["Orbital", "Piranesi", "Beloved"]):
        journal(title, f"I read the book {title} in a week.", at=START - timedelta(n + 1))
    hits = await engine.search("default", "Which books have I read?")
    assert {hit.session for hit in hits} == {"many", "Orbital", "Piranesi", "Beloved"}


async def test_empty_replies_and_trivia_take_no_room(engine, journal):
    said = "I sold the kayak.", ("assistant", "Sensible."), "Who directed Jaws?"
    journal("s", *said, ("assistant", "Steven Spielberg directed that film."))
    await engine.ingest()
    assert addresses(await engine.recall("default", "What did I do with my kayak?")) == ["s/m1"]


async def test_the_day_that_is_named_ranks_above_the_next(engine, journal):
    journal("named", "I cooked a risotto.", at=datetime(2026, 2, 3, 20, tzinfo=UTC))
    journal("next", "I cooked a curry.", at=datetime(2026, 2, 4, 0, 10, tzinfo=UTC))
    await engine.ingest()
    hits = await engine.searcher.search("default", "What did I cook on 3 February?", now=START)
    assert [hit.session for hit in hits] == ["named", "next"]


@pytest.mark.parametrize(
    ("said", "asked"),
    [
        ("Order five five one eight turned up dented.", "5518"),
        ("Order 5518 turned up dented.", "five five one eight"),
        ("The rent is fourteen hundred.", "1400"),
        ("It cost two thousand and forty.", "2,040"),
        ("Room four oh two.", "402"),
    ],
)
async def test_a_number_is_found_in_words_and_in_digits(engine, journal, said, asked):
    journal("s", said, "Order 7730 was the one I wanted.")
    assert addresses(await engine.search("default", asked))[0] == "s/m1"


async def test_each_talk_is_read_by_the_rules_of_its_own_language(open_engine, journal):
    journal("fr", "Les ours mangeaient des baies.", "Quelles belles fleurs !")
    journal("de", "Die Häuser sind alt.", language="de")
    journal("en", "That boat is ours.", "The bell rang.", language="en")
    async with open_engine(ANNIE_LANGUAGE="fr") as engine:
        assert addresses(await engine.search("default", "ours")) == ["fr/m1"]
        assert addresses(await engine.search("default", "manger")) == ["fr/m1"]
        assert addresses(await engine.search("default", "Haus")) == ["de/m1"]
        assert await engine.recall("default", "Merci beaucoup !") == []


async def test_a_change_of_language_has_the_talks_read_again(open_engine, journal):
    journal("s", "Les ours mangeaient des baies.")
    async with open_engine() as engine:
        assert await engine.search("default", "baies") != []
    journal("t", "Bonjour.")
    async with open_engine(ANNIE_LANGUAGE="fr") as engine:
        await engine.ingest()
        await engine.derive()
        assert addresses(await engine.search("default", "manger")) == ["s/m1"]
