"""Keeping what the user asks to have kept: facts, reminders and standing rules."""

import asyncio
import logging
from dataclasses import replace

from context_engine.errors import SettingError
from context_engine.language.en.credentials import holds_secret
from context_engine.language.en.requests import corrected, requests, verdict
from context_engine.language.en.statements import own_claims
from context_engine.memory import gate
from context_engine.memory.call import WRITE_SECONDS, Call
from context_engine.memory.records import Draft
from context_engine.retry import describe
from voice.skills.skill import Result, Said

log = logging.getLogger(__name__)

CANNOT_SAVE = "I couldn't save that, because I can't reach my memory just now."
TOO_LONG = "I couldn't save that, because it is too long."
STILL_RECORDED = " It is still in the transcript, unless you say: forget that."
CANNOT_LIFT = "I can't lift that rule from this call."


class Remember:
    """The model confirms what was saved. Code says what was not."""

    def __init__(self, memory: Call, name: str) -> None:
        self._memory, self._name = memory, name
        self._last: Said | None = None
        self._saved: Draft | None = None  # by the last message, so the next may put it right

    async def hear(self, said: Said) -> Result | None:
        self._memory.heard(said.address, said.text)
        if (worked := verdict(said.text)) is not None:
            await self._memory.judge_attempt(worked)
        deadline = asyncio.get_running_loop().time() + WRITE_SECONDS
        results = [await self._carry_out(wanted, deadline) for wanted in self._wanted(said)]
        notes = " ".join(result.note for result in results if result.note)
        say = next((result.say for result in results if result.say), "")
        return Result(say, f"({notes})") if notes else None

    def _wanted(self, said: Said) -> list[Draft | str]:
        """What to save, and the subject of each rule to lift."""
        last, self._last = self._last, said
        saved, self._saved = self._saved, None
        wanted: list[Draft | str] = []
        if saved and (better := corrected(saved.text, said.text)):
            wanted.append(replace(saved, text=better, sources=[*saved.sources, said.address]))
        for kind, text in requests(said.text, self._name):
            if kind == "lift":
                wanted.append(text)
            elif text:
                wanted.append(Draft(text, kind, sources=[said.address]))
            elif last:
                sources = [last.address, said.address]
                wanted += [Draft(claim, sources=sources) for claim in own_claims(last.text)]
        return wanted

    async def _carry_out(self, wanted: Draft | str, deadline: float) -> Result:
        try:
            async with asyncio.timeout_at(deadline):
                result = await (
                    self._lift(wanted) if isinstance(wanted, str) else self._save(wanted)
                )
        except SettingError:
            result = Result(TOO_LONG, TOO_LONG)
        except Exception as error:
            log.warning("A memory was not saved: %s", describe(error))
            result = Result(CANNOT_SAVE, CANNOT_SAVE)
        unsaved_rule = result.say and isinstance(wanted, Draft) and wanted.kind == "rule" and wanted
        if unsaved_rule and not holds_secret(unsaved_rule.text):
            self._memory.follow(unsaved_rule.text)
            return replace(result, note=f"{result.note} The rule holds for this call only.")
        return result

    async def _save(self, draft: Draft) -> Result:
        written = await self._memory.save(draft)
        if written.outcome not in ("saved", "merged"):
            why = gate.REASONS[written.reason or "review"]
            advice = STILL_RECORDED if written.reason == "secret" else ""
            return Result(f"I haven't saved that, because {why}.{advice}", written.message)
        if draft.kind == "fact" and written.id:
            self._saved = replace(draft, replaces=written.id)
        return Result(
            note=f"The user's {draft.kind} is saved in your memory. Confirm that briefly."
        )

    async def _lift(self, about: str) -> Result:
        if (lifted := await self._memory.lift(about)) is None:
            return Result()
        if lifted:
            return Result(note="That rule has been lifted.")
        return Result(CANNOT_LIFT, "The rule could not be lifted here.")
