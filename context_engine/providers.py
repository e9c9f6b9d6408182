"""What every provider, of a model or of speech, says about itself."""

from collections.abc import Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, ClassVar, Generic, TypeVar

from context_engine.check import Check

S = TypeVar("S")


class Provider(Generic[S]):
    """A service that a setting can name. Importing its module must load no SDK."""

    key: ClassVar[str | None] = None
    """The variable without which it cannot be used."""
    vendor: ClassVar[str | None] = None
    """Set if the key alone chooses it. A home that has only run locally notes it by this name."""

    def __init__(self, settings: S) -> None:
        self.settings = settings

    def remote(self) -> list[str]:
        """The variables whose values would send data off this machine."""
        return []

    def downloads(self) -> list[tuple[str, int]]:
        """The name and megabytes of each thing that a start would still fetch."""
        return []

    async def checks(self) -> list[Check]:
        """Its lines of `annie doctor`. They download nothing."""
        return []

    def cost_usd(self, usage: Mapping[str, float]) -> float:
        """The price of its part of a turn or a job."""
        return 0.0


@dataclass(frozen=True)
class Registry:
    """The providers that one variable can name, each as `module:Class`. The first needs no key."""

    variable: str
    homes: Mapping[str, str]

    def load(self, name: str) -> type[Provider[Any]]:
        provider: type[Provider[Any]] = resolve_name(self.homes[name])
        return provider
