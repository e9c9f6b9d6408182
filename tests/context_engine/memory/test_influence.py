"""What each reply and memory drew on, read back in both directions."""

import json
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from context_engine.errors import NotFoundError
from context_engine.http.app import create_app
from context_engine.http.listening import listen, serving
from context_engine.memory.influence import Window
from context_engine.memory.records import Draft, Origin
from tests.fixtures.engine import START, append, line, query, working
from tests.waiting import until

USER = "default"
DAY = timedelta(1)


def use(id, how="recall", score=None):
    kind = "message" if "/" in id else "memory"
    return {"kind": kind, "id": id, "how": how, "score": score}


@pytest.fixture
def reply(journal):
    """`reply(session, uses, at)` writes a session whose answer, m2, drew on `uses`."""

    def reply(session, uses, at=START):
        path = journal(session, "What do I keep?", ("assistant", "Bees."), at=at, end=False)
        append(path, line(type="trace", id="r1", at=at, reply="m2", uses=uses))
        return path

    return reply


@pytest.fixture
async def fact(engine, journal, reply):
    """A message gave a fact; one reply used both, and the next day's recalled that reply."""
    journal("first", "I keep bees.", "I row.")
    draft = Draft("Keeps bees.", sources=[("first", "m1")])
    id = (await engine.memory.add(USER, draft, Origin("cli"))).id
    uses = [use(id, "briefing"), use("first/m2", score=0.2), use("first/m1", "tool", 0.9)]
    reply("second", uses, START + DAY)
    reply("third", [use("second/m2", score=0.5), use("first/m1", score=0.4)], START + 2 * DAY)
    await engine.ingest()
    return id


def ids(links):
    return [link.id for link in links]


async def test_why_impact_and_top_agree_and_can_be_filtered_and_paged(engine, fact):
    influence = engine.influence
    assert [(x.id, x.how, x.score, x.text) for x in await influence.why(USER, "second/m2")] == [
        ("first/m1", "tool", 0.9, "I keep bees."),
        ("first/m2", "recall", 0.2, "I row."),
        (fact, "briefing", None, "Keeps bees."),
    ]
    assert [(x.id, x.how) for x in await influence.why(USER, fact)] == [("first/m1", "extraction")]
    assert await influence.why(USER, "second/m1") == []
    assert ids(await influence.impact(USER, fact)) == ["second"]

    async def impact(**window):
        return ids(await influence.impact(USER, "first/m1", Window(**window)))

    assert await impact() == ["third/m2", "second/m2", fact]
    assert await impact(limit=1, offset=1) == ["second/m2"]
    assert await impact(since=START + DAY, until=START + 2 * DAY) == ["second/m2"]

    await engine.reindex(USER)
    best = (await influence.top(USER))[0]
    assert (best.id, best.uses, best.score) == ("first/m1", 3, pytest.approx(1.3))
    assert ids(await influence.top(USER, Window(since=START + 2 * DAY))) == [
        "second/m2",
        "first/m1",
    ]
    assert await influence.top("tomas") == []
    with pytest.raises(NotFoundError):
        await influence.why("tomas", "second/m2")


async def test_a_chain_crosses_steps_and_stops_at_a_cycle(engine, fact, reply):
    async def paths(id, **options):
        return [ids(chain.steps) for chain in await engine.influence.chain(USER, id, **options)]

    every = [
        ["second/m2", "first/m1"],
        ["second/m2", "first/m2"],
        ["second/m2", fact, "first/m1"],
        ["first/m1"],
    ]
    assert await paths("third/m2") == every
    assert await paths("third/m2", window=Window(limit=2, offset=1)) == every[1:3]
    assert await paths("third/m2", depth=1) == [["second/m2"], ["first/m1"]]

    reply("a", [use("b/m2"), use("a/m2")])
    reply("b", [use("a/m2")])
    await engine.ingest()
    assert await paths("a/m2", depth=10) == [["b/m2"], ["b/m2"]]


