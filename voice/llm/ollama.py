"""The old way to open Ollama."""

from voice.llm.backend import open_backend


class Ollama:
    open = staticmethod(open_backend)
