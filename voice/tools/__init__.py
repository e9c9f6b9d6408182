"""Tools that the model may call: where outside ones come from, and the gate before them all."""

from voice.tools.outside import checks, outside_tools
from voice.tools.toolbox import Outcome, Tool, Toolbox

__all__ = ["Outcome", "Tool", "Toolbox", "checks", "outside_tools"]
