import asyncio
import json
import threading
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from context_engine import jobs
from context_engine.activity import live_call, open_turn
from context_engine.distill import summariser
from context_engine.distill.summariser import Summariser
from tests.fakes.serving import Reply
from tests.fixtures.engine import START, append, line, message, query, working
from tests.waiting import until
from transcripts import locks

SAID = "The boiler broke and Ravi is fixing it."
NOTES = json.dumps(
    {
        "title": "Boiler",
        "summary": "Ravi is fixing the boiler.",
        "mood": "",
        "promises": [],
        "questions": [],
    }
)


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(jobs, "POLL_SECONDS", 0.05)
    monkeypatch.setattr(summariser, "FIRST_RETRY", timedelta(milliseconds=5))
    monkeypatch.setattr(jobs, "FAILED_SECONDS", 0.005)


@pytest.fixture(params=["claude", "ollama"])
def model(request):
    fake = request.getfixturevalue(request.param)
    fake.jobs.default = NOTES
    yield fake
    assert not fake.rejected


async def summarised(engine, count=1):
    async def enough():
        return len(await query(engine, "SELECT FROM summaries WHERE NOT extractive")) == count

    await until(enough)


async def run_job(engine):
    await engine.ingest()
    await engine.derive()
    await Summariser(engine.settings, engine.database).catch_up("default")


async def test_an_ended_session_is_summarised_once_from_its_messages_alone(
    model, open_engine, journal
):
    path = journal("s", SAID)
    append(path, line(type="summary", id="s1", at=START, text="A recalled line about wasps"))
    journal("live", "The roof leaks", end=False)
    journal("chat", "Hello", "Thanks, bye")
    async with open_engine() as engine, open_engine() as other, working(engine), working(other):
        await summarised(engine)
        shown = await engine.show("default", "s")
        (day,) = await engine.usage("default")
        tables = await query(
            engine, "SELECT schemaname FROM pg_tables WHERE tablename = 'pgqueuer'"
        )
    assert (shown.title, shown.summary) == ("Boiler", "Ravi is fixing the boiler.")
    asked = 2 if engine.settings.backend == "claude" else 1  # a trusted model also proposes changes
    assert [request.kind for request in model.requests] == ["job"] * asked
    assert all(SAID in one.prompt and "wasps" not in one.prompt for one in model.requests)
    assert (day.jobs, day.input_tokens > 0) == (asked, True)
    assert (day.cost_usd > 0) == (engine.settings.backend == "claude")
    assert tables == [("annie",)]


async def test_failures_show_in_the_doctor_and_succeed_on_retry(model, open_engine, journal):
    journal("s", SAID)
    hold = threading.Event()
    model.jobs.add(Reply(status=500), NOTES[:30], Reply(NOTES, hold=hold))
    async with open_engine() as engine, working(engine):
        await until(lambda: len(model.requests) == 3)
        (failed,) = [check for check in await engine.checks() if not check.ok]
        assert (failed.name, "JSON" in failed.remedy) == ("Summaries", True)
        assert SAID in (await engine.show("default", "s")).summary
        hold.set()
        await summarised(engine)
        assert all(check.ok for check in await engine.checks())


async def test_a_model_that_never_gets_it_right_is_not_asked_for_ever(claude, open_engine, journal):
    journal("s", SAID)
    claude.jobs.default = Reply(stop="refusal")
    async with open_engine() as engine, working(engine):
        await until(lambda: query(engine, "SELECT FROM summaries WHERE due_at IS NULL"))
    assert len(claude.requests) == summariser.MAX_BAD_ANSWERS


async def test_jobs_go_on_after_an_outage(claude, open_engine, journal, outage):
    journal("s", SAID)
    claude.jobs.default = NOTES
    async with open_engine() as engine, working(engine):
        await summarised(engine)
        async with outage():
            journal("t", SAID)
        await until(lambda: len(claude.requests) >= 2)
        await summarised(engine, 2)


async def test_a_call_cancels_a_request_to_ollama_which_is_made_again_after(
    ollama, open_engine, journal
):
    journal("s", SAID)
    ollama.jobs.add(Reply(NOTES, hold=threading.Event()), NOTES)
    async with open_engine() as engine, working(engine):
        await until(lambda: ollama.requests)
        with live_call(engine.settings.home):
            await until(lambda: ollama.requests[0].abandoned)
            await asyncio.sleep(0.3)
            assert len(ollama.requests) == 1
        await summarised(engine)


async def test_a_host_that_is_never_idle_works_between_turns(claude, open_engine, journal, home):
    journal("s", SAID)
    claude.jobs.default = NOTES
    async with open_engine() as engine:
        with live_call(home), ExitStack() as turn:
            turn.enter_context(open_turn(home))
            await until(lambda: locks.is_held(home / "turns.lock"))
            async with working(engine):
                await until(lambda: query(engine, "SELECT FROM messages"))
                await asyncio.sleep(1.5 * jobs.IDLE_SECONDS)
                assert not await query(engine, "SELECT FROM summaries")
                turn.close()
                await summarised(engine)


