"""Reading settings from the environment and `.env` files, as people really write them."""

import difflib
import io
import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Self

import platformdirs
from dotenv.parser import parse_stream
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationError,
)
from pydantic_core import ErrorDetails

from context_engine.errors import SettingError
from transcripts.text import decode

MAX_ENV_FILE_BYTES = 1_000_000
_QUOTES = ('""', "''", "“”", "‘’")


def _count(value: object) -> object:
    if not isinstance(value, str):
        return value
    if re.fullmatch(r"-?(\d+|\d{1,3}([,_\s']\d{3})+)", value):
        return int(re.sub(r"[^-\d]", "", value))
    if thousands := re.fullmatch(r"(\d+(?:\.\d{1,3})?)\s*[kK]", value):
        return round(float(thousands[1]) * 1000)
    raise ValueError("should be a whole number, written like 80000, 80_000, 80,000 or 80k")


def _place(path: Path) -> Path:
    """Expand a leading `~` or `$NAME`, which no shell has done for a line of a `.env` file."""
    first, slash, rest = str(path).partition("/")
    if first.startswith(("~", "$")):
        expanded = os.path.expandvars(os.path.expanduser(first))  # noqa: PTH111 (never raises)
        if not expanded or expanded.startswith(("~", "$")):
            raise ValueError(f"{first} is not known here. Write the whole path.")
        first = expanded
    return Path(first + slash + rest).absolute()


Count = Annotated[int, BeforeValidator(_count)]
Folder = Annotated[Path, AfterValidator(_place)]
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


def _default_folder(for_root: str, for_others: Path) -> Path:
    # PostgreSQL will not run as root, and the user it runs as cannot enter root's home.
    return Path(for_root) if sys.platform == "linux" and os.geteuid() == 0 else for_others


def _default_home() -> Path:
    return _default_folder("/var/lib/annie", platformdirs.user_data_path("annie"))


class Environment(BaseModel):
    """Base of the settings: field `x` is the variable `ANNIE_X`, unless it has an alias."""

    model_config = ConfigDict(
        alias_generator=lambda name: f"ANNIE_{name.upper()}",
        validate_by_name=True,
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        hide_input_in_errors=True,
    )

    home: Folder = Field(default_factory=_default_home)
    cache: Folder = Field(
        default_factory=lambda: _default_folder(
            "/var/cache/annie", platformdirs.user_cache_path("annie")
        )
    )

    _sources: dict[str, str] = PrivateAttr(default_factory=dict)

    @classmethod
    def load(cls, environ: Mapping[str, str] | None = None) -> Self:
        """Read the environment, then `./.env`, then `$ANNIE_HOME/.env`; the first value wins."""
        values: dict[str, str] = {}
        sources: dict[str, str] = {}

        def take(pairs: Mapping[str, str], source: str) -> None:
            for name, raw in pairs.items():
                if name not in values and (value := _unquote(raw)):
                    values[name], sources[name] = value, source

        take(os.environ if environ is None else environ, "environment")
        take(_read_env_file(Path(".env")), "./.env")
        with suppress(ValueError):  # reported below, with any other wrong values
            home = _place(Path(values.get("ANNIE_HOME") or _default_home()))
            take(_read_env_file(home / ".env") | {"ANNIE_HOME": ""}, str(home / ".env"))

        known = cls.variables()
        try:
            settings = cls.model_validate({name: values[name] for name in values.keys() & known})
        except ValidationError as error:
            problems = [cls._explain(problem, sources) for problem in error.errors()]
            raise SettingError("\n".join(problems)) from None
        settings._sources = sources
        return settings

    @classmethod
    def variables(cls) -> dict[str, str]:
        """Each variable's name, with the field that holds it."""
        return {str(field.alias): name for name, field in cls.model_fields.items()}

    def source(self, variable: str) -> str:
        """Where a variable's value came from."""
        return self._sources.get(variable, "default")

    def unknown_variables(self) -> list[str]:
        """A warning for each `ANNIE_` name that is set but means nothing."""
        known = {name.removeprefix("ANNIE_"): name for name in self.variables()}
        return [
            f"{name} ({source}) is not a setting. Did you mean {known[nearest]}?"
            for name, source in self._sources.items()
            if name.upper().startswith("ANNIE_") and name not in known.values()
            for nearest in difflib.get_close_matches(name.upper()[6:], known, n=1, cutoff=0)
        ]

    @classmethod
    def _explain(cls, problem: ErrorDetails, sources: Mapping[str, str]) -> str:
        message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
        if not problem["loc"]:
            return message
        name = str(problem["loc"][0])
        rules: list[Any] = cls.model_fields[cls.variables()[name]].metadata
        limits = {key: getattr(r, key) for r in rules for key in ("ge", "le") if hasattr(r, key)}
        if len(limits) == 2:
            allowed = f"from {limits['ge']:,} to {limits['le']:,}"
            message = f"should be {allowed}" if "than" in message else f"{message} ({allowed})"
        return f"{name} ({sources[name]}): {message}"


def _unquote(value: str) -> str:
    value = value.strip().strip("\ufeff\u200b")
    return value[1:-1].strip() if len(value) > 1 and value[0] + value[-1] in _QUOTES else value


def _read_env_file(path: Path) -> dict[str, str]:
    try:
        if path.is_dir():  # a common name for a virtual environment
            return {}
        with path.open("rb") as file:
            data = file.read(MAX_ENV_FILE_BYTES + 1)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise SettingError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_ENV_FILE_BYTES:
        raise SettingError(f"{path} is over {MAX_ENV_FILE_BYTES:,} bytes: is it a settings file?")
    try:
        text = decode(data)
    except ValueError as error:
        raise SettingError(f"{path} {error}.") from None

    values = {}
    for entry in parse_stream(io.StringIO(text)):
        if entry.error or (entry.key and entry.value is None):
            raw = entry.original.string
            line = entry.original.line + raw[: len(raw) - len(raw.lstrip())].count("\n")
            raise SettingError(f"{path}, line {line}: expected NAME=value, with quotes closed.")
        if entry.key and entry.value:
            values[entry.key.upper()] = entry.value
    return values
