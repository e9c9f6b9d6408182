"""The old way to open Claude."""

from voice.llm.backend import open_backend


class Claude:
    open = staticmethod(open_backend)
