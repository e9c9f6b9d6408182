"""What the agenda and the lists hold, and that memory's mechanisms cover them."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from context_engine.agenda.records import Plan
from context_engine.errors import AnnieError, NotFoundError, SettingError
from context_engine.language.when import When
from context_engine.memory.gate import RefusedError
from context_engine.memory.records import Draft, Origin
from tests.fixtures.engine import query
from transcripts.records import Address

CLI, ASKED, DRAWN = Origin("cli"), Origin("user", "s", message="m1"), Origin("extraction")
ME = "default"


def on(day, hour=None, repeat=None, month=3):
    return When(datetime(2027, month, day, hour or 0, tzinfo=ZoneInfo("UTC")), not hour, repeat)


EVERY_KIND = [
    Plan("pizza timer", "timer", name="pizza", seconds=600),
    Plan("take the pills", when=on(4, 8, "FREQ=DAILY")),
    Plan("Dentist", "event", on(9)),
    Plan("call the bank", "loop"),
    Plan("oat milk", "item", name="Shopping list"),
]


async def shown(agenda, user=ME, **options):
    return [(item.text, item.state) for item in await agenda.items(user, **options)]


async def test_each_kind_shows_where_it_belongs(engine, agenda):
    await agenda.add_all(ME, EVERY_KIND, ASKED)
    items = await agenda.items(ME)
    assert [item.kind for item in items] == ["timer", "reminder", "event", "loop"]
    assert items[2].model_dump(mode="json", exclude={"id"}) == {
        "kind": "event",
        "text": "Dentist",
        "due_at": "2027-03-09T00:00:00Z",
        "all_day": True,
        "repeat": None,
        "state": "open",
    }
    (shopping,) = await agenda.lists(ME)
    assert (shopping.name, [item.text for item in shopping.items]) == ("shopping", ["oat milk"])
    assert {(m.kind, m.text, *m.sources) for m in await engine.memory.memories(ME, all=True)} == {
        ("loop", "take the pills", "s/m1"),
        ("loop", "call the bank", "s/m1"),
        ("fact", "Dentist", "s/m1"),
    }
    ringing = await query(engine, "SELECT text FROM memories WHERE ring_at IS NOT NULL ORDER BY 1")
    assert ringing == [("pizza timer",), ("take the pills",)]


async def test_a_loop_of_memory_is_on_the_agenda_with_no_time(engine, agenda):
    id = (await engine.memory.add(ME, Draft("Call Bo tomorrow at nine", "loop"), CLI)).id
    assert [(item.kind, item.due_at) for item in await agenda.items(ME)] == [("loop", None)]
    await engine.memory.close(ME, id, CLI)
    assert await shown(agenda, all=True) == [("Call Bo tomorrow at nine", "done")]


async def test_the_same_thing_is_kept_once_but_timers_are_not_merged(agenda):
    await agenda.add_all(ME, EVERY_KIND, CLI)
    again = await agenda.add_all(ME, [replace(p, text=p.text.upper()) for p in EVERY_KIND], CLI)
    assert [added.outcome for added in again] == ["saved", *["merged"] * 4]
    others = [Plan("Dentist", "event", on(10)), Plan("oat milk", "item", name="camping")]
    assert {added.outcome for added in await agenda.add_all(ME, others, CLI)} == {"saved"}


async def test_a_list_keeps_its_order_and_what_was_ticked_can_come_back(agenda):
    texts = ["tea", "eggs", "C++ book", "C# book", "jam"]
    added = await agenda.add_all(ME, [Plan(text, "item", name="shop") for text in texts], CLI)
    await agenda.done(ME, added[0].id, CLI)
    await agenda.cancel(ME, added[1].id, CLI)
    assert [item.text for item in (await agenda.lists(ME))[0].items] == texts[2:]
    await agenda.reopen(ME, added[1].id, CLI)
    assert [item.text for item in (await agenda.lists(ME))[0].items] == texts[1:]


async def test_a_move_replaces_the_date_and_reopening_undoes_it(agenda):
    first = await agenda.add(ME, Plan("Dentist", "event", on(9, 15)), CLI)
    second = await agenda.move(ME, first.id, on(12, 10), CLI)
    await agenda.move(ME, second.id, on(16, 10), CLI)

    async def days(**options):
        return [(item.due_at.day, item.state) for item in await agenda.items(ME, **options)]

    assert await days() == [(16, "open")]
    assert await days(all=True) == [(9, "cancelled"), (12, "cancelled"), (16, "open")]
    await agenda.reopen(ME, first.id, CLI)
    assert await days() == [(9, "open")]


async def test_new_words_keep_the_time(engine, agenda):
    added = await agenda.add(ME, Plan("pills", when=on(4, 8, "FREQ=DAILY")), CLI)
    await engine.memory.edit(ME, added.id, "the blue pills", CLI)
    (item,) = await agenda.items(ME)
    assert (item.text, item.kind, item.when) == ("the blue pills", "reminder", added.item.when)


async def test_time_takes_events_and_passing_promises_away_and_never_a_reminder(
    agenda, agenda_clock
):
    plans = [
        Plan("Dentist", "event", on(9)),
        Plan("Ada's birthday", "event", on(5, repeat="FREQ=YEARLY")),
        Plan("register with a GP"),
        Plan("pay the rent", "loop", on(6)),
    ]
    await agenda.add_all(ME, plans, CLI)
    passing = [Plan("mend the fence", "loop"), Plan("post the card", "loop", on(4))]
    await agenda.add_all(ME, passing, DRAWN)
    assert len(await agenda.items(ME)) == 6
    week = {"since": on(6).at + timedelta(hours=12), "until": on(10).at}
    assert await shown(agenda, **week) == [("pay the rent", "open"), ("Dentist", "open")]
    agenda_clock.advance(days=400)
    assert [(item.text, item.due_at) for item in await agenda.items(ME)] == [
        ("pay the rent", on(6).at),
        ("Ada's birthday", datetime(2029, 3, 5, tzinfo=UTC)),
        ("register with a GP", None),
    ]


async def test_a_day_is_the_same_day_in_every_zone(engine, agenda):
    await agenda.add_all(ME, [Plan("Fair", "event", on(9)), Plan("Talk", "event", on(9, 3))], CLI)
    west = replace(await engine.asker(ME), zone=ZoneInfo("America/Denver"))
    assert [item.due_at.isoformat() for item in await agenda.items(west)] == [
        "2027-03-08T20:00:00-07:00",
        "2027-03-09T00:00:00-07:00",
    ]


async def test_ticking_a_repeat_passes_over_today_only(agenda):
    id = (await agenda.add(ME, Plan("pills", when=on(3, 20, "FREQ=DAILY")), CLI)).id
    for _ in range(2):
        item = await agenda.done(ME, id, CLI)
        assert (item.state, item.due_at) == ("open", on(4, 20).at)
    assert (await agenda.cancel(ME, id, CLI)).state == "cancelled"


async def test_reading_a_talk_adds_nothing_to_a_request_and_undoes_nothing(agenda):
    await agenda.add(ME, Plan("call the vet", when=on(4, 9)), ASKED)
    same = Plan("The user will call the vet", "loop", sources=[Address("s", "m1")])
    other = Plan("Mend the fence", "loop", sources=[Address("s", "m2")])
    first = await agenda.add_all(ME, [same, other], DRAWN)
    assert [added.outcome for added in first] == ["merged", "saved"]
    await agenda.done(ME, first[1].id, CLI)
    await agenda.add_all(ME, [same, other], DRAWN)
    assert await shown(agenda) == [("call the vet", "open")]


@pytest.mark.parametrize(
    ("memory", "drawn"), [("off", "refused"), ("read-only", "refused"), ("review", "pending")]
)
async def test_what_is_asked_to_ring_is_set_whatever_memory_is(open_engine, memory, drawn):
    async with open_engine(ANNIE_MEMORY=memory) as engine:
        added = await engine.agenda.add_all(ME, EVERY_KIND, ASKED)
        rest = "saved" if memory == "review" else "refused"
        assert [one.outcome for one in added] == ["saved", "saved", rest, rest, rest]
        assert (await engine.agenda.cancel(ME, added[0].id, ASKED)).state == "cancelled"
        event = await engine.agenda.add(ME, Plan("Fair", "event", on(20)), DRAWN)
        assert event.outcome == drawn
        assert ("Fair", "open") not in await shown(engine.agenda)


async def test_a_held_move_changes_nothing_until_it_is_approved(engine, agenda, agenda_clock):
    agenda_clock.now = datetime(2026, 3, 3, tzinfo=UTC)
    old = await agenda.add(ME, Plan("Dentist", "event", on(9)), CLI)
    outside = Origin("model", tainted=True)
    held = await agenda.move(ME, old.id, on(12), outside)
    with pytest.raises(RefusedError, match="outside tool"):
        await agenda.cancel(ME, old.id, outside)
    assert [item.due_at.day for item in await agenda.items(ME)] == [9]
    await engine.memory.approve(ME, held.id, CLI)
    assert [item.due_at.day for item in await agenda.items(ME)] == [12]


async def test_secrets_and_incognito_calls_leave_nothing(engine, agenda):
    secrets = [replace(plan, text="my password is hunter2!x") for plan in EVERY_KIND]
    assert {added.reason for added in await agenda.add_all(ME, secrets, CLI)} == {"secret"}
    hidden = await agenda.add_all(ME, EVERY_KIND, Origin("user", incognito=True))
    assert {added.reason for added in hidden} == {"incognito"}
    assert await query(engine, "SELECT text FROM memories") == []
    assert [entry.reason for entry in await engine.memory.audit.entries(ME)] == ["secret"] * 5


async def test_a_bad_plan_is_named_and_nothing_of_its_batch_is_kept(agenda):
    for message, plan in {
        "some text": Plan(" \n"),
        "4,000": Plan("x" * 4001),
        "needs a name": Plan("tea", "item"),
        "needs a length": Plan("tea", "timer", seconds=float("nan")),
        "needs a date": Plan("tea", "event"),
        "no repeat": Plan("tea", when=on(9, 9, "FREQ=SECONDLY")),
    }.items():
        with pytest.raises(SettingError, match=message):
            await agenda.add_all(ME, [Plan("fine"), plan], CLI)
    assert await shown(agenda) == []


async def test_scopes_and_users_are_kept_apart(engine, agenda):
    work, home = [await engine.asker(ME, scope=scope) for scope in ("work", "home")]
    added = await agenda.add_all(work, EVERY_KIND, CLI)
    assert len(await agenda.items(work)) == len(await agenda.items(ME, all=True)) == 4
    for other in (home, ME, "tomas"):
        assert await agenda.items(other) == await agenda.lists(other) == []
    for other in (home, "tomas"):
        with pytest.raises(NotFoundError):
            await agenda.done(other, added[0].id, CLI)


async def test_forgetting_reaches_every_kind(engine, agenda, journal):
    journal("s", "Set all that up")
    await engine.ingest()
    await agenda.add_all(ME, EVERY_KIND, ASKED)
    await agenda.add(ME, Plan("rye bread", "item", name="shopping"), CLI)
    await engine.forgetting.erase(await engine.forgetting.plan(ME, session="s"))
    assert await query(engine, "SELECT text FROM memories") == [("rye bread",)]
    await engine.forgetting.erase(await engine.forgetting.plan(ME, matching="rye"))
    assert await query(engine, "SELECT text FROM memories") == []
    assert (await agenda.add(ME, EVERY_KIND[0], ASKED)).reason == "forgotten"


async def test_a_dump_restores_it_all_once(engine, agenda):
    added = await agenda.add_all(ME, EVERY_KIND, ASKED)
    await agenda.move(ME, added[2].id, on(11), CLI)
    await agenda.cancel(ME, added[3].id, CLI)
    dump = await engine.memory.dump(ME)
    for count in (6, 0):
        assert (await engine.memory.restore("tomas", dump))["memories"] == count
    assert await engine.memory.dump("tomas") == dump
    assert await agenda.items("tomas", all=True) == await agenda.items(ME, all=True)
    assert await agenda.lists("tomas") == await agenda.lists(ME)


async def test_a_dump_whose_schedule_could_not_ring_is_refused(engine, agenda):
    await agenda.add(ME, EVERY_KIND[1], CLI)
    (row,) = (await engine.memory.dump(ME))["memories"]
    for damage in ({"repeat": "FREQ=SECONDLY"}, {"starts": None}, {"due_at": None}):
        with pytest.raises(AnnieError, match="damaged"):
            await engine.memory.restore("tomas", {"memories": [row | damage]})


async def test_finished_timers_and_ticked_items_do_not_pile_up(engine, agenda, agenda_clock):
    for added in await agenda.add_all(ME, EVERY_KIND, CLI):
        await agenda.cancel(ME, added.id, CLI)
    await agenda.add(ME, Plan("jam", "item", name="shopping"), CLI)
    for days, left in ((0, 6), (2, 5), (30, 4)):
        agenda_clock.advance(days=days)
        await agenda.prune()
        assert await query(engine, "SELECT count(*) FROM memories") == [(left,)]
