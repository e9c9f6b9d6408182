"""What a weak model would make up: facts about the user, and news of the world."""

import asyncio
from collections.abc import Iterator
from datetime import datetime

from context_engine.language.amounts import scan
from context_engine.language.en.credentials import holds_secret
from context_engine.language.en.topics import sentences, topics
from context_engine.language.templates import matches, vocabulary
from context_engine.language.wording import key_of, phrases
from voice.context import role_of, text_of
from voice.skills.skill import Result, Said, Scene, Skill
from voice.skills.talk import LOOK_UP_SECONDS, quotation, said_day

MAX_MESSAGES = 200  # of this conversation, which the index may not hold yet


class Evidence(Skill):
    name, everyday, stands_in = "evidence", False, True

    @classmethod
    def is_on(cls, scene: Scene) -> bool:
        return scene.weak_model

    async def about_user(self, said: Said, what: str = "", before: str = "") -> Result | None:
        question = said.text.removeprefix(said.lead)
        if self._among("advice", question):
            return None
        wanted, people = self._topics(question), self._among("people", question)
        found = []
        for at, text, recalled in await self._statements(question):
            shared = len(wanted & self._topics(text))
            others = self._among("people", text)
            # A line about someone else is no answer, however alike it is.
            if people - others or (
                others and not people and len(wanted) == 1 and "#name" in wanted
            ):
                continue
            if (wanted and shared * 2 > len(wanted)) or (recalled and (shared or not people)):
                found.append((shared, bool(people) or not others, at, text))
        answers = (one for one in sorted(found, reverse=True) if not self._asks(one[-1]))
        if not (best := next(answers, None)):
            off = self.scene.settings.memory == "off"
            return Result(self.say("talk.memory_off" if off else "not_told"))
        *_, at, text = best
        answer = self.say("told", day=said_day(self, at), said=quotation(text))
        return Result(answer[0].upper() + answer[1:])

    async def live(self, said: Said, **words: str) -> Result | None:
        return None if self.scene.outside_tools else Result(self.say("live"))

    async def beyond(self, said: Said, **words: str) -> Result | None:
        return None if self.scene.outside_tools else Result(self.say("beyond"))

    async def _statements(self, question: str) -> list[tuple[datetime, str, bool]]:
        """What the user has said that may bear on it, and whether the index thought so."""
        scene, asker = self.scene, self.asker
        said = [text_of(entry) for entry in scene.context.entries if role_of(entry) == "user"]
        found = [(asker.now(), text, False) for text in said[-MAX_MESSAGES:-1]]
        if scene.settings.memory != "off":
            async with asyncio.timeout(LOOK_UP_SECONDS):
                hits, facts = await asyncio.gather(
                    scene.engine.recall(asker, question), scene.engine.profile(asker)
                )
            current = [
                hit for hit in hits if hit.role == "user" and not (hit.session and hit.remark)
            ]
            found += [(hit.at, hit.text, True) for hit in current if not hit.speaker]
            found += [(fact.said_at, fact.text, False) for fact in facts]
        return [
            (at, sentence, recalled and len(sentences(text)) == 1)
            for at, text, recalled in found
            for sentence in self._told(text)
        ]

    def _told(self, text: str) -> Iterator[str]:
        for sentence in sentences(text[:4000]) if not holds_secret(text) else ():
            first = key_of(sentence, "en").partition(" ")[0]
            if not sentence.endswith("?") and first not in phrases("en", "asking", self.name):
                yield sentence

    def _asks(self, text: str) -> bool:
        """Whether it is a request too, though it reads like a statement, as "Remind me" does."""
        return any(matches(text, "en", {self.name: self.readers()}, name=self.scene.settings.name))

    def _topics(self, text: str) -> set[str]:
        """Its terms, with those that mean the same as one."""
        found = list(scan(key_of(text, "en").split(), vocabulary("en", self.name, "topic")))
        rest = " ".join(words for topic, words in found if not topic)
        return {f"#{topic}" for topic, _ in found if topic and topic != "none"} | topics(rest)

    def _among(self, name: str, text: str) -> set[str]:
        found = scan(key_of(text, "en").split(), vocabulary("en", self.name, name))
        return {value for value, _ in found if value}
