"""The examples in docs/pipecat.md, run on Pipecat's own Anthropic service."""

import asyncio
import re
from pathlib import Path

import pytest
from anthropic import AsyncAnthropic
from pipecat.adapters.llm.schemas.function_schema import FunctionSchema
from pipecat.frames.frames import LLMMessagesAppendFrame
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.services.anthropic.llm import AnthropicLLMService
from pipecat.workers.runner import WorkerRunner

from context_engine import SettingError
from tests.fakes.serving import Reply
from tests.fixtures.annie import read_journal
from tests.waiting import until
from voice import add_compaction

BULK = "The tide tables run on and on. " * 11_000
PAGE = Path(__file__).parents[2] / "docs" / "pipecat.md"
examples = {}
for code in re.findall(r"(?s)```python\n(.*?)```", PAGE.read_text()):
    exec(code, examples)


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


async def test_a_bot_with_every_part_remembers_each_user(own_bot, claude, open_engine):
    async with open_engine(ANNIE_BRIEFING_CHARS="300") as engine:
        await examples["bot"](engine, "mira", *own_bot("My locker is number 417.", BULK, "Bye."))
        assert claude.streamed[-1].messages[0]["content"][0]["type"] == "compaction"
        for n in range(4):
            await examples["bot"](
                engine, "mira", *own_bot(f"Errand {n} is to sort a garage shelf.")
            )
        await engine.warm("mira")
        await examples["bot"](engine, "mira", *own_bot("What is my locker's number?"))
        await examples["bot"](engine, "tomas", *own_bot("What is my locker's number?"))
    mira, tomas = claude.streamed[-2:]
    assert mira.system.startswith("You sell ferry tickets.") and "Errand 3" in mira.system
    assert "417" in mira.last_text and "417" not in tomas.prompt
    assert "My locker is number 417." in dict(await examples["look_up"]("mira", "locker")).values()


async def test_recording_alone_needs_no_database(own_bot, claude, home):
    claude.say(Reply(tools=[("fare", {})]))
    await examples["recorded_bot"]("mira", *own_bot("What is the fare?"))
    (path,) = home.glob("journals/mira/*")
    said = [record.get("text") or record.get("output") for record in read_journal(path)[1:-1]]
    assert said == ["What is the fare?", '{"euros": 12}', "I heard you."]
    assert [path.name for path in home.iterdir()] == ["journals"]


async def test_compaction_alone_sends_the_block_back_and_happens_once(own_bot, claude, home):
    claude.summaries.add(None, "Tides.")
    await examples["long_bot"](*own_bot(BULK, "One.", "Two.", "Three."))
    assert [bool(request.instructions) for request in claude.streamed] == [True, True, False, False]
    last = claude.streamed[-1]
    assert last.messages[0]["content"][0] == {"type": "compaction", "content": "Tides."}
    assert last.sent_tokens < 1000 and last.body["tools"][0]["name"] == "fare"
    assert not list(home.iterdir())


def test_a_trigger_below_the_apis_minimum_is_refused(own_bot):
    with pytest.raises(SettingError, match=r"trigger.*50000"):
        add_compaction(*own_bot()[:2], trigger=1000)
