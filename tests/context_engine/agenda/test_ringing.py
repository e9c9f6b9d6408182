"""Who gets what falls due, by a clock that the tests set."""

import asyncio
import json
import logging
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from context_engine.agenda import notify
from context_engine.agenda.records import Plan
from context_engine.agenda.ringing import Ringer
from context_engine.errors import SettingError
from context_engine.language.when import When
from context_engine.memory.records import Origin
from context_engine.people import preferences
from tests.fixtures.engine import query, working
from tests.waiting import until

CLI, ME = Origin("cli"), "default"
PARIS = ZoneInfo("Europe/Paris")


async def work_once(agenda):
    """Do the jobs that are due, as the queue would."""
    ringer = Ringer(agenda)
    for due, run in ((ringer.rings_due, ringer.ring), (ringer.sends_due, ringer.send)):
        for key in await due():
            await run(key)


async def states(agenda, user=ME):
    return [item.state for item in await agenda.items(user, all=True)]


async def overdue(agenda, text="tea", user=ME, kind="reminder"):
    return await agenda.add(user, Plan(text, kind, When(agenda.clock())), CLI)


async def first(rings):
    return await asyncio.wait_for(anext(aiter(rings)), 60)


async def test_one_call_on_any_host_gets_it_once(engine, agenda, agenda_clock, open_engine):
    await agenda.add(ME, Plan("pizza timer", "timer", name="pizza", seconds=600), CLI)
    asker = await engine.asker(ME)
    async with (
        open_engine() as other,
        other.agenda.listen(asker) as kitchen,
        agenda.listen(asker) as phone,
        agenda.listen(await engine.asker("tomas")) as stranger,
    ):
        other.agenda.clock = agenda_clock
        agenda_clock.advance(seconds=599)
        await work_once(agenda)
        assert await kitchen.waiting() == await phone.waiting() == []
        agenda_clock.advance(seconds=1)
        await asyncio.gather(work_once(agenda), work_once(other.agenda))
        ring = await first(kitchen)
        assert ring.event() == {
            "type": "due",
            "id": ring.id,
            "kind": "timer",
            "text": "pizza timer",
        }
        assert (ring.name, ring.seconds, ring.late, ring.missed) == ("pizza", 600, False, False)
        assert await phone.waiting() == await stranger.waiting() == []
        await ring.ack()
        agenda_clock.advance(seconds=-300)  # the clock is put back, and passes the time again
        await work_once(agenda)
        agenda_clock.advance(seconds=900)
        await work_once(agenda)
        assert await kitchen.waiting() == await phone.waiting() == []
    assert (await states(agenda), await agenda.items(ME)) == (["rang"], [])


async def test_it_rings_where_it_was_set_while_that_call_lasts(engine, agenda, agenda_clock):
    timers = [Plan("eggs", "timer", seconds=60), Plan("rice", "timer", seconds=120)]
    await agenda.add_all(ME, timers, Origin("user", "kitchen", message="m1"))
    async with agenda.listen(await engine.asker(ME, session="phone")) as phone:
        async with agenda.listen(await engine.asker(ME, session="kitchen")) as kitchen:
            await kitchen.joined.wait()
            agenda_clock.advance(seconds=60)
            await work_once(agenda)
            assert await phone.waiting() == []
            await (await first(kitchen)).ack()
        agenda_clock.advance(seconds=60)
        await work_once(agenda)
        assert (await first(phone)).text == "rice"


async def test_what_nobody_got_comes_first_in_the_next_call(engine, agenda, agenda_clock):
    await overdue(agenda)
    await work_once(agenda)
    agenda_clock.advance(days=90)
    assert [item.state for item in await agenda.items(ME)] == ["missed"]
    asker = await engine.asker(ME)
    async with agenda.listen(asker) as cut_short:
        await first(cut_short)
    async with agenda.listen(asker) as rings:
        ring = await first(rings)
        assert (ring.text, ring.late, ring.missed) == ("tea", True, True)
        await ring.ack()
    assert await states(agenda) == ["rang"]


