"""What a start would still download, and whether it could. Nothing here downloads or starts."""

from contextlib import suppress

from context_engine.embedded import ollama, ollama_server, smollm
from context_engine.embedded.postgres import POSTGRES
from context_engine.embedded.programs import is_installed
from context_engine.errors import AnnieError
from context_engine.settings import EngineSettings

__all__ = ["pending"]


def pending(settings: EngineSettings, *, chat: bool) -> list[tuple[str, int]]:
    """Names and megabytes. A model whose size only Ollama's library knows is left out."""
    programs = [] if settings.database_url else [POSTGRES]
    models = []
    if chat:
        with suppress(AnnieError):  # the start itself reports it
            host, name = ollama.find_server(settings), ollama.wanted(settings)
            programs += [] if host else [ollama_server.program()]
            if not ollama.has_model(settings, host, name):
                if small := smollm.find(name):
                    models.append((small.name, small.size_mb))
                elif name == ollama.LARGE:
                    models.append((name, ollama.LARGE_MB))
    missing = [program for program in programs if not is_installed(program, settings.cache)]
    return [(program.name, program.size_mb) for program in missing] + models
