"""The Context Engine's settings. The voice adds its own on top."""

import ipaddress
import re
import zoneinfo
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, cast
from urllib.parse import parse_qs, urlsplit

import tzlocal
from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from context_engine.environment import AnyCase, Count, Environment, Folder
from context_engine.providers import ModelProvider, Provider, Registry

LANGUAGE = r"^([a-z]{2,3}(-[a-z0-9]{2,8})?|multi)$"
MODELS = Registry(
    "llm_backend",
    {
        "ollama": "context_engine.models.ollama:Ollama",
        "claude": "context_engine.models.claude:Claude",
        "openai": "context_engine.models.openai:OpenAI",
    },
)


def zone(name: str) -> zoneinfo.ZoneInfo:
    """The IANA time zone of that name, in any letter case."""
    with suppress(zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        return zoneinfo.ZoneInfo(name)
    for known in zoneinfo.available_timezones():
        if known.lower() == name.lower():
            return zoneinfo.ZoneInfo(known)
    raise ValueError("should be an IANA time zone, such as Europe/Lisbon")


def _language(code: str) -> str:
    if not re.fullmatch(LANGUAGE, code):
        raise ValueError("should be a code, such as en, de (German), es, fr or pt-br, or multi")
    return code


def is_local(address: str) -> bool:
    """Whether a URL or `host:port` stays on this machine. A Unix socket does."""
    url = urlsplit(address if "//" in address else f"//{address}")
    host = url.hostname or parse_qs(url.query).get("host", ["localhost"])[0]
    with suppress(ValueError):
        ip = ipaddress.ip_address(host)
        return ip.is_loopback or ip.is_unspecified
    return host == "localhost" or host.startswith(("/", "%2f", "%2F"))


def _key(key: SecretStr) -> SecretStr:
    if not all("!" <= character <= "~" for character in key.get_secret_value()):
        raise ValueError("holds a space or a character that no key has; paste it again")
    return key


def _web_url(url: str) -> str:
    if urlsplit(url).scheme not in ("http", "https") or not urlsplit(url).hostname:
        raise ValueError("should be an http:// or https:// address")
    return url


def origins(urls: str) -> str:
    """A comma-separated list of addresses, each reduced to its origin as a browser writes it."""
    found = []
    for url in (urlsplit(_web_url(part.strip())) for part in urls.split(",")):
        if "@" in url.netloc or "*" in url.netloc or not url.netloc.isascii():
            raise ValueError("should name each host in full and in ASCII, with no password")
        usual = {"http": 80, "https": 443}[url.scheme]
        host = url.netloc.lower().removesuffix(f":{usual}" if url.port == usual else "")
        found.append(f"{url.scheme}://{host}")
    return ",".join(found)


Key = Annotated[SecretStr, AfterValidator(_key)]
WebUrl = Annotated[str, AfterValidator(_web_url)]


class EngineSettings(Environment):
    """Where memory lives, and which language model serves it."""

    registries: ClassVar[tuple[Registry, ...]] = (MODELS,)

    database_url: SecretStr | None = None
    database_direct_url: SecretStr | None = None
    timezone: Annotated[str, AfterValidator(lambda name: zone(name).key)] | None = None
    name: str = Field("Annie", max_length=60)
    language: Annotated[str, AfterValidator(_language), AnyCase] = "en"
    local_only: bool = False
    public_url: Annotated[str, AfterValidator(origins)] | None = None
    tls_cert: Folder | None = None
    tls_key: Folder | None = None

    llm_backend: Annotated[str, AfterValidator(MODELS.named)] | None = Field(
        None, alias="LLM_BACKEND"
    )
    anthropic_api_key: Key | None = Field(None, alias="ANTHROPIC_API_KEY")
    anthropic_base_url: WebUrl = Field("https://api.anthropic.com", alias="ANTHROPIC_BASE_URL")
    anthropic_workspace_id: str | None = Field(None, alias="ANTHROPIC_WORKSPACE_ID")
    claude_model: str = "claude-haiku-5-5"
    ollama_host: str | None = Field(None, alias="OLLAMA_HOST")
    ollama_private: bool = False
    ollama_model: str | None = None
    ollama_context: Count = Field(8192, ge=1024, le=1_048_576)
    openai_base_url: WebUrl = Field("https://api.openai.com/v1", alias="OPENAI_BASE_URL")
    openai_api_key: Key | None = Field(None, alias="OPENAI_API_KEY")
    openai_model: str | None = None
    openai_context: Count | None = Field(None, ge=1024, le=10_000_000)

    memory: Annotated[Literal["on", "review", "read-only", "off"], AnyCase] = "on"
    encryption_key: SecretStr | None = Field(None, min_length=16)
    audit_days: int = Field(365, ge=1, le=36_500)
    briefing_chars: Count = Field(8000, ge=200, le=200_000)
    embedding_model: str = "Xenova/all-MiniLM-L6-v2"
    distill: Annotated[Literal["on", "off", "all"], AnyCase] = "on"
    trust_model: Annotated[Literal["auto", "on", "off"], AnyCase] = "auto"
    notify_url: SecretStr | None = None
    retention_days: int | None = Field(None, ge=1, le=36_500)
    dumps_kept: int = Field(7, ge=0, le=3650)
    watch: bool = True
    rescan_seconds: float = Field(10, ge=0.05, le=86_400)
    daily_budget: float | None = Field(None, ge=0, le=1_000_000)
    price_input: float | None = Field(None, ge=0, le=1000)
    price_output: float | None = Field(None, ge=0, le=1000)
    price_cache_read: float | None = Field(None, ge=0, le=1000)
    price_cache_write: float | None = Field(None, ge=0, le=1000)
    price_stt: float | None = Field(None, ge=0, le=1000)
    price_tts: float | None = Field(None, ge=0, le=1000)

    @field_validator("database_url", "database_direct_url")
    @classmethod
    def _postgres_url(cls, url: SecretStr | None) -> SecretStr | None:
        if url and urlsplit(url.get_secret_value()).scheme not in ("postgres", "postgresql"):
            raise ValueError("should look like postgresql://user:password@host:5432/database")
        return url

    @model_validator(mode="after")
    def _services_agree(self) -> Self:
        chosen = {self._variable(one): self.provider(one) for one in self.registries}
        if self.local_only:
            database = self.database_url.get_secret_value() if self.database_url else ""
            direct = self.database_direct_url
            self._refuse_remote(
                **{variable: bool(one.vendor) for variable, one in chosen.items()}
                | {variable: True for one in chosen.values() for variable in one.remote()},
                ANNIE_DATABASE_URL=not is_local(database),
                ANNIE_DATABASE_DIRECT_URL=not is_local(direct.get_secret_value() if direct else ""),
            )
        if self.database_direct_url and not self.database_url:
            raise ValueError("ANNIE_DATABASE_DIRECT_URL needs ANNIE_DATABASE_URL.")
        if self.tls_key and not self.tls_cert:
            raise ValueError("ANNIE_TLS_KEY needs ANNIE_TLS_CERT.")
        for variable, one in chosen.items():
            if one.key and not self._value(one.key):
                raise ValueError(f"{variable}={self._value(variable)} needs {one.key}.")
        return self

    @staticmethod
    def _refuse_remote(**remote: bool) -> None:
        if names := " and ".join(name for name in remote if remote[name]):
            raise ValueError(
                f"ANNIE_LOCAL_ONLY is on, but {names} would send data off this machine. "
                "Unset one or the other."
            )

    @property
    def base_language(self) -> str:
        """The language without its region."""
        return self.language.partition("-")[0]

    @property
    def transcripts(self) -> Path:
        """The folder of journals, which holds a folder for each user."""
        return self.home / "transcripts"

    def chosen(self, registry: Registry) -> str:
        """The provider that is named, else a vendor whose key is set, else the default."""
        by_key = (
            name
            for name, one in registry.vendors().items()
            if self._value(one.key) and one.vendor not in self.kept_local
        )
        return getattr(self, registry.field) or next(by_key, next(iter(registry.homes)))

    def provider(self, registry: Registry) -> Provider[Any]:
        return registry.load(self.chosen(registry))(self)

    @property
    def providers(self) -> list[Provider[Any]]:
        """The provider in effect for each registry."""
        return [self.provider(registry) for registry in self.registries]

    @property
    def backend(self) -> str:
        """The name of the language model service in effect."""
        return self.chosen(MODELS)

    @property
    def model(self) -> ModelProvider[Any]:
        """The language model service in effect."""
        return cast("ModelProvider[Any]", self.provider(MODELS))

    @property
    def vendors(self) -> set[str]:
        """The cloud vendors in use."""
        return {one.vendor for one in self.providers if one.vendor}

    @cached_property
    def kept_local(self) -> set[str]:
        """The cloud vendors that a key alone does not switch on."""
        if not self.local_only:
            with suppress(OSError):
                return set((self.home / "kept-local").read_text().split())
            return set()
        return self._all_vendors()

    def note_vendors(self, used: set[str]) -> None:
        """Record which vendors calls use. A home that began with none waits to be told of each."""
        path = self.home / "kept-local"
        before = set() if used else self._all_vendors()
        with suppress(FileNotFoundError):
            before = set(path.read_text().split())
        if not path.exists() or before & used:
            path.write_text(" ".join(sorted(before - used)))

    def idle_keys(self) -> list[str]:
        """A line for each key that is set, but that the home or `local_only` leaves unused."""
        switches: dict[str | None, list[str]] = {}
        for registry in self.registries:
            for name, one in registry.vendors().items():
                idle = self._value(one.key) and one.vendor not in self.vendors
                if idle and not getattr(self, registry.field):
                    switches.setdefault(one.key, []).append(f"{self._variable(registry)}={name}")
        return [
            f"{key} is set but unused: ANNIE_LOCAL_ONLY is on."
            if self.local_only
            else f"{key} is set but unused: this home has run locally. "
            f"To use it, set {' and '.join(switch)}."
            for key, switch in switches.items()
        ]

    def notes(self) -> list[str]:
        """What to tell the user: idle keys, what the providers say, and what is sent out."""
        notes = [*self.idle_keys(), *(note for one in self.providers for note in one.notes())]
        if self.notify_url and not self.local_only:
            notes.append(
                "ANNIE_NOTIFY_URL is set: the words of a timer or reminder that no call takes "
                "go there, and so may leave this machine."
            )
        return notes

    def _all_vendors(self) -> set[str]:
        return {str(one.vendor) for each in self.registries for one in each.vendors().values()}

    def _variable(self, registry: Registry) -> str:
        return str(type(self).model_fields[registry.field].alias)

    def _value(self, variable: str | None) -> Any:
        return variable and getattr(self, self.variables()[variable])

    def zone(self, client: str | None = None) -> zoneinfo.ZoneInfo:
        """The time zone in effect: the setting, else the client's, else the machine's."""
        for name in filter(None, (self.timezone, client)):
            with suppress(ValueError):
                return zone(name)
        with suppress(LookupError, ValueError):
            return zone(tzlocal.get_localzone_name() or "UTC")
        return zone("UTC")
