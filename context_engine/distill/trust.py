"""Whether a model may end facts, and the test by which one that is not known can qualify."""

import hashlib
import json
import tomllib
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import BaseModel, TypeAdapter

from context_engine.asker import Asker
from context_engine.check import Check
from context_engine.distill.proposals import INSTRUCTIONS, Known, Proposals, Review
from context_engine.distill.talk import Talk
from context_engine.language.when import When
from context_engine.models.asking import BadAnswerError, LanguageModel
from context_engine.settings import EngineSettings
from context_engine.store.history import Said
from transcripts.disk import replacing

SET = Path(__file__).with_name("qualification.toml")
#: Of the remarks that do change something, a model must see this share. It may do no harm at all.
SEEN_SHARE = 0.75
#: A model that has failed is asked no more after this many faults, since a CPU takes minutes.
ENOUGH_FAULTS = 4


class Verdict(BaseModel):
    """How a model did. `harms` and `missed` are remarks of the set."""

    edition: str
    at: datetime
    asked: int
    changes: int
    harms: list[str] = []
    missed: list[str] = []

    @property
    def passed(self) -> bool:
        seen = self.changes - len(self.missed)
        return (
            self.asked == len(_remarks()) and not self.harms and seen >= SEEN_SHARE * self.changes
        )

    def describe(self) -> str:
        return (
            f"{'passed' if self.passed else 'failed'} on {self.at:%Y-%m-%d}: {len(self.harms)} of "
            f"{self.asked} remarks ended something that holds, and it saw "
            f"{self.changes - len(self.missed)} of {self.changes} real changes"
        )


_VERDICTS = TypeAdapter(dict[str, Verdict])


def trusts(settings: EngineSettings, model: str) -> bool:
    """Whether the named model, of the service in effect, may end facts. Blocks."""
    if settings.trust_model != "auto":
        return settings.trust_model == "on"
    verdict = verdicts(settings).get(model)
    return settings.model.trusted or bool(verdict and verdict.passed)


def verdicts(settings: EngineSettings) -> dict[str, Verdict]:
    """By model, for the service in effect. One from other instructions or remarks has lapsed."""
    with suppress(OSError, ValueError):
        found = _VERDICTS.validate_json(_path(settings).read_bytes())
        return {model: one for model, one in found.items() if one.edition == _edition()}
    return {}


def check(settings: EngineSettings) -> Check:
    """The line of `annie doctor`. A model that is not trusted is no fault."""
    if settings.distill == "off":
        detail = "no model reads talks (ANNIE_DISTILL=off), so none ends a fact"
    elif settings.trust_model != "auto":
        may = "may" if settings.trust_model == "on" else "may not"
        detail = f"the model {may} end facts (ANNIE_TRUST_MODEL={settings.trust_model})"
    elif settings.model.trusted:
        detail = f"{settings.backend.title()} is trusted to end facts"
    else:
        found = [f"{model} {one.describe()}" for model, one in verdicts(settings).items()]
        known = "; ".join(found) or "no model has taken it"
        detail = f"a model may end facts once it passes `annie doctor --qualify` ({known})"
    return Check(name="Trust", ok=True, detail=detail)


async def qualify(
    settings: EngineSettings, model: LanguageModel, user: str, tell: Callable[[str], object]
) -> Verdict:
    """Put each remark to the model, as after a talk, and keep the verdict. `tell` gets progress."""
    remarks = _remarks()
    verdict = Verdict(edition=_edition(), at=datetime.now(UTC), asked=0, changes=0)
    for n, remark in enumerate(remarks, 1):
        if len(verdict.harms) + len(verdict.missed) >= ENOUGH_FAULTS:
            break
        verdict.asked, verdict.changes = n, verdict.changes + ("old" in remark)
        review = _review(remark["say"], settings.name, model.room(INSTRUCTIONS))
        answer = Proposals()
        with suppress(BadAnswerError):  # which changes nothing
            text = next(review.requests())
            answer = await model.fill(user, "qualify", INSTRUCTIONS, text, Proposals)
        # What a model meant to end counts, even where a check would have caught it this time.
        ended = [one for one in map(review.check, answer.changes) if one.old]
        outcome = "right"
        if any(one.old and one.old.id not in remark.get("old", ()) for one in ended):
            verdict.harms.append(remark["say"])
            outcome = "ENDED WHAT HOLDS"
        if "old" in remark and not any(
            one.old and one.old.id == remark["old"][0] and not one.doubt
            for one in ended
            if remark.get("when") == (one.when and f"{one.when.at:%Y-%m-%d}")
        ):
            verdict.missed.append(remark["say"])
            outcome = "missed" if outcome == "right" else outcome
        tell(f"{n}/{len(remarks)} {outcome}: {remark['say']}")
    kept = _VERDICTS.dump_json(verdicts(settings) | {model.name: verdict}, indent=1)
    with replacing(_path(settings)) as file:
        file.write(kept)
    return verdict


def _review(remark: str, name: str, room: int) -> Review:
    """Every request has the same start, which a server need read only once."""
    data, zone = _set(), ZoneInfo("UTC")
    now = data["now"].replace(tzinfo=zone)
    said = now - timedelta(30)
    known = [Known(id, text, said) for id, text in data["known"].items()]
    for id, item in data["agenda"].items():
        when = When(item["at"].replace(tzinfo=zone)) if "at" in item else None
        known.append(Known(id, item["text"], said, True, when))
    message = Said(id="m1", at=now, role="user", speaker=None, text=remark, interrupted=False)
    talk = Talk("qualification", Asker("default", zone), [message])
    return Review(talk, known, name, room)


@cache
def _set() -> dict[str, Any]:
    return tomllib.loads(SET.read_text("utf-8"))


def _remarks() -> list[dict[str, Any]]:
    """Mixed, so that a model which sees no change fails as soon as one which sees too many."""
    remarks = [{"say": say} for say in _set()["harmless"]]
    for n, change in enumerate(_set()["changes"]):
        remarks.insert(4 * n + 3, change)
    return remarks


def _edition() -> str:
    return hashlib.sha256(json.dumps([INSTRUCTIONS, _set()], default=str).encode()).hexdigest()[:12]


def _path(settings: EngineSettings) -> Path:
    return settings.home / f"trust-{settings.backend}.json"