@pytest.mark.parametrize("fault", ["hangs up", "hangs"])
async def test_a_call_that_does_not_say_it_is_passed_over(
    engine, agenda, agenda_clock, receiver, fault
):
    await preferences.change(engine.memory, ME, addresses=[receiver.address])
    await overdue(agenda)

    async def sent():
        await work_once(agenda)
        return receiver.got

    async with agenda.listen(await engine.asker(ME)) as rings:
        await rings.joined.wait()
        assert not await sent()
        await first(rings)
        if fault == "hangs":
            agenda_clock.advance(seconds=61)
            assert await sent()
    assert len(await until(sent)) == 1
    assert await states(agenda) == ["rang"]


async def test_a_call_hears_only_its_own_scope(engine, agenda):
    work, home = [await engine.asker(ME, scope=scope) for scope in ("work", "home")]
    await overdue(agenda, "payroll", work)
    await overdue(agenda, "tea")
    async with agenda.listen(home) as rings:
        await rings.joined.wait()
        await work_once(agenda)
        assert [ring.text for ring in await rings.waiting()] == ["tea"]
    async with agenda.listen(work) as rings:
        assert ("payroll", True) in [(ring.text, ring.missed) for ring in await rings.waiting()]


async def test_a_call_hears_again_after_an_outage(engine, agenda, outage):
    await overdue(agenda, "before")
    async with agenda.listen(await engine.asker(ME)) as rings:
        await rings.joined.wait()
        await work_once(agenda)
        ring = await first(rings)
        async with outage():
            await ring.ack()
        await rings.joined.wait()
        await overdue(agenda, "after")
        await work_once(agenda)
        await (ring := await first(rings)).ack()
    assert (ring.text, await states(agenda)) == ("after", ["rang", "rang"])


async def test_after_downtime_a_repeat_rings_once_and_says_that_it_is_late(
    engine, agenda, agenda_clock, receiver
):
    await preferences.change(engine.memory, ME, addresses=[receiver.address])
    await agenda.add(ME, Plan("pills <b>&", when=When(agenda_clock(), repeat="FREQ=DAILY")), CLI)
    agenda_clock.advance(days=5, hours=1)
    for _ in range(2):
        await work_once(agenda)
    (got,) = receiver.got
    assert json.loads(got.body)["message"].startswith(
        "Here's your reminder: pills <b>&. Sorry, I'm late: that was due "
    )
    (item,) = await agenda.items(ME)
    assert (item.state, item.due_at) == ("open", datetime(2027, 3, 9, 8, tzinfo=UTC))


@pytest.mark.parametrize(
    ("start", "all_day", "rung"),
    [
        ("2027-03-27T02:30", False, ["27 01:30", "28 01:30", "29 00:30"]),
        ("2027-10-30T02:30", False, ["30 00:30", "31 00:30", "01 01:30"]),
        ("2027-03-27T00:00", True, ["27 08:00", "28 07:00", "29 07:00"]),
    ],
)
async def test_a_repeat_keeps_to_the_wall_clock(engine, agenda, agenda_clock, start, all_day, rung):
    at = datetime.fromisoformat(start).replace(tzinfo=PARIS)
    await agenda.add(ME, Plan("pills", when=When(at, all_day, "FREQ=DAILY")), CLI)
    for expected in rung:
        ((ring_at,),) = await query(engine, "SELECT ring_at FROM memories")
        assert f"{ring_at:%d %H:%M}" == expected
        agenda_clock.now = ring_at
        await work_once(agenda)


async def test_only_an_open_timer_or_reminder_rings(engine, agenda, agenda_clock):
    await overdue(agenda, kind="event")
    await overdue(agenda, "promise", kind="loop")
    cancelled, moved = await overdue(agenda, "cancelled"), await overdue(agenda, "moved")
    await agenda.cancel(ME, cancelled.id, CLI)
    await agenda.reopen(ME, cancelled.id, CLI)
    await agenda.move(ME, moved.id, When(agenda_clock() + timedelta(hours=1)), CLI)
    await work_once(agenda)
    assert await query(engine, "SELECT text FROM memories WHERE delivery IS NOT NULL") == []


