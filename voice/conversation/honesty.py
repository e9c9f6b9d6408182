"""Keeping a model to the truth about what was done: what it is told, and what it may say."""

from collections.abc import Sequence

from context_engine.language.catalogue import say
from context_engine.language.claims import Claims, Echoes
from voice import prompt
from voice.context import role_of, text_of
from voice.skills.skill import Scene

KEPT_DEEDS = 50

NOTHING_RAN = (
    "(Nothing has been done, since you called no tool. Call the tool now, or say that you can't.)"
)


def abilities(able: Sequence[str], *, by_tools: bool, outside: bool) -> str:
    """What the model is told that it can and cannot do. `able` is empty if skills are off."""
    beyond = "look up weather, news or prices, send messages, play music or control devices"
    if not able:
        beyond = f"set timers, alarms or reminders, keep lists, {beyond}"
    can = f"You can {', '.join(able)}" + (
        ", with your tools. " if by_tools else ", but only when asked in a few plain words. "
    )
    unless = "Unless one of your tools does it, you" if outside else "You"
    return (
        f"{can if able else ''}{unless} cannot {beyond}. "
        f"Never say that you have done something{' unless a tool did it' if by_tools else ''}."
    )


class Honesty:
    """Knows what has really been done in one conversation."""

    def __init__(self, scene: Scene) -> None:
        self._scene, self._deeds = scene, list[str]()
        self.acted = False
        """Whether anything was done in this turn."""

    def did(self, account: str) -> None:
        self._deeds = [*self._deeds[-KEPT_DEEDS:], account]
        self.acted = True

    def screen(self, briefing: str, *, wary: bool = False) -> "Screen":
        """The filters for the next response. If `wary`, it is spoken whole or not at all."""
        scene, language = self._scene, self._scene.memory.asker.language
        said = {
            role: [text_of(entry) for entry in scene.context.entries if role_of(entry) == role]
            for role in ("user", "assistant")
        }
        *before, request = said["user"][-2:] or [""]
        # "Yes, please" takes up what was asked or offered just before.
        if before and len(request.split()) <= 3 and "".join(said["assistant"][-1:]).endswith("?"):
            request = f"{before[0]}. {request}"
        claims = (
            None
            if self.acted
            else Claims(language, request, "\n".join(self._deeds), self._read(briefing))
        )
        echoes = None
        if scene.weak_model:
            last = [] if before == [request] else said["assistant"][-1:]
            echoes = Echoes(language, [*last, prompt.instructions(scene.settings), scene.told])
        return Screen(claims, echoes, wary=wary)

    def admission(self) -> str:
        """What she says in place of a false claim."""
        key = "try_plainly" if self._scene.settings.skills else "not_done"
        return say(self._scene.memory.asker.language, f"claims.{key}")

    def _read(self, briefing: str) -> str:
        entries = self._scene.context.entries
        read = [e for e in entries if role_of(e) in ("developer", "tool") and not e.get("is_error")]
        notes = [text for text in map(text_of, read) if text != NOTHING_RAN]
        return "\n".join(["", briefing, *notes[-KEPT_DEEDS:]])


class Screen:
    def __init__(self, claims: Claims | None, echoes: Echoes | None, *, wary: bool) -> None:
        self._claims, self._echoes = claims, echoes
        self._wary, self._held = wary, ""

    @property
    def claimed(self) -> bool:
        """Whether the response was stopped at a false claim."""
        return bool(self._claims and self._claims.stopped)

    @property
    def echoed(self) -> bool:
        return bool(self._echoes and self._echoes.dropped)

    def feed(self, text: str, *, last: bool = False) -> str:
        for one in filter(None, (self._echoes, self._claims)):
            text = one.feed(text) + (one.flush() if last else "")
        if self._wary:
            self._held += text
            return self._held if last and not self.claimed else ""
        return text
