"""Keeping Claude's compaction blocks, in Annie's own calls and in any Pipecat bot."""

from collections.abc import AsyncIterator, Sequence
from datetime import UTC
from typing import TYPE_CHECKING, Any

from pipecat.processors.aggregators.llm_context import LLMContext, LLMSpecificMessage
from pydantic import ValidationError

from context_engine.errors import SettingError
from voice.context import Context, Entry, role_of
from voice.llm import edits
from voice.llm.window import untagged
from voice.recorder import Recorder
from voice.settings import COMPACT_INSTRUCTIONS, Settings

if TYPE_CHECKING:
    from pipecat.services.anthropic.llm import AnthropicLLMService


def keep_block(context: Context, covered: Sequence[Entry], block: dict[str, Any]) -> bool:
    """Journal a block, and put it in the place of what it covers. A null one changes nothing."""
    if not (block.get("content") or "").strip():
        return False
    block = {key: value for key, value in block.items() if value is not None}
    context.summarised(context.addresses(covered), untagged(block["content"]), "compaction", block)
    kept = LLMSpecificMessage("anthropic", {"role": "assistant", "content": [block]})
    context.replace(covered, [kept])
    context.forget_thinking()
    return True


def add_compaction(
    llm: "AnthropicLLMService",
    context: LLMContext | Recorder,
    *,
    trigger: int = 80_000,
    instructions: str = COMPACT_INSTRUCTIONS,
    clear_tools_trigger: int = 50_000,
    clear_tools_keep: int = 5,
) -> None:
    """Give a Pipecat service server-side compaction and tool clearing, and keep its summaries.

    Pass the bot's context, or its `Recorder` if it has one, so that summaries are journalled.
    """
    try:
        settings = Settings(
            compact_trigger=trigger,
            compact_instructions=instructions,
            clear_tools_trigger=clear_tools_trigger,
            clear_tools_keep=clear_tools_keep,
        )
    except ValidationError as error:
        problem = error.errors()[0]
        raise SettingError(f"{problem['loc'][0]}: {problem['msg']}") from None
    # Pipecat overwrites `betas` and drops the block, and this private method sees both.
    create: Any = getattr(llm, "_create_message_stream", None)
    if not create:
        raise SettingError(f"Compaction needs an AnthropicLLMService, not {type(llm).__name__}.")

    async def create_with_compaction(api_call: Any, params: dict[str, Any]) -> AsyncIterator[Any]:
        own = params.get("context_management", {}).get("edits", [])
        ours = edits.context_management(settings)["edits"]
        added = [edit for edit in ours if edit["type"] not in {one["type"] for one in own}]
        params["context_management"] = {"edits": own + added}
        params["betas"] = [*params.get("betas", ()), *edits.betas(settings)]
        recorder = (
            context
            if isinstance(context, Recorder)
            else Recorder(context, incognito=True, zone=UTC)
        )
        sent = [entry for entry in recorder.context.messages if role_of(entry) != "system"]
        return _keeping(await create(api_call, params), recorder.editor, sent)

    llm._create_message_stream = create_with_compaction  # type: ignore[method-assign]


async def _keeping(stream: Any, context: Context, sent: list[Entry]) -> AsyncIterator[Any]:
    async with stream:
        async for event in stream:
            if event.type == "content_block_delta" and event.delta.type == "compaction_delta":
                keep_block(context, sent, event.delta.to_dict() | {"type": "compaction"})
            yield event
