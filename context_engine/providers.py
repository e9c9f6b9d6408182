"""What every provider, of a model or of speech, says about itself."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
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

    @property
    def billed(self) -> bool:
        """Whether its requests cost money."""
        return self.vendor is not None

    def remote(self) -> list[str]:
        """The variables whose values would send data off this machine. A vendor always does."""
        return []

    def notes(self) -> list[str]:
        """What to tell the user of these settings, at start and in `annie config`."""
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


class ModelProvider(Provider[S]):
    """A service of language models."""

    edits_context: ClassVar[bool] = False
    """Whether it takes Anthropic's `context_management`."""
    trusted: ClassVar[bool] = False
    """Whether its models may end facts without qualifying first."""

    @property
    def shared(self) -> bool:
        """Whether it serves one request at a time, so that a job would be in a call's way."""
        return False

    def connect(self) -> AbstractAsyncContextManager[Any]:
        """Yield its `models.client.Client`. Raises AnnieError if it cannot be used."""
        raise NotImplementedError


@dataclass(frozen=True)
class Registry:
    """The providers that one setting can name, each as `module:Class`. The first is the default."""

    field: str
    homes: Mapping[str, str]
    other: str | None = None
    """The provider for a value of the form `module:function`, if the setting takes one."""

    def named(self, value: str) -> str:
        """The setting's validator."""
        if self.other and ":" in value:
            return value
        if value.lower() not in self.homes:
            *some, last = [*map(repr, self.homes), *(["module:function"] if self.other else [])]
            raise ValueError(f"should be {', '.join(some)} or {last}")
        return value.lower()

    def load(self, name: str) -> type[Provider[Any]]:
        provider: type[Provider[Any]] = resolve_name(self.homes.get(name) or self.other or name)
        return provider

    def vendors(self) -> dict[str, type[Provider[Any]]]:
        """The providers that a key alone chooses, by name."""
        return {name: one for name in self.homes if (one := self.load(name)).vendor}
