"""What runs where, for the page's settings."""

from fastapi import APIRouter
from pydantic import BaseModel

from context_engine.http.dependencies import Asking
from context_engine.language import catalogue
from voice.conversation.shared import Shared
from voice.speech.services import Speech


class System(BaseModel):
    """`lines` are those that the server prints at its start, without paths of its machine."""

    lines: list[str]
    local: bool
    sample: str | None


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
        return System(
            lines=lines,
            local=not any(one.vendor or one.remote() for one in settings.providers),
            sample=None if settings.speaking == "off" else sample,
        )

    return routes
