"""The `context_management` that Claude is sent."""

from typing import Any

from voice.settings import Settings

NO_COMPACTION = "{} has no compaction, so Annie writes a rolling summary instead."
EDITING_BETA = "context-management-2025-06-27"
COMPACTION_BETAS = {"server": "compact-2026-01-12", "background": "compact-2026-09-04"}


def summary_instructions(settings: Settings) -> str:
    # Ours replace the default prompt whole, and a summariser that calls a tool writes nothing.
    rules = "Call no tool. Write the summary between <summary></summary> tags."
    return f"{settings.compact_instructions}\n\n{rules}"


def context_management(settings: Settings, *, compacts: bool = True) -> dict[str, Any]:
    """The edits, in the order that the API requires."""
    edits: list[dict[str, Any]] = []
    least = min(5000, settings.clear_tools_trigger // 10)
    if settings.thinking:  # a 400 without thinking
        keep = {"type": "thinking_turns", "value": 1}
        edits.append({"type": "clear_thinking_20251015", "keep": keep})
    edits.append(
        {
            "type": "clear_tool_uses_20250919",
            "trigger": {"type": "input_tokens", "value": settings.clear_tools_trigger},
            "keep": {"type": "tool_uses", "value": settings.clear_tools_keep},
            # Each clearing breaks the prompt cache, so it waits until it is worth that.
            "clear_at_least": {"type": "input_tokens", "value": least},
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


def fields(settings: Settings, *, compacts: bool) -> dict[str, Any]:
    """What every turn's request carries."""
    return {
        "context_management": context_management(settings, compacts=compacts),
        "betas": betas(settings, compacts=compacts),
    }


def explain(settings: Settings, *, compacts: bool = True) -> list[str]:
    """What compaction will do, and a warning for each way in which the triggers clash."""
    trigger, clearing = settings.compact_trigger, settings.clear_tools_trigger
    past = f"past {trigger:,} tokens"
    does = {
        "server": f"server; the turn that goes {past} waits while Claude summarises the history",
        "background": f"background; {past} a summary is written beside the call, with no wait",
        "off": "off; the history grows until the model's window is full, and then replies fail",
    }[settings.compact_mode]
    compacting = settings.compact_mode != "off"
    if compacting and not compacts:
        does = f"{NO_COMPACTION.format(settings.claude_model)[:-1]}, {past}"
    lines = [
        f"Compaction: {does}. Tool results but the last {settings.clear_tools_keep} "
        f"are cleared past {clearing:,} tokens."
    ]
    if compacting and clearing >= trigger:
        lines.append(
            f"Warning: ANNIE_CLEAR_TOOLS_TRIGGER ({clearing:,}) is not below ANNIE_COMPACT_TRIGGER "
            f"({trigger:,}), so a summary comes before tool results are ever cleared. Lower it."
        )
    if not compacting and "compact_trigger" in settings.model_fields_set:
        lines.append("Warning: ANNIE_COMPACT_TRIGGER does nothing while ANNIE_COMPACT_MODE is off.")
    return lines


def betas(settings: Settings, *, compacts: bool = True) -> list[str]:
    compaction = COMPACTION_BETAS.get(settings.compact_mode) if compacts else None
    return [EDITING_BETA, *filter(None, [compaction])]
