"""What Annie installs and runs for herself where nothing is configured."""

from context_engine.embedded.status import checks, pending

__all__ = ["checks", "pending"]