async def test_a_snooze_rings_again_and_leaves_a_repeat_as_it_is(agenda, agenda_clock):
    daily = await agenda.add(ME, Plan("up", when=When(agenda_clock(), repeat="FREQ=DAILY")), CLI)
    await work_once(agenda)
    await agenda.snooze(ME, daily.id, agenda_clock() + timedelta(minutes=9), CLI)
    assert [(f"{item.due_at:%d %H:%M}", item.repeat) for item in await agenda.items(ME)] == [
        ("03 08:09", None),
        ("04 08:00", "FREQ=DAILY"),
    ]


async def test_a_timer_is_sent_as_her_sentence(engine, agenda, agenda_clock, receiver):
    await preferences.change(engine.memory, ME, addresses=[receiver.address])
    await agenda.add(ME, Plan("pizza timer", "timer", name="pizza", seconds=600), CLI)
    agenda_clock.advance(seconds=600)
    await work_once(agenda)
    assert json.loads(receiver.got[0].body)["message"] == "Your pizza timer is done."


async def test_the_setting_is_defaults_address_and_names_no_outside_icon(open_engine, receiver):
    async with open_engine(ANNIE_NOTIFY_URL=f"ntfy://{receiver.host}/home") as engine:
        await overdue(engine.agenda, "Tee für Zoë")
        await overdue(engine.agenda, "his", "tomas")
        await work_once(engine.agenda)
        assert await states(engine.agenda, "tomas") == ["missed"]
    (got,) = receiver.got
    assert json.loads(got.body)["message"].startswith("Here's your reminder: Tee für Zoë.")
    assert "http" not in str(got.headers) + got.body


@pytest.mark.parametrize("fault", ["refuses", "hangs"])
async def test_an_address_that_fails_leaves_it_missed_and_is_not_logged(
    engine, agenda, receiver, fault, monkeypatch, caplog
):
    caplog.set_level(logging.DEBUG, "apprise")
    monkeypatch.setattr(notify, "SEND_SECONDS", 0.3)
    receiver.status = 500
    if fault == "hangs":
        receiver.awake.clear()
    await preferences.change(engine.memory, ME, addresses=[f"{receiver.address}/s3cret"])
    await overdue(agenda, "see Dr Okafor")
    await work_once(agenda)
    assert await states(agenda) == ["missed"]
    assert "could not be sent" in caplog.text
    assert "s3cret" not in caplog.text and "Okafor" not in caplog.text


def test_the_settings_say_that_an_address_leads_off_the_machine_and_do_not_show_it(configure):
    notes = " ".join(configure(ANNIE_NOTIFY_URL="ntfys://my-secret-topic").notes())
    assert "leave this machine" in notes and "my-secret-topic" not in notes


def test_local_only_refuses_an_address_that_leads_off_the_machine(configure):
    settings = configure(ANNIE_LOCAL_ONLY="on")
    for address in ("json://127.0.0.1:9/a", "ntfy://localhost:9/topic"):
        assert notify.services(settings, address)
    for address in (
        "json://example.invalid/a",
        "ntfy://localhost",  # a topic of the public service
        "json://127.0.0.1:9/a?redirect=yes",
        "json://127.0.0.1:9/a, ntfys://topic",
    ):
        with pytest.raises(SettingError, match="ANNIE_LOCAL_ONLY"):
            notify.services(settings, address)


async def test_the_queue_rings_while_another_delivery_hangs(engine, agenda, agenda_clock, receiver):
    receiver.awake.clear()
    await preferences.change(engine.memory, "tomas", addresses=[receiver.address])
    await overdue(agenda, "his", "tomas")
    await agenda.add(ME, Plan("timer", "timer", seconds=3600), CLI)
    async with working(engine), agenda.listen(await engine.asker(ME)) as rings:
        await until(lambda: receiver.got)
        await rings.joined.wait()
        agenda_clock.advance(hours=1)
        assert not (await first(rings)).missed
        assert await states(agenda, "tomas") == ["open"]
        receiver.awake.set()

        async def delivered():
            return await states(agenda, "tomas") == ["rang"]

        await until(delivered)
    assert len(receiver.got) == 1
