"""The Anthropic API."""

from collections.abc import Mapping

from context_engine.providers import ModelProvider
from context_engine.settings import EngineSettings


class Claude(ModelProvider[EngineSettings]):
    key, vendor = "ANTHROPIC_API_KEY", "anthropic"

    def cost_usd(self, usage: Mapping[str, float]) -> float:
        prices = {"input": 1, "output": 5, "cache_read": 0.1, "cache_write": 1.25}
        return sum(
            usage.get(f"{kind}_tokens", 0) * (getattr(self.settings, f"price_{kind}") or usd) / 1e6
            for kind, usd in prices.items()
        )
