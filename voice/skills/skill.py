"""What a skill is: requests as templates, the same actions as a tool, and fixed words for both."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from context_engine.asker import Asker
from context_engine.engine import Engine
from context_engine.language import catalogue
from context_engine.language.templates import Reader
from context_engine.language.wording import Slot, phrases, spelled, wordings
from context_engine.memory.call import Call
from transcripts.records import Address
from voice.context import Context
from voice.settings import Settings
from voice.tools import Tool


@dataclass(frozen=True)
class Said:
    """A message of the user's."""

    address: Address
    text: str
    after_reply: bool = True
    """Whether the message before it had been answered, so that this one can be a yes to that."""
    previous: Address | None = None
    """The user's message before it."""
    lead: str = ""
    """The remark that led up to the request: "We're out of jam" before "put it on the list"."""
    last: "Result | None" = None
    """What a skill did last, if that is recent enough to be "that"."""
    by_tool: bool = False
    """Whether the model asks on the user's behalf."""


@dataclass(frozen=True)
class Result:
    """What came of a request."""

    say: str = ""
    """Fixed words, which are the whole reply."""
    note: str = ""
    """What the model is told, beyond those words."""
    changed: bool = False
    """Whether something was committed. Even from a tool, the words are then spoken as they are."""
    final: bool = False
    """Whether a tool's words are spoken as they are, though nothing changed."""
    then: Callable[[Said], Awaitable["Result | None"]] | None = None
    """Takes the next message as the answer to these words, or returns None if it is none."""
    undo: Callable[[], Awaitable["Result"]] | None = None
    about: Any = None
    """Whatever the skill needs in order to know what "that" means next."""
    silent: bool = False
    """Whether the right reply is none."""
    action: str = ""
    """`skill.action`, which is filled in for the skill."""


@dataclass(frozen=True)
class Offer:
    """A skill's actions as one tool. Its arguments are words, which go through the same readers."""

    name: str
    description: str
    actions: Sequence[str]
    slots: Mapping[str, str] = field(default_factory=dict)
    """What the model is told of each."""


@dataclass
class Scene:
    """What a skill may use of its conversation."""

    settings: Settings
    engine: Engine
    memory: Call
    context: Context
    flush: Callable[[], Awaitable[None]]
    """Waits until the journal holds all that was said."""
    weak_model: bool = False
    outside_tools: Sequence[Tool] = ()
    """Those that the model is offered."""
    abilities: list[str] = field(default_factory=list)
    """What the skills of this conversation can do, in the user's language."""
    told: str = ""
    """What the model is told of that."""


class Skill:
    """One is made for each conversation, from every subclass in this package.

    Each key under `[requests]` in `language/LANGUAGE/NAME.toml` names a method, which is called
    as `await method(said, **slots)`. It returns a Result, or None to pass the message on.
    """

    name: ClassVar[str]
    offers: ClassVar[Sequence[Offer]] = ()
    everyday: ClassVar[bool] = True
    """Whether `ANNIE_SKILLS=off` turns it off."""
    stands_in: ClassVar[bool] = False
    """Whether it answers in a weak model's place. The model is not shown such a turn."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene

    @classmethod
    def is_on(cls, scene: Scene) -> bool:
        return scene.settings.skills or not cls.everyday

    @property
    def asker(self) -> Asker:
        return self.scene.memory.asker

    def readers(self) -> Mapping[str, Reader]:
        """For each kind of slot that is not just any words. They are quick, and change nothing."""
        return {}

    async def observe(self, said: Said) -> None:
        """See every message, before it is acted on."""

    async def hear(self, said: Said) -> Result | None:
        """Take a message that no template took."""
        return None

    async def close(self) -> None:
        """The conversation is over."""

    def say(self, key: str, /, **values: object) -> str:
        """One of the skill's own sentences, or another file's as `subject.key`."""
        key = key if "." in key else f"{self.name}.{key}"
        return catalogue.say(self.asker.language, key, **values)

    def answer(self, said: Said, reader: Reader) -> Any:
        """What a reader makes of a whole message, without its politeness and slips."""
        language = self.asker.language
        for wording in wordings(said.text, language, self.scene.settings.name):
            spans = [(a, b) for a in wording.starts[::-1] for b in wording.ends[::-1] if a < b]
            for start, end in spans if wording.whole else ():
                value = reader(Slot(spelled(wording.words[start:end]), language))
                if value is not None:
                    return value
        return None

    def agrees(self, said: Said) -> bool | None:
        """Whether a message is a plain yes or a plain no. None if it is neither."""
        yes, no = (phrases(self.asker.language, kind) for kind in ("yes", "no"))
        if self.answer(said, lambda slot: slot.key in no or None):
            return False
        refuses = not no.isdisjoint(Slot(said.text, self.asker.language).key.split())
        return None if refuses else self.answer(said, lambda slot: slot.key in yes or None)
