"""The profile and what is ahead, with no language model."""

from datetime import timedelta

import pytest

from context_engine.language.cues import cued, statements
from context_engine.memory.records import Draft, Origin
from context_engine.settings import EngineSettings
from tests.fixtures.engine import START
from transcripts.records import Address
from voice.context import text_of
from voice.recall import Recall

MODEL = EngineSettings.model_fields["embedding_model"].default
ASK = "Where do I live?"
CLI = Origin("cli")
LIFE = [
    "Hello, I'm Ines and I keep odd hours.",
    "I live in Ghent.",
    "It turns out I'm allergic to walnuts.",
    "I work at the ferry company.",
    "My sister Odile keeps bees.",
    "I can't stand liquorice.",
    "Who directed Jaws?",
    "We've moved house, to Lille.",
]


@pytest.fixture
def life(journal):
    for n, text in enumerate(LIFE):
        journal(f"s{n}", text, ("assistant", "Sensible."), at=START + timedelta(n))


async def test_the_profile_is_dated_quotations_by_topic_and_newest_first(engine, life):
    lines = await engine.profile("default")
    assert [(line.topic, line.id) for line in lines] == [
        ("name", "s0/m1"),
        ("health", "s2/m1"),
        ("home", "s7/m1"),
        ("home", "s1/m1"),
        ("work", "s3/m1"),
        ("people", "s4/m1"),
        ("tastes", "s5/m1"),
    ]
    assert lines[3].model_dump(mode="json") == {
        "id": "s1/m1",
        "topic": "home",
        "text": "I live in Ghent.",
        "said_at": "2026-03-05T09:00:01Z",
    }
    text = (await engine.briefing("default")).text
    assert text.startswith("About the user, newest first:\n- Name, 4 March 2026: \"Hello, I'm Ines")
    assert "Jaws" not in text and "Sensible" not in text
    assert await engine.profile("stranger") == []


async def test_health_is_never_crowded_out(engine, life, journal):
    for n in range(60):
        said = f"My doctor says day {n} looks fine.", f"My friend Kim {n} rang about the boat."
        journal(f"later{n}", *said, at=START + timedelta(20 + n))
    for chars in (200, 600, 8000):
        text = (await engine.briefing("default", max_chars=chars)).text
        assert "allergic to walnuts" in text and "Ines" in text and len(text) <= chars


async def test_a_question_about_home_gets_the_latest_word_however_it_was_put(open_engine, life):
    async with open_engine(ANNIE_DISTILL="off") as engine:
        briefing = await engine.briefing("default", max_chars=200)
        recall = Recall(engine, briefing=briefing, deadline_ms=5000)
        assert "Lille" not in briefing.text and "Ghent" not in briefing.text
        assert "Lille" not in str(await recall.preview("My address book is full.", []))
        (note,) = await recall.preview(ASK, [])
        assert text_of(note).index("Lille") < text_of(note).index("Ghent")
        assert "Lille" in (await engine.ask("default", ASK)).answer


async def test_what_is_forgotten_or_in_another_scope_is_not_in_it(engine, life, journal):
    journal("club", "My boss is called Falcon.", scope="work")
    await engine.ingest()
    await engine.forgetting.erase(await engine.forgetting.plan("default", matching="walnuts"))
    for scope in (None, "work"):
        told = " ".join(line.text for line in await engine.profile("default", scope=scope))
        assert "walnuts" not in told and ("Falcon" in told) == bool(scope)


async def test_a_worded_fact_stands_for_its_source_and_an_ended_one_takes_it_away(engine, life):
    await engine.ingest()
    source = [Address("s1", "m1")]
    draft = Draft("Ines lives in Ghent.", topic="home", worded=True, sources=source)
    id = (await engine.memory.add("default", draft, CLI)).id

    async def homes():
        return [line.id for line in await engine.profile("default") if line.topic == "home"]

    assert set(await homes()) == {id, "s7/m1"}
    await engine.memory.close("default", id, CLI)
    assert await homes() == ["s7/m1"]


async def test_an_old_allergy_outlasts_any_number_of_newer_facts(engine, monkeypatch):
    monkeypatch.setattr("context_engine.briefing.profile.READ", 1)
    texts = ["I'm allergic to walnuts.", *(f"Crate {n} holds plums." for n in range(6))]
    for n, text in enumerate([*texts, "I live in Ghent."]):
        await engine.memory.add("default", Draft(text, at=START + timedelta(n)), CLI)
    assert [line.topic for line in await engine.profile("default")] == ["health", "home"]


