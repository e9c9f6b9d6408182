"""What Annie installs and runs for herself where nothing is configured."""

from context_engine.embedded.status import pending

__all__ = ["pending"]
