"""What runs where, for the page's settings."""

import re
from typing import cast

from fastapi import APIRouter
from pydantic import BaseModel

from context_engine.http.dependencies import Asking
from context_engine.language import catalogue
from voice.conversation.shared import Shared
from voice.settings import TTS
from voice.speech.providers.base import Voice
from voice.speech.services import Speech

_SETTING = re.compile(r"^Compaction .*?LLM_BACKEND=\S+")


class System(BaseModel):
    """`lines` are those that the server prints at its start, without paths of its machine."""

    lines: list[str]
    local: bool
    sample: str | None
    voices: list[str]


def router(shared: Shared, speech: Speech) -> APIRouter:
    routes, settings = APIRouter(prefix="/api"), shared.settings

    @routes.get("/system")
    async def system(asker: Asking) -> System:
        """The services in use and the compaction triggers. `local`: no service is elsewhere."""
        store = "a PostgreSQL server" if settings.database_url else "PostgreSQL on this machine"
        lines = [*speech.describe(), *shared.backend.describe()]
        lines += [f"Memory: {settings.memory}, in {store}"]
        if shared.tools:
            lines += [f"Tools: {len(shared.tools)} from outside, which get what the model asks"]
        sample = catalogue.say(asker.language, "call.greeting", name=settings.name)
        language = asker.language.partition("-")[0]
        voices = cast(Voice, settings.provider(TTS)).suggested
        return System(
            lines=[_SETTING.sub("Long talks:", line) for line in lines],
            local=not any(one.vendor or one.remote() for one in settings.providers),
            sample=None if settings.speaking == "off" else sample,
            voices=sorted(voices, key=lambda name: language not in re.split("[-_]", name)),
        )

    return routes
