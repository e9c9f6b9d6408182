"""Ollama, through its native client."""

from context_engine import embedded
from context_engine.providers import ModelProvider
from context_engine.settings import EngineSettings, is_local


class Ollama(ModelProvider[EngineSettings]):
    shared = True

    def remote(self) -> list[str]:
        remote = {
            "OLLAMA_HOST": not is_local(self.settings.ollama_host or ""),
            "ANNIE_OLLAMA_MODEL": (self.settings.ollama_model or "").endswith(("-cloud", ":cloud")),
        }
        return [variable for variable in remote if remote[variable]]

    def downloads(self) -> list[tuple[str, int]]:
        others = embedded.pending(self.settings, chat=False)
        return [one for one in embedded.pending(self.settings, chat=True) if one not in others]
