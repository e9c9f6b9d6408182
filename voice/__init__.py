"""The live call and the `annie` command. The names here also serve other Pipecat bots."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import context_engine  # noqa: F401 (which keeps the released module paths importable)

if TYPE_CHECKING:
    from voice.llm.compaction import add_compaction
    from voice.recall import Recall
    from voice.recorder import Recorder

__all__ = ["Recall", "Recorder", "add_compaction"]

_HOMES = {"Recall": "recall", "Recorder": "recorder", "add_compaction": "llm.compaction"}


def __getattr__(name: str) -> Any:
    # On first use, so that the quick commands do not import Pipecat.
    if name not in _HOMES:
        raise AttributeError(f"module 'voice' has no attribute {name!r}")
    return getattr(import_module(f"voice.{_HOMES[name]}"), name)
