"""The script in docs/pipecat.md, and each of its parts, on Pipecat's own Anthropic service."""

import asyncio
import re
import subprocess
import sys
from pathlib import Path

import pytest
from anthropic import AsyncAnthropic
from pipecat.adapters.llm.schemas.function_schema import FunctionSchema
from pipecat.frames.frames import LLMMessagesAppendFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMContextAggregatorPair
from pipecat.services.anthropic.llm import AnthropicLLMService
from pipecat.workers.runner import WorkerRunner

from context_engine import SettingError
from tests.fakes.serving import Reply
from tests.fixtures.annie import read_journal
from tests.waiting import until
from voice import Recall, Recorder, add_compaction

BULK = "The tide tables run on and on. " * 11_000
PAGE = Path(__file__).parents[2] / "docs" / "pipecat.md"


async def bot(engine, user, llm, context, run):
    turns, briefing = LLMContextAggregatorPair(context), await engine.briefing(user)
    llm.append_system_instruction(briefing.text)
    async with Recorder(context, user) as recorder:
        recorder.watch(turns)
        add_compaction(llm, recorder)
        recall = Recall(engine, user, recorder=recorder, briefing=briefing, deadline_ms=30_000)
        await run(Pipeline([turns.user(), recall.processor(), llm, turns.assistant()]))


async def recorded_bot(user, llm, context, run):
    turns = LLMContextAggregatorPair(context)
    async with Recorder(context, user, folder="journals") as recorder:
        recorder.watch(turns)
        await run(Pipeline([turns.user(), llm, turns.assistant()]))


async def long_bot(llm, context, run):
    add_compaction(llm, context, trigger=50_000)
    turns = LLMContextAggregatorPair(context)
    await run(Pipeline([turns.user(), llm, turns.assistant()]))


@pytest.fixture
async def own_bot(claude):
    """`llm, context, run` for a bot with a prompt and a tool of its own, which hears `texts`."""
    client = AsyncAnthropic(api_key=claude.key, base_url=claude.url)

    def own_bot(*texts):
        settings = AnthropicLLMService.Settings(system_instruction="You sell ferry tickets.")
        llm = AnthropicLLMService(api_key="", client=client, settings=settings)
        llm.register_function("fare", lambda call: call.result_callback({"euros": 12}))
        context = LLMContext(tools=[FunctionSchema("fare", "Today's fare.", {}, [])])

        def answered():
            last = context.messages[-1]
            return isinstance(last, dict) and last.get("content") == "I heard you."

        async def run(pipeline):
            worker, runner = PipelineWorker(pipeline), WorkerRunner(handle_sigint=False)
            await runner.add_workers(worker)
            running = asyncio.create_task(runner.run())
            for text in texts:
                message = {"role": "user", "content": text}
                await worker.queue_frame(LLMMessagesAppendFrame([message], run_llm=True))
                await worker.flush_pipeline(60)
                await until(answered)
            await worker.stop_when_done()
            await running

        return llm, context, run

    yield own_bot
    await client.close()
    assert not claude.rejected


def test_the_script_keeps_its_prompt_and_uses_the_memory_tools(
    configure, database_url, claude, journal, home
):
    (script,) = re.findall(r"(?s)```python\n(.*?)```", PAGE.read_text())
    (home / "bot.py").write_text(script)
    configure(ANTHROPIC_API_KEY=claude.key, ANTHROPIC_BASE_URL=claude.url)
    configure(ANNIE_EMBEDDING_MODEL="off")
    journal("earlier", "My locker is number 417.", user="mira")
    note = {"command": "create", "path": "/memories/trips.md", "file_text": "Takes the early ferry"}
    claude.say(
        Reply(tools=[("search_memory", {"query": "locker"})]),
        "It is 417.",
        Reply(tools=[("search_memory", {"query": ""})]),
        Reply(tools=[("memory", note)]),
        "Noted.",
    )
    typed = "Which locker is mine?\nI take the early ferry.\n"
    ran = subprocess.run(
        [sys.executable, "bot.py", "mira"], input=typed, capture_output=True, text=True, timeout=200
    )
    assert (ran.returncode, ran.stdout) == (0, "It is 417.\nNoted.\n"), ran.stderr
    first, searched, *_, last = claude.streamed
    assert first.system.startswith("You sell ferry tickets.") and "417" in first.system
    assert "417" in str(searched.messages[-1]) and not claude.rejected
    assert "created" in last.prompt and "Give a query." in last.prompt
    assert any("early ferry" in path.read_text() for path in home.glob("transcripts/mira/*"))


async def test_a_bot_with_every_part_remembers_each_user(own_bot, claude, open_engine):
    async with open_engine(ANNIE_BRIEFING_CHARS="300") as engine:
        await bot(engine, "mira", *own_bot("My locker is number 417.", BULK, "Bye."))
        assert claude.streamed[-1].messages[0]["content"][0]["type"] == "compaction"
        for n in range(4):
            await bot(engine, "mira", *own_bot(f"Errand {n} is to sort a garage shelf."))
        await engine.warm("mira")
        await bot(engine, "mira", *own_bot("What is my locker's number?"))
        await bot(engine, "tomas", *own_bot("What is my locker's number?"))
    mira, tomas = claude.streamed[-2:]
    assert mira.system.startswith("You sell ferry tickets.") and "Errand 3" in mira.system
    assert "417" in mira.last_text and "417" not in tomas.prompt


async def test_recording_alone_needs_no_database(own_bot, claude, home):
    claude.say(Reply(tools=[("fare", {})]))
    await recorded_bot("mira", *own_bot("What is the fare?"))
    (path,) = home.glob("journals/mira/*")
    said = [record.get("text") or record.get("output") for record in read_journal(path)[1:-1]]
    assert said == ["What is the fare?", '{"euros": 12}', "I heard you."]
    assert [path.name for path in home.iterdir()] == ["journals"]


async def test_compaction_alone_sends_the_block_back_and_happens_once(own_bot, claude, home):
    claude.summaries.add(None, "Tides.")
    await long_bot(*own_bot(BULK, "One.", "Two.", "Three."))
    assert [bool(request.instructions) for request in claude.streamed] == [True, True, False, False]
    last = claude.streamed[-1]
    assert last.messages[0]["content"][0] == {"type": "compaction", "content": "Tides."}
    assert last.sent_tokens < 1000 and last.body["tools"][0]["name"] == "fare"
    assert not list(home.iterdir())


def test_a_trigger_below_the_apis_minimum_is_refused(own_bot):
    with pytest.raises(SettingError, match=r"trigger.*50000"):
        add_compaction(*own_bot()[:2], trigger=1000)
