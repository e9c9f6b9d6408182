"""The time and the date."""

from context_engine.language.catalogue import say_day, say_time
from voice.skills.skill import Result, Said, Skill


class Clock(Skill):
    name = "clock"

    async def time(self, said: Said) -> Result:
        return Result(self.say("time", time=say_time(self.asker.language, self.asker.now())))

    async def date(self, said: Said) -> Result:
        return Result(
            self.say("date", day=say_day(self.asker.language, self.asker.now(), year=True))
        )
