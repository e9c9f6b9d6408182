"""Remembering and forgetting, for requests that no template takes."""

from dataclasses import replace

from voice.skills.forget import Forget
from voice.skills.remember import Remember
from voice.skills.skill import Result, Said, Scene, Skill


class Keeping(Skill):
    name, everyday = "keeping", False

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._forget = Forget(scene.engine.forgetting, scene.memory, scene.flush)
        self._remember = Remember(scene.memory, scene.settings.name)
        self._forgot: Result | None = None

    async def observe(self, said: Said) -> None:
        self._forgot = await self._forget.hear(said)

    async def hear(self, said: Said) -> Result | None:
        result = self._forgot or await self._remember.hear(said)
        return result and replace(result, changed=not result.say)
