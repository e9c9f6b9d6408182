from contextlib import AsyncExitStack
from datetime import UTC

import pytest
from pipecat.processors.aggregators.llm_context import LLMContext

from voice.llm import open_backend
from voice.llm.chat import ToolCalls
from voice.recorder import Recorder
from voice.tools import Tool
from voice.turn import Turn

QUERY = {"type": "object", "properties": {"query": {"type": "string"}}}
SEARCH = Tool("search_memory", "Search.", QUERY, None)


class Talk:
    """A chat with no server, database or journal round it."""

    def __init__(self, settings, backend, tools):
        self.settings, self.backend = settings, backend
        self.lines = "\n".join(backend.describe())
        self.context = Recorder(LLMContext(), incognito=True, zone=UTC).editor
        self.chat = backend.chat(self.context, "Be brief.", tools, lambda turn: None)

    async def say(self, text="Hello."):
        """The reply's words, and the name and arguments of each call that it makes."""
        self.context.add({"role": "user", "content": text})
        self.turn = Turn()
        items = [item async for item in self.chat.reply(self.turn)]
        words = "".join(item for item in items if isinstance(item, str))
        self.context.add({"role": "assistant", "content": words})
        wanted = [item for item in items if isinstance(item, ToolCalls)]
        return words, [call[1:] for item in wanted for call in item.calls]


@pytest.fixture
async def start(configure):
    """`talk = await start(**variables)`, on the model that the variables name."""
    async with AsyncExitStack() as stack:

        async def start(tools=(SEARCH,), **variables):
            settings = configure(**variables)
            backend = await stack.enter_async_context(open_backend(settings))
            return Talk(settings, backend, tools if backend.takes_tools else ())

        yield start


@pytest.fixture(params=["ollama", "openai"])
def server(request):
    """Each fake that the generic chat talks to."""
    return request.getfixturevalue(request.param)
