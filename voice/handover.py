"""Settings as one process hands them to another."""

import json

from pydantic import SecretStr

from voice.settings import Settings


def revealed(settings: Settings, *, defaults: bool) -> dict[str, object]:
    """Each variable's value as JSON data, secrets included. Paths are absolute."""
    values = settings.model_dump(by_alias=True, exclude_unset=not defaults)
    text = json.dumps(
        values,
        default=lambda one: one.get_secret_value() if isinstance(one, SecretStr) else str(one),
    )
    return dict(json.loads(text))
