"""A trusted model's proposals: what takes effect, what waits, and who is trusted."""

import json
import re
from datetime import timedelta

import pytest

from context_engine.agenda.records import Plan
from context_engine.agenda.reopening import reopen
from context_engine.distill import trust
from context_engine.distill.proposals import Proposals
from context_engine.distill.summariser import Summariser
from context_engine.language.when import When
from context_engine.memory.records import Draft, Origin
from context_engine.models.asking import language_model
from context_engine.recall.saved import overtaken
from scripts.replayed import Replay, key_of
from tests.fixtures.engine import START, query

CLI = Origin("cli")
BEFORE = START - timedelta(9)
SUMMARY = json.dumps({"title": "", "summary": "", "mood": "", "promises": [], "questions": []})


class Proposing(Replay):
    """Proposes these changes, in which `old` is some words of a line that it was shown."""

    def __init__(self, *changes):
        self._answers, self.missing, self._changes = {}, [], changes

    async def fill(self, user, purpose, instructions, text, shape):
        if purpose != "changes":
            return await super().fill(user, purpose, instructions, text, shape)
        self.missing.append(text)
        return Proposals(changes=[labelled(one, text) for one in self._changes])


def labelled(change, request):
    found = re.search(rf"\[(\w{{5}})\] [^\n]*{change.get('old', '@')}", request)
    return change | {"old": found[1] if found else "zzzzz"}


@pytest.fixture
async def engine(open_engine):
    async with open_engine(ANNIE_TRUST_MODEL="on") as engine:
        engine.agenda.clock = lambda: START
        texts = ["Nora lives in Leeds.", "Nora goes to a gym in Leeds.", "Nora keeps bees."]
        await engine.memory.add_all("default", [Draft(text, at=BEFORE) for text in texts], CLI)
        plans = [
            Plan("Dentist", "event", When(START + timedelta(8)), at=BEFORE),
            Plan("Send the meter readings", at=BEFORE),
        ]
        await engine.agenda.add_all("default", plans, CLI)
        yield engine


async def review(engine, model):
    await engine.ingest()
    await engine.extract()
    await Summariser(engine.settings, engine.database, model.open).catch_up("default")
    assert await query(engine, "SELECT error FROM summaries WHERE error IS NOT NULL") == []


async def current(engine):
    return {memory.text: memory for memory in await engine.memory.memories("default")}


async def test_checked_proposals_take_effect_in_place_of_codes_quotations(engine, journal):
    journal(
        "s",
        "We live in Bristol now, forty two Albert Road.",
        "They've made it the twentieth, at half two. Oh and I did the readings.",
        "Mum's train is on 9 March at 2pm.",
    )
    home = {"quote": "We live in Bristol now", "do": "end", "topic": "home"}
    home["text"] = "Nora lives at 42 Albert Road, Bristol."
    await review(
        engine,
        Proposing(
            home | {"old": "lives in Leeds"},
            home | {"old": "gym"},
            {"quote": "made it the twentieth", "do": "move", "old": "Dentist"}
            | {"text": "Nora's dentist", "when": "2026-03-20T14:30"},
            {"quote": "I did the readings", "do": "done", "old": "meter", "text": ""},
            {"quote": "Mum's train is on 9 March", "do": "event", "when": "2026-03-09T14:00"}
            | {"text": "Train of Nora's mum arrives"},
        ),
    )
    found = await current(engine)
    assert found.keys() == {
        home["text"],
        "Nora keeps bees.",
        "Nora's dentist",
        "Train of Nora's mum arrives",
    }
    fact = found[home["text"]]
    assert (fact.topic, fact.worded, fact.sources) == ("home", True, ["s/m1"])
    items = await engine.agenda.items("default", all=True)
    assert [(item.due_at and item.due_at.day, item.state) for item in items] == [
        (9, "open"),
        (12, "cancelled"),
        (20, "open"),
        (None, "done"),
    ]

    # What is reopened stays so, even if the talk is read again.
    everything = await engine.memory.memories("default", all=True)
    asker = await engine.asker("default")
    engine.agenda.clock = lambda: START + timedelta(1)
    for old in (m for m in everything if "gym" in m.text or "meter" in m.text):
        await reopen(engine.memory, engine.agenda, asker, old.id, CLI)
    await query(engine, "UPDATE summaries SET model = NULL, due_at = now()")
    await review(engine, Proposing(home | {"old": "gym"}))
    assert len(await current(engine)) == len(found) + 2