async def test_a_delayed_job_waits_its_time_and_not_for_a_slow_kind(engine):
    wait, undone, ran = timedelta(seconds=0.4), {"bell"}, []

    async def due():
        return dict.fromkeys(undone, wait)

    async def ring(key):
        undone.clear()
        ran.append((key, datetime.now(UTC)))

    async def backlog():
        return dict.fromkeys("abc", timedelta())

    slow = jobs.Job("slow", backlog, 60, lambda _: asyncio.Event().wait())
    began = datetime.now(UTC)
    queue = asyncio.create_task(
        jobs.run_queue(engine.database, [slow, jobs.Job("ring", due, 0.05, ring)])
    )
    try:
        await until(lambda: ran)
    finally:
        queue.cancel()
        await asyncio.wait([queue])
    ((key, at),) = ran
    assert key == "bell" and at >= began + wait


async def test_the_worker_stops_in_the_middle_of_a_request(ollama, open_engine, journal):
    journal("s", SAID)
    ollama.jobs.add(Reply(NOTES, hold=threading.Event()), NOTES)
    async with open_engine() as engine:
        before = asyncio.all_tasks()
        async with working(engine):
            await until(lambda: ollama.requests)
        await until(lambda: ollama.requests[0].abandoned and asyncio.all_tasks() <= before)
        async with working(engine):
            await summarised(engine)


async def test_ollama_sees_all_of_a_session_larger_than_its_window(ollama, open_engine, journal):
    texts = [f"Crate K{number}X holds plums from the orchard." for number in range(600)]
    journal("s", *texts)
    async with open_engine(ANNIE_OLLAMA_CONTEXT=4096) as engine:
        await run_job(engine)
    assert not ollama.truncated
    for request in ollama.requests:
        assert request.body["options"]["num_ctx"] == 4096
        assert request.sent_tokens + request.body["options"]["num_predict"] <= 4096
        assert "You take notes" in request.system
    read = "".join(request.prompt for request in ollama.requests)
    assert all(text in read for text in texts)


async def test_a_summary_of_words_forgotten_meanwhile_is_not_saved(claude, open_engine, journal):
    path, hold = journal("s", SAID, "I keep bees"), threading.Event()
    claude.jobs.add(Reply(NOTES, hold=hold))
    async with open_engine() as engine:
        job = asyncio.create_task(run_job(engine))
        await until(lambda: claude.requests)
        append(path, line(type="forgotten", id="m1"))
        await engine.ingest()
        await engine.derive()
        hold.set()
        await job
        assert (await engine.show("default", "s")).summary == "“I keep bees”"


async def test_a_session_that_goes_on_is_summarised_again(claude, open_engine, journal):
    path = journal("s", SAID)
    async with open_engine() as engine:
        await run_job(engine)
        await engine.reindex("default")
        await run_job(engine)
        assert len(claude.requests) == 2  # the summary, and the changes
        append(path, message("m2", "The roof leaks too") + line(type="end", at=START))
        await run_job(engine)
    assert "roof" in claude.requests[2].prompt


async def test_claude_reads_imports_and_old_calls_only_when_asked(
    claude, open_engine, journal, monkeypatch
):
    monkeypatch.setattr(summariser, "BILLED_LATEST_CALLS", 2)
    claude.jobs.default = NOTES
    journal("imported", SAID, source="chatgpt", at=START + timedelta(9))
    for number in range(3):
        journal(f"call{number}", SAID, source="voice", at=START + timedelta(number))
    async with open_engine() as engine:
        await run_job(engine)
        done = await query(
            engine, "SELECT session_id FROM summaries WHERE NOT extractive ORDER BY 1"
        )
        assert done == [("call1",), ("call2",)]
        assert not await query(engine, "SELECT FROM summaries WHERE due_at IS NOT NULL")
    async with open_engine(ANNIE_DISTILL="all") as engine, working(engine):
        await summarised(engine, 4)


async def test_jobs_stop_at_the_daily_budget(claude, open_engine, journal):
    journal("s", SAID)
    journal("t", SAID)
    async with open_engine(ANNIE_DAILY_BUDGET=0.000001) as engine:
        await run_job(engine)
        assert len(claude.requests) == 1
        assert await engine.spent_today() > 0.000001
        waiting = await query(engine, "SELECT failures FROM summaries WHERE due_at <= now()")
        assert waiting == [(0,), (0,)]


async def test_with_distill_off_no_model_is_touched(model, open_engine, journal):
    journal("s", SAID)
    async with open_engine(ANNIE_DISTILL="off") as engine, working(engine):
        await until(lambda: query(engine, "SELECT FROM summaries"))
        assert (await engine.show("default", "s")).summary == f"“{SAID}”"
        assert SAID in (await engine.ask("default", "Who is fixing the boiler?")).answer
    assert not model.requests and not model.others


async def test_a_real_weak_model_cannot_displace_what_was_said(real_ollama, open_engine, journal):
    journal("s", "My dog is called Biscuit.", ("assistant", "What a nice name."))
    variables = {"OLLAMA_HOST": real_ollama.host, "ANNIE_OLLAMA_MODEL": "smollm2:135m"}
    async with open_engine(**variables) as engine:
        await run_job(engine)
        assert (await engine.usage("default"))[0].output_tokens > 0
        briefing = await engine.briefing("default", max_chars=600)
    assert "User: My dog is called Biscuit." in briefing.text
    assert "Summary" not in briefing.text
