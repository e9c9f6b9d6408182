"""What an operator sees of a server: `/metrics`, `/healthz` and how it stops."""

import asyncio
import signal

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from context_engine.engine import Engine
from context_engine.errors import AnnieError
from tests.fixtures.annie import QUICK, read_journal
from tests.fixtures.engine import append, message
from tests.waiting import until
from voice.clients.rtvi.client import Client


async def get(url):
    async with httpx.AsyncClient(trust_env=False, timeout=60) as client:
        return await client.get(url)


async def scrape(annie):
    """Each sample's value, by its name and the values of its labels."""
    families = text_string_to_metric_families((await get(f"{annie.url}/metrics")).text)
    samples = [sample for family in families for sample in family.samples]
    return {" ".join([s.name, *s.labels.values()]): s.value for s in samples}


async def test_metrics_count_each_turns_trace_and_hold_no_words(serve, claude):
    annie = await serve(ANNIE_RECALL_MS=5000)
    async with annie.call(user="philippa", scope="orchard") as call:
        first = await call.type("My nickname is Zanzibar.")
        during = await scrape(annie)
    (trace,) = first.traces
    assert (during["annie_calls"], during["annie_recall_deadline_misses_total"]) == (1, 0)
    assert during["annie_tokens_total output"] == trace["usage"]["output_tokens"] > 0
    assert {"recalled_ms", "first_token_ms", "done_ms"} <= trace["timings"].keys()
    for stage, ms in trace["timings"].items():
        assert during[f"annie_stage_seconds_sum {stage[:-3]}"] == pytest.approx(ms / 1000)

    text = (await get(f"{annie.url}/metrics")).text.lower()
    assert not [word for word in ("zanzibar", "philippa", "orchard", "heard you") if word in text]


async def test_metrics_count_a_recall_that_misses_its_deadline(serve, claude, monkeypatch):
    annie = await serve(ANNIE_RECALL_MS=1)
    monkeypatch.setattr(Engine, "recall", lambda *_, **__: asyncio.Event().wait())
    async with annie.call() as call:
        await call.type("Who fixes the boiler?")
    assert (await scrape(annie))["annie_recall_deadline_misses_total"] == 1


async def test_metrics_show_the_backlog_and_an_outage(serve, claude, engine, journal, outage):
    annie = await serve()
    paths = [journal("s", "One"), journal("t", "Two", end=False, user="tomas")]
    behind = await scrape(annie)
    assert behind["annie_ingest_lag_bytes"] == sum(path.stat().st_size for path in paths)
    append(paths[1], b"not a record\n" + message("m2", "Half a line")[:30])
    assert (await scrape(annie))["annie_ingest_lag_seconds"] > behind["annie_ingest_lag_seconds"]

    async def caught_up():
        await engine.ingest()
        return (now := await scrape(annie))["annie_ingest_lag_seconds"] == 0 and now

    level = await until(caught_up)
    assert (level["annie_queue_depth extract"], level["annie_rejected_lines"]) == (1, 1)
    await engine.derive()
    assert (await scrape(annie))["annie_queue_depth extract"] == 0
    async with outage():
        down = await scrape(annie)
    assert (level["annie_database_up"], down["annie_database_up"], down["annie_calls"]) == (1, 0, 0)


async def draining(annie):
    annie.send_signal(signal.SIGTERM)

    async def refuses():
        return (await get(f"{annie.url}/healthz")).status_code == 503

    await until(refuses)


def end_of(home, call):
    return read_journal(home / "transcripts" / "default" / f"{call.info['id']}.jsonl")[-1]["reason"]


async def test_sigterm_lets_calls_finish_and_takes_no_new_one(
    start_annie, configure, claude, database_url, home
):
    configure(**QUICK, ANNIE_DRAIN_SECONDS=500)
    annie = start_annie()
    async with Client.call(annie.url, greet=False) as call:
        await draining(annie)
        with pytest.raises(AnnieError, match="stopping"):
            async with Client.call(annie.url):
                pass
        assert (await call.type("Are you still there?")).reply == "I heard you."
    assert await asyncio.to_thread(annie.wait, 60) == 0
    assert end_of(home, call) == "hangup"


@pytest.mark.parametrize(("seconds", "then"), [(1, None), (500, signal.SIGINT)])
async def test_draining_ends_at_its_limit_or_on_ctrl_c(
    start_annie, configure, claude, database_url, home, seconds, then
):
    configure(**QUICK, ANNIE_DRAIN_SECONDS=seconds)
    annie = start_annie()
    async with Client.call(annie.url, greet=False) as call:
        await call.type("Hello")
        if then:
            await draining(annie)
        annie.send_signal(then or signal.SIGTERM)
        assert await asyncio.to_thread(annie.wait, 60) == 0
    assert call.ended == end_of(home, call) == "shutdown"
    assert "Traceback" not in annie.log.read_text()