async def test_a_doubtful_proposal_waits_with_its_reason_and_ends_nothing(engine, journal):
    journal(
        "s",
        "Here's the note from the new tenant. I gave up my bees.",
        ("assistant", "You must have moved to York."),
        "We have left Leeds. Did I send the readings?",
        "The party is on 9 March.",
    )
    doubts = {
        "borrowed": ("I gave up my bees", "end", "bees", "Nora has no bees."),
        "unquoted": ("You must have moved to York", "end", "lives in", "Nora has moved."),
        "invented": ("We have left Leeds", "end", "lives in", "Nora lives in York."),
        "unsure": ("I send the readings", "done", "meter", "Nora sent the readings."),
        "unplaced": ("We have left Leeds", "end", "@", "Nora has left Leeds."),
        "undated": ("The party is on 9 March", "event", "", "A party"),
    }
    keys = ("quote", "do", "old", "text")
    changes = [dict(zip(keys, one, strict=True), when="2026-03-16") for one in doubts.values()]
    number = {
        "quote": "We have left Leeds",
        "do": "fact",
        "text": "Nora left Leeds after 77 weeks.",
    }
    before = await current(engine)
    await review(engine, Proposing(*changes, number))
    assert before.keys() <= (await current(engine)).keys()
    held = {one.text: one for one in await engine.memory.pending("default")}
    expected = {one[3]: reason for reason, one in doubts.items()} | {number["text"]: "invented"}
    assert {text: one.reason for text, one in held.items()} == expected

    assert held["Nora lives in York."].ends == "Nora lives in Leeds."
    for text in ("Nora lives in York.", "Nora sent the readings."):
        await engine.memory.approve("default", held[text].id, CLI)
    assert "Nora lives in Leeds." not in await current(engine)
    assert (await engine.agenda.items("default", all=True))[-1].state == "done"


async def test_a_true_quotation_that_does_not_bear_a_proposal_out_waits(engine, journal):
    journal(
        "s",
        "My son no longer keeps bees.",
        "My cat is called Zebedee.",
        "The optician is on 14 March at 3pm.",
        "I rang about the readings but nobody picked up.",
    )
    doubts = {
        "another": ("no longer keeps bees", "end", "bees", "Nora keeps no bees."),
        "unrelated": ("My cat is called Zebedee", "fact", "", "The user takes insulin."),
        "undated": ("The optician is on 14 March", "event", "", "Optician"),
        "unfinished": ("I rang about the readings", "done", "meter", "Nora sent the readings."),
    }
    keys, when = ("quote", "do", "old", "text"), "2026-03-14T09:00"
    changes = [dict(zip(keys, one, strict=True), when=when) for one in doubts.values()]
    await review(engine, Proposing(*changes))
    held = {one.reason: one for one in await engine.memory.pending("default")}
    assert {why: one.text for why, one in held.items()} == {k: v[3] for k, v in doubts.items()}

    await engine.memory.reject("default", held["unrelated"].id, CLI)
    async with engine.database.connection("default") as connection:
        assert not await overtaken(connection, "default", None, [("s", "m2")], None)
    bees = (await current(engine))["Nora keeps bees."]
    await engine.memory.approve("default", held["another"].id, CLI)
    await engine.memory.reopen("default", bees.id, CLI)
    assert [text for text in await current(engine) if "bees" in text] == [bees.text]


async def test_answers_are_replayed_from_a_file(engine, journal, tmp_path):
    journal("s", "I sold the bees.")
    journal("t", "Who directed Jaws?")
    await review(engine, first := Replay(path := tmp_path / "answers.jsonl"))
    (asked,) = first.missing
    change = {"quote": "I sold the bees", "do": "end", "old": "bees", "text": "Nora sold her bees."}
    answer = {"changes": [labelled(change, asked["request"])]}
    path.write_text(
        json.dumps({"key": key_of(asked["request"]), "purpose": "changes", "answer": answer})
    )
    await query(engine, "UPDATE summaries SET model = NULL, due_at = now()")
    await review(engine, Replay(path))
    assert "Nora keeps bees." not in await current(engine)


@pytest.mark.parametrize(
    ("backend", "setting", "requests"),
    [("claude", "auto", 2), ("claude", "off", 1), ("ollama", "auto", 1), ("ollama", "on", 2)],
)
async def test_only_a_trusted_model_is_asked_for_changes(
    request, open_engine, journal, backend, setting, requests
):
    fake = request.getfixturevalue(backend)
    fake.jobs.add(SUMMARY, '{"changes": []}')
    journal("s", "I sold the bees.")
    async with open_engine(ANNIE_TRUST_MODEL=setting) as engine:
        await engine.ingest()
        await engine.extract()
        await Summariser(engine.settings, engine.database).catch_up("default")
    assert (len(fake.requests), fake.rejected) == (requests, [])


@pytest.mark.parametrize(("slips", "passes"), [(0, True), (1, False), (None, False)])
async def test_a_model_qualifies_only_if_it_sees_changes_and_ends_nothing_else(
    ollama, open_engine, slips, passes
):
    data = trust._set()
    texts = data["known"] | {id: item["text"] for id, item in data["agenda"].items()}
    shown = next(trust._review("Hello.", "Annie", 3000).requests())
    for n, remark in enumerate(trust._remarks()):
        old = remark.get("old", ["allergy"] * (n < (slips or 0)))[:1] * (slips is not None)
        change = {"quote": remark["say"], "text": "", "when": remark.get("when", "")}
        change["do"] = "move" if change["when"] else "end"
        changes = [labelled(change | {"old": texts[id]}, shown) for id in old]
        ollama.jobs.add(json.dumps({"changes": changes}))
    async with open_engine() as engine, language_model(engine.settings, engine.database) as model:
        settings = engine.settings
        await engine.memory.add("default", Draft("I keep bees."), CLI)
        assert not trust.trusts(settings, model.name)
        await trust.qualify(settings, model, "default", lambda _: None)
    assert (trust.trusts(settings, model.name), trust.trusts(settings, "other")) == (passes, False)
    assert ("passed" if passes else "failed") in trust.check(settings).detail
    assert len({request.prompt.partition("Talk:")[0] for request in ollama.requests}) == 1
