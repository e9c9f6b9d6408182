"""What `annie config` shows."""

import re
from typing import Any

from pydantic import SecretStr

from voice.llm import edits, window_chat
from voice.settings import Settings

MASK = "********"


def overview(settings: Settings) -> dict[str, Any]:
    """Each variable's value in effect and its source, and what Claude would be sent."""
    worked_out = {
        "llm_backend": settings.backend,
        "stt": settings.hearing,
        "tts": settings.speaking,
        "timezone": settings.zone().key,
    }
    edited = settings.model.edits_context
    return {
        "settings": {
            variable: {
                "value": _masked(worked_out.get(field) or getattr(settings, field)),
                "source": settings.source(variable),
            }
            for variable, field in settings.variables().items()
        },
        "context_management": edits.context_management(settings) if edited else None,
        "notes": [*(edits if edited else window_chat).explain(settings), *settings.notes()],
    }


def _masked(value: object) -> object:
    if isinstance(value, SecretStr):
        return MASK
    if isinstance(value, str):
        return re.sub(r"(^|//)[^/\s]*:[^/\s]*@", rf"\1{MASK}@", value)  # a password in an address
    return value
