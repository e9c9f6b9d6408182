"""`annie serve --workers`: one real server, taken through all that spans its processes."""

import asyncio
import signal

import httpx
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from context_engine.errors import AnnieError
from context_engine.reach import find
from tests.fixtures.annie import QUICK, Served
from tests.fixtures.engine import query
from tests.waiting import until
from voice.conversation.budget import Budget

DIRECT = """SELECT count(*) FROM pg_stat_activity
    WHERE application_name ~ '^annie \\d' AND datname = current_database()"""


def holder(process, call):
    """The worker that has a call's journal open."""
    children = psutil.Process(process.pid).children()
    (worker,) = (c for c in children if any(call.info["id"] in f.path for f in c.open_files()))
    return worker


async def test_two_workers_are_one_server(start_annie, configure, claude, pooler, open_engine):
    with pooler(10):
        settings = configure(**QUICK, ANNIE_CALLS_PER_USER=2)
        process = await asyncio.to_thread(start_annie, "--workers", "2")
        annie = Served(settings, find(settings.home), [])
        bearer = {"Authorization": f"Bearer {annie.token}"}
        web = httpx.AsyncClient(base_url=annie.url, headers=bearer, trust_env=False, timeout=60)

        async def metric(name):
            families = text_string_to_metric_families((await web.get("/metrics")).text)
            return sum(s.value for one in families for s in one.samples if s.name == name)

        async with web, open_engine() as engine, annie.call(user="tomas") as tomas:
            assert "<html" in (await web.get("/")).text
            async with annie.call(user="mira") as first:
                await first.type("My dog is called Biscuit.")
                first.socket.transport.abort()
            again = {"user": "mira", "resume": first.info["id"]}
            async with annie.call(**again) as back, annie.call(**again) as mira:
                await until(lambda: back.ended == "replaced")
                assert mira.info["id"] == first.info["id"]
                assert holder(process, mira) != holder(process, tomas)
                assert (await web.get("/api/calls?user=mira")).json() == [mira.info["id"]]
                async with annie.call(user="mira"):
                    assert await metric("annie_calls") == 3
                    with pytest.raises(AnnieError, match="ANNIE_CALLS_PER_USER"):
                        await annie.call(user="mira").__aenter__()

                for call in (mira, tomas):
                    await call.type("Set a timer for one second.")
                    call.on_message = (seen := []).append
                    await until(lambda seen=seen: "'due'" in str(seen))
                assert await query(engine, DIRECT) == [(2,)]
                chat = {"model": "annie", "messages": [{"role": "user", "content": "Hello"}]}
                answer = await web.post("/v1/chat/completions", json=chat | {"stream": True})
                assert "heard" in answer.text and answer.text.endswith("[DONE]\n\n")
                assert (await web.get("/api/sessions/none")).status_code == 404
                unread = await web.put("/api/import", content=bytes(8 * 2**20))
                assert unread.status_code == 405

                tokens = await metric("annie_tokens_total")
                holder(process, mira).kill()
                await until(lambda: mira.ended)
                assert mira.socket.close_code == 1012
            async with annie.call(**again) as mira:
                await mira.type("Where were we?")
                assert "Biscuit" in claude.streamed[-1].prompt
                assert await metric("annie_tokens_total") > tokens > 0
            assert (await tomas.type("Still here?")).reply == "I heard you."

            async def restarted():
                return await metric("annie_workers") == 2

            async def draining():
                return (await web.get("/healthz")).status_code == 503

            await until(restarted, 200)
            children = psutil.Process(process.pid).children()
            process.send_signal(signal.SIGTERM)
            await until(draining)
            assert (await tomas.type("And now?")).reply == "I heard you."
            process.send_signal(signal.SIGINT)
            await until(lambda: tomas.ended == "shutdown")
            assert await asyncio.to_thread(process.wait, 60) == 0, process.log.read_text()
        assert (await annie.journal(tomas, "end", "tomas"))[0]["reason"] == "shutdown"
        assert not any(child.is_running() for child in children)
        assert "Traceback" not in process.log.read_text()


async def test_workers_spend_from_one_budget(claude, configure, engine, tmp_path):
    budgets = [Budget(configure(ANNIE_DAILY_BUDGET=1), engine) for _ in range(3)]
    for budget in budgets:
        budget.share(tmp_path / "spent")
    budgets[0].add(0.6)
    await budgets[1].refresh()
    assert not budgets[2].spent_out
    budgets[1].add(0.6)
    assert all(budget.spent_out for budget in budgets)
