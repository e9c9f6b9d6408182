"""The language models behind a call, and keeping their context within bounds."""

from voice.llm.backends import open_backend

__all__ = ["open_backend"]
