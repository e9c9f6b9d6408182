"""What the conversations of one process have in common."""

from dataclasses import dataclass, field

from context_engine.engine import Engine
from voice.conversation.budget import Budget
from voice.conversation.metrics import CallMetrics
from voice.llm.chat import Backend
from voice.settings import Settings
from voice.tools import Tool


@dataclass
class Shared:
    settings: Settings
    engine: Engine
    backend: Backend
    tools: list[Tool] = field(default_factory=list)
    """The outside ones."""

    def __post_init__(self) -> None:
        self.budget, self.metrics = Budget(self.settings, self.engine), CallMetrics()
