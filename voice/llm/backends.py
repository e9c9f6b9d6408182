"""Opening the chosen model for calls."""

from contextlib import AbstractAsyncContextManager

from voice.llm.chat import Backend
from voice.settings import Settings


def open_backend(settings: Settings) -> AbstractAsyncContextManager[Backend]:
    """Connect to the model, and check that it answers. Raises AnnieError if it cannot be used."""
    if settings.backend == "claude":
        from voice.llm.claude import Claude

        return Claude.open(settings)
    from voice.llm.ollama import Ollama

    return Ollama.open(settings)
