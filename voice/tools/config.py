"""Reading ANNIE_MCP_CONFIG: the `mcpServers` JSON that other MCP clients use."""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

import json5
from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    model_validator,
)

from context_engine.errors import SettingError
from context_engine.settings import is_local
from transcripts.text import decode

MAX_BYTES = 10_000_000
MAX_SERVERS = 100


def _expand(value: object) -> object:
    def variable(match: re.Match[str]) -> str:
        found = os.environ.get(match[1]) or match[2]
        if found is None:
            raise ValueError(f"needs the variable {match[1]}, which is not in the environment")
        return found

    if isinstance(value, int | float):
        return json.dumps(value)
    if isinstance(value, str):
        return re.sub(r"\$\{(?:env:)?(\w+)(?::-([^{}]*))?\}", variable, value)
    return value


Text = Annotated[str, BeforeValidator(_expand)]
Trimmed = Annotated[Text, AfterValidator(str.strip)]


class ServerConfig(BaseModel):
    """One server. Keys that only other clients use are ignored."""

    command: Trimmed = ""
    args: list[Text] = []
    env: dict[str, Text] = {}
    cwd: Text = "."
    url: Trimmed = Field("", validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, Trimmed] = {}
    type: str = Field("", validation_alias=AliasChoices("type", "transport"))
    excluded: list[str] = Field([], validation_alias=AliasChoices("disabledTools", "excludeTools"))

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError('should have either a "command" or a "url"')
        url = urlsplit(self.url)
        if self.url and not (url.scheme in ("http", "https") and url.hostname):
            raise ValueError("should have an http:// or https:// url")
        if not all(value.isascii() and value.isprintable() for value in self.headers.values()):
            raise ValueError("has a header with a line break or a character outside ASCII")
        return self


def read_servers(path: Path, *, local_only: bool) -> dict[str, ServerConfig]:
    """The servers that are switched on, by name."""

    def wrong(problem: str) -> SettingError:
        return SettingError(f"ANNIE_MCP_CONFIG ({path}): {problem}.")

    try:
        document = _parse(path)
    except OSError as error:
        raise wrong(f"cannot be read: {error.strerror}") from None
    except RecursionError:
        raise wrong("is nested too deeply") from None
    except ValueError as error:
        raise wrong(str(error)) from None

    match document:
        case {"mcpServers": dict(entries)} | {"servers": dict(entries)}:
            if len(entries) > MAX_SERVERS:
                raise wrong(f"lists more than {MAX_SERVERS} servers")
        case _:
            raise wrong('should look like {"mcpServers": {"name": {"command": "..."}}}')

    servers = {}
    for name, entry in entries.items():
        if not isinstance(entry, dict):
            raise wrong(f"server {name!r} should be an object")
        if entry.get("disabled") in (True, "true") or entry.get("enabled") in (False, "false"):
            continue
        try:
            server = ServerConfig.model_validate({k: v for k, v in entry.items() if v is not None})
        except ValidationError as error:
            first = error.errors()[0]
            message = first["msg"].removeprefix("Value error, ").removeprefix("Input ")
            place = "".join(f"{key}: " for key in first["loc"][:1])
            raise wrong(f"server {name!r}: {place}{message}") from None
        if local_only and server.url and not is_local(server.url):
            raise wrong(
                f"ANNIE_LOCAL_ONLY is on, but server {name!r} would send data off this machine. "
                "Disable one or the other"
            )
        server.cwd = str(path.parent / Path(server.cwd).expanduser())
        servers[name] = server
    return servers


def _parse(path: Path) -> Any:
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ValueError(f"is over {MAX_BYTES:,} bytes")
    text = decode(data)
    if '"' not in text:  # a word processor has curled every quote
        text = text.replace("“", '"').replace("”", '"')
    try:
        document = json5.loads(text, allow_duplicate_keys=False)
    except ValueError as error:
        raise ValueError(f"is not JSON ({str(error).replace('<string>:', 'line ')})") from None
    return json.loads(json.dumps(document))  # json5 leaves an escaped emoji in two halves
