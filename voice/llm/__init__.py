"""The language models behind a call, and keeping their context within bounds."""

from voice.llm.backend import checks, open_backend

__all__ = ["checks", "open_backend"]
