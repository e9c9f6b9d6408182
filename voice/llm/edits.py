"""The `context_management` that Claude is sent."""

from typing import Any

from voice.settings import Settings

EDITING_BETA = "context-management-2025-06-27"
COMPACTION_BETAS = {"server": "compact-2026-01-12", "background": "compact-2026-09-04"}


def summary_instructions(settings: Settings) -> str:
    # Ours replace the default prompt whole, and a summariser that calls a tool writes nothing.
    rules = "Call no tool. Write the summary between <summary></summary> tags."
    return f"{settings.compact_instructions}\n\n{rules}"


def context_management(settings: Settings, *, compacts: bool = True) -> dict[str, Any]:
    """The edits, in the order that the API requires."""
    edits: list[dict[str, Any]] = []
    if settings.thinking:  # a 400 without thinking
        keep = {"type": "thinking_turns", "value": 1}
        edits.append({"type": "clear_thinking_20251015", "keep": keep})
    edits.append(
        {
            "type": "clear_tool_uses_20250919",
            "trigger": {"type": "input_tokens", "value": settings.clear_tools_trigger},
            "keep": {"type": "tool_uses", "value": settings.clear_tools_keep},
        }
    )
    if compacts and settings.compact_mode == "server":
        edits.append(
            {
                "type": "compact_20260112",
                "trigger": {"type": "input_tokens", "value": settings.compact_trigger},
                "instructions": summary_instructions(settings),
            }
        )
    return {"edits": edits}


def betas(settings: Settings, *, compacts: bool = True) -> list[str]:
    compaction = COMPACTION_BETAS.get(settings.compact_mode) if compacts else None
    return [EDITING_BETA, *filter(None, [compaction])]