async def test_the_worker_prunes_old_weak_uses_and_keeps_their_counts(open_engine, journal, reply):
    now = datetime.now(UTC)
    journal("first", *"abcde")
    uses = [use(f"first/m{n}", score=n / 10) for n in range(1, 6)]
    reply("old", uses, now - 91 * DAY)
    reply("new", uses, now - 89 * DAY)
    async with open_engine(ANNIE_DISTILL="off") as engine:
        await engine.ingest()
        top = await engine.influence.top(USER)
        async with working(engine):
            await until(lambda: query(engine, "SELECT 1 FROM use_counts"))
        await engine.influence.prune()
        await engine.reindex(USER)
        assert ids(await engine.influence.why(USER, "old/m2")) == [f"first/m{n}" for n in (5, 4, 3)]
        assert len(await engine.influence.why(USER, "new/m2")) == 5
        assert await engine.influence.top(USER) == top

        plan = await engine.forgetting.plan(USER, session="first")
        await engine.forgetting.erase(plan)
        left = "SELECT source FROM uses UNION ALL SELECT source FROM use_counts"
        assert await query(engine, left) == []


async def test_a_trace_of_any_shape_is_read_and_a_revision_replaces_its_uses(
    engine, journal, reply
):
    journal("first", "I keep bees.", "I row.")
    odd = [None, 7, {"id": []}, use("x\0"), use("first/m2", score=1e300), use("gone/m1")]
    path = reply("s", [*odd, use("first/m1"), use("first/m1")])
    assert (await engine.ingest()).rejected == 0
    assert ids(await engine.influence.why(USER, "s/m2")) == ["first/m1"]
    recall = {"ids": ["first/m2"]}
    append(path, line(type="trace", id="r1", rev=1, at=START, reply="m2", recall=recall))
    await engine.ingest()
    assert ids(await engine.influence.why(USER, "s/m2")) == ["first/m2"]


async def test_an_encrypted_note_is_shown_readable_and_logged_by_id(open_engine, reply):
    async with open_engine(ANNIE_ENCRYPTION_KEY="a key that is long enough to be one") as engine:
        call = engine.memory.for_call(USER, "first")
        await call.open()
        await call.notes({"command": "create", "path": "/memories/tea.md", "file_text": "Jasmine"})
        (note,) = await engine.memory.notes.files(USER)
        reply("s", [use(note.id, "tool") | {"kind": "note"}])
        await engine.ingest()
        assert (await engine.influence.why(USER, "s/m2"))[0].text == "/memories/tea.md: Jasmine"
        assert ids(await engine.influence.impact(USER, "/memories/tea.md")) == ["s/m2"]
        assert ids(await engine.influence.top(USER)) == ["/memories/tea.md"]
        entries = await engine.memory.audit.entries(USER)
        logged = {id for entry in entries if entry.action == "view influence" for id in entry.ids}
        assert logged == {note.id, "s/m2"}


async def test_the_routes_and_the_command_explain_and_forget(engine, fact, annie):
    chains = json.loads(annie("memory", "chain", fact, "--json").stdout)
    assert [(c["direction"], c["steps"][0]["id"]) for c in chains] == [
        ("why", "first/m1"),
        ("impact", "second"),
    ]
    with listen("127.0.0.1", 0) as listener:
        async with (
            serving(create_app(engine), listener) as url,
            httpx.AsyncClient(base_url=f"{url}/api", trust_env=False) as client,
        ):

            async def ask(route, **params):
                return await client.get(f"/influence/{route}", params=params)

            assert (await ask("chain", id=fact)).json() == chains
            assert len((await ask("why", id="second/m2", limit=5, offset=1)).json()) == 2
            assert len((await ask("impact", id="first/m1", until="2026-03-05")).json()) == 2
            assert (await ask("top", limit=1)).json()[0]["uses"] == 3
            assert (await ask("top", limit=0)).status_code == 400
            assert (await ask("why", id="x\0")).status_code == 404
            resolved = await client.post("/influence/resolve", json=[use("no/m1"), use(fact)])
            assert [link["text"] for link in resolved.json()] == ["Keeps bees."]

            assert (await client.post("/forget", json={"confirm": True})).status_code == 400
            for confirm in (False, True):
                asked = {"memory": fact, "confirm": confirm}
                plan = (await client.post("/forget", json=asked)).json()
                assert (plan["counts"]["memories"], plan["erased"]) == (1, confirm)
            assert (await ask("why", id=fact)).status_code == 404
