"""Requests about the conversation itself."""

import asyncio
from dataclasses import replace
from datetime import datetime

from context_engine.briefing.compose import recent_talks
from context_engine.language.catalogue import base
from context_engine.language.en.credentials import holds_secret
from context_engine.language.en.topics import shorten, worth
from context_engine.language.saying import say_day, say_list
from voice.context import role_of, text_of
from voice.skills.skill import Result, Said, Skill

LOOK_UP_SECONDS = 3
QUOTED, QUOTED_CHARS = 3, 160
FACTS = 6


class Talk(Skill):
    name = "talk"

    async def repeat(self, said: Said) -> Result:
        replies = (e for e in reversed(self.scene.context.entries) if role_of(e) == "assistant")
        spoken = next(filter(None, map(text_of, replies)), self.say("nothing_said"))
        # A question of hers stays open, and "that" keeps its meaning.
        last = said.last
        return (
            replace(last, say=last.say or spoken, note="", changed=False)
            if last
            else Result(spoken)
        )

    async def stop(self, said: Said) -> Result:
        return Result(self.say("okay"))

    async def goodbye(self, said: Said) -> Result:
        return Result(self.say("goodbye"))

    async def good_night(self, said: Said) -> Result:
        return Result(self.say("good_night"))

    async def abilities(self, said: Said) -> Result:
        scene = self.scene
        able = [*scene.abilities, *[self.say("remember")] * (scene.settings.memory != "off")]
        servers = sorted({tool.origin[0] for tool in scene.outside_tools if tool.origin})
        more = self.say("tools", servers=self._listed(servers)) if servers else self.say("limits")
        return Result(f"{self.say('abilities', able=self._listed(able))} {more}")

    async def about_me(self, said: Said) -> Result:
        if self.scene.settings.memory == "off":
            return Result(self.say("memory_off"))
        async with asyncio.timeout(LOOK_UP_SECONDS):
            await self.scene.flush()
            lines = await self.scene.engine.profile(self.asker)
            saved = await self.scene.engine.memory.memories(
                self.asker, scope=self.asker.scope, kind="fact"
            )
        # What was asked to be kept has half of the room, or more if the profile leaves it.
        told = {id for line in lines[: FACTS // 2] for id in line.memories}
        kept = [
            fact
            for fact in sorted(saved, key=lambda fact: fact.said_at, reverse=True)
            if fact.id not in told and not holds_secret(fact.text)
            if fact.origin != "extraction" or not any(fact.id in line.memories for line in lines)
        ]
        ids = {fact.id for fact in kept}
        texts = [line.text for line in lines if ids.isdisjoint(line.memories)]
        first = max(FACTS // 2, FACTS - len(kept))
        facts = [*texts[:first], *(fact.text for fact in kept), *texts[first:]]
        if not facts:
            return Result(self.say("no_facts"))
        more = f" {self.say('more_facts')}" * (len(facts) > FACTS)
        quoted = " ".join(quotation(fact) for fact in facts[:FACTS])
        return Result(self.say("facts", facts=quoted) + more)

    async def last_time(self, said: Said) -> Result:
        engine, asker = self.scene.engine, self.asker
        if self.scene.settings.memory == "off":
            return Result(self.say("memory_off"))
        async with asyncio.timeout(LOOK_UP_SECONDS):
            await engine.catch_up(asker.user)
            async with engine.database.connection(asker.user) as connection:
                talks, _ = await recent_talks(
                    connection, asker.user, asker.scope, [said.address.session], asker.zone, 0
                )
        for talk in talks:
            lines = [m for m in talk.messages if m.role == "user" and not holds_secret(m.text)]
            if best := sorted(lines, key=lambda line: -worth(line.text))[:QUOTED]:
                best.sort(key=lambda line: line.at)
                quoted = " ".join(quotation(line.text) for line in best)
                return Result(self.say("last_time", day=said_day(self, best[-1].at), said=quoted))
        return Result(self.say("first_time"))

    only_repeat, only_abilities = repeat, abilities

    def _listed(self, items: list[str]) -> str:
        return say_list(items, base(self.asker.language))


class Undo(Skill):
    name, everyday = "undo", False

    async def undo(self, said: Said) -> Result | None:
        if said.last and said.last.undo:
            return await said.last.undo()
        return None if self.scene.outside_tools else Result(self.say("nothing"))

    async def take_back(self, said: Said) -> Result | None:
        """Words that undo only if there is something to undo."""
        return await said.last.undo() if said.last and said.last.undo else None


def quotation(text: str) -> str:
    text = shorten(text, QUOTED_CHARS)
    return f"“{text}{'.' * text[-1:].isalnum()}”"


def said_day(skill: Skill, at: datetime) -> str:
    """Such as "yesterday" or "on Monday, 4 January"."""
    asker = skill.asker
    return say_day(at.astimezone(asker.zone).date(), asker.now().date(), base(asker.language))