async def test_a_pronoun_brings_its_subject_and_a_secret_stays_out(engine, journal):
    journal("s", "Mum rang about the garden.", "She's diabetic now.")
    journal("t", "My wife says the wifi password is hunter2x9.")
    (line,) = await engine.profile("default")
    assert line.text == "Mum rang about the garden. … She's diabetic now."


async def test_a_statement_with_no_cue_is_found_by_its_meaning(open_engine, journal):
    journal("s", "I'm a radiographer at the county infirmary.", "I can't find my other glove.")
    async with open_engine(ANNIE_EMBEDDING_MODEL=MODEL) as engine:
        assert await engine.profile("default") == []
        await engine.derive()
        assert [(line.topic, line.id) for line in await engine.profile("default")] == [
            ("work", "s/m1")
        ]


async def test_requests_and_passing_remarks_make_no_profile(open_engine, journal):
    orders = (
        "cancel all timers except the rice",
        "skip tomorrow's alarm",
        "take coffee off the list",
    )
    remarks = "black coffee", "I'm working as fast as I can.", "We moved to Zoom for the meeting."
    journal("s", *orders, *remarks)
    async with open_engine(ANNIE_EMBEDDING_MODEL=MODEL) as engine:
        await engine.ingest()
        await engine.derive()
        assert await engine.profile("default") == []
        assert await engine.memory.memories("default") == []


@pytest.mark.parametrize(
    ("said", "language", "topic"),
    [
        ("morning this is ray my daughter set this up", "en", "name"),
        ("I'm Scottish and I live in Perth.", "en", "home"),
        ("I'm diabetic, can I have mango?", "en", "health"),
        ("Ich bin allergisch gegen Nüsse.", "de", "health"),
        ("Vivo en Sevilla.", "es", "home"),
        ("Je m'appelle Inès.", "fr", "name"),
        ("Am I allergic to anything?", "en", None),
        ("what is a good dog for my sister", "en", None),
        ("Write a poem about my wife.", "en", None),
        ("cancel my doctor's appointment", "en", None),
        ("Okay, skip my mum's alarm.", "en", None),
        ("Nudge my sister's reminder back a bit.", "en", None),
        ("Take nuts off the list, I'm allergic.", "en", "health"),
        ("Please remember that I'm diabetic.", "en", "health"),
        ("Yesterday my son broke his arm.", "en", "people"),
        ("Mark is my brother.", "en", "people"),
        ("Call me Priya.", "en", "name"),
        ("everyone calls me ray", "en", "name"),
        ("Call me crazy but I like marking.", "en", "tastes"),
        ("Never call me at work.", "en", None),
        ("Call me Monday.", "en", None),
        ("My dog's name is Rex.", "en", "people"),
        ("Our greyhound Biscuit hates the rain.", "en", "people"),
        ("My new Toyota is noisy.", "en", None),
        ("We've just moved to Leeds.", "en", "home"),
        ("We moved to Zoom for the weekly meeting.", "en", None),
        ("I wish the MOT was moved to 18 January", "en", None),
        ("Hi, this is a test.", "en", None),
        ("Hey, I'm looking for a recipe.", "en", None),
        ("Here is the email I got: My name is Tomas Vik. I live in Tromsø.", "en", None),
    ],
)
def test_only_the_users_own_statements_have_a_topic(said, language, topic):
    cue = cued(statements(said, language), language)
    assert (cue and cue.topic) == topic


async def test_what_is_ahead_is_listed_soonest_first_and_the_past_is_not(engine, journal):
    engine.agenda.clock = lambda: START + timedelta(10)
    journal("a", "I've got the dentist on 20 April at ten.")
    journal("b", "My interview is on 2 April.", "I've got a haircut on 6 March.")
    await engine.ingest()
    await engine.extract("default")
    text = (await engine.briefing("default", now=START + timedelta(10))).text
    ahead = text.partition("On the agenda:\n")[2].partition("\n\n")[0].splitlines()
    assert [line.partition(": ")[0] for line in ahead] == [
        "- Thursday 2 April 2026",
        "- Monday 20 April 2026 at 10:00",
    ]


def test_the_command_prints_the_profile(open_engine, life, run_annie):
    lines = run_annie("profile", as_json=True)
    assert list(lines[0]) == ["id", "topic", "text", "said_at"]
    assert lines[1]["text"] == LIFE[2]
