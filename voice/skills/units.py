"""Converting between units. Each language's file names them by their names in pint."""

import asyncio
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import cache
from itertools import pairwise
from typing import Any

from context_engine.language.amounts import read_amount, say_amount, scan, terms
from context_engine.language.catalogue import data
from context_engine.language.templates import Reader, read, vocabulary
from context_engine.language.wording import Slot
from voice.skills.skill import Offer, Result, Said, Skill

#: A British one is larger, and is meant where the language is `en-GB`.
AMERICAN = {"pint", "quart", "gallon", "fluid_ounce"}
KITCHEN = {"cup", "tablespoon", "teaspoon"}
#: What else a word may mean, if its first meaning does not convert.
ALSO = {
    "ounce": ["fluid_ounce"],
    "degrees": ["degC", "degF"],
    "mile": ["mph"],
    "kilometer": ["kph"],
}
PARTS = {
    "foot": ("inch", 12),
    "stone": ("pound", 14),
    "pound": ("ounce", 16),
    "hour": ("minute", 60),
}


@cache
def _registry() -> Any:
    import pint  # half a second, with its definitions

    return pint.UnitRegistry()


def convert(
    value: Fraction, source: str, target: str, british: bool
) -> tuple[float, str, str] | None:
    """The result, and the two units as they were taken. None if they measure different things."""
    units = _registry()

    def meanings(unit: str) -> list[str]:
        named = [name for name in (unit, *ALSO.get(unit, ())) if name != "degrees"]
        return [f"imperial_{name}" if british and name in AMERICAN else name for name in named]

    for old in meanings(source):
        for new in meanings(target):
            if old != new and units.Unit(old).is_compatible_with(new):
                return round(units.Quantity(float(value), old).to(new).magnitude, 12), old, new
    return None


class Units(Skill):
    name = "units"
    offers = (
        Offer(
            "convert_units",
            "Convert a measure.",
            ["convert"],
            {"amount": "a number", "unit": "such as miles", "to": "such as km"},
        ),
    )

    def readers(self) -> Mapping[str, Reader]:
        return {"amount": read_amount, "to": lambda slot: read("units", "unit", slot, {})}

    async def convert(
        self,
        said: Said,
        unit: str,
        to: str,
        amount: Fraction = Fraction(1),
        part: Fraction | None = None,
        smaller: str = "",
    ) -> Result | None:
        """`part` is the two of "six foot two"."""
        british = self.asker.language.lower() == "en-gb"
        if part is not None and part < 1 and not smaller:  # "a cup and a half"
            amount += part
        elif part is not None:
            name, each = PARTS.get(unit, ("", 0))
            if not name or smaller not in ("", name):
                return None
            amount, unit = amount * each + part, name
        if not (found := await asyncio.to_thread(convert, amount, unit, to, british)):
            # Cups of flour in grams is a question of knowledge, which a good model has.
            return Result(self.say("unlike")) if self.scene.weak_model or said.by_tool else None
        value, old, new = found
        american = (old in AMERICAN | KITCHEN) != (new in AMERICAN | KITCHEN)
        text = self.say(
            "american" if american else "is",
            given=self._measure(amount, old, places=4),
            result=self._measure(value, new, places=1 if abs(value) >= 20 else 2),
        )
        return Result(text[0].upper() + text[1:], about=(amount, unit, to))

    bare = convert

    async def of_lead(self, said: Said, to: str) -> Result | None:
        """As in "It's 30 degrees Celsius outside. What's that in Fahrenheit?"."""
        language = self.asker.language
        words = list(scan(terms(Slot(said.lead, language)), vocabulary(language, "units", "unit")))
        measures = [
            (value, unit)
            for (_, before), (unit, _) in pairwise(words)
            if unit and before[-1].isdigit() and (value := read_amount(Slot(before, language)))
        ]
        # Only a lone, plain number is sure to be the whole amount.
        if len(measures) != 1 or re.search(r"(?i)minus|negative|below|half|quarter|/", said.lead):
            return None
        if sum(word[-1].isdigit() for _, word in words) > 1:
            return None
        return await self.convert(said, measures[0][1], to, measures[0][0])

    async def again(
        self, said: Said, amount: Fraction | None = None, unit: str = "", to: str = ""
    ) -> Result | None:
        """The last conversion, with one part changed."""
        if not (said.last and said.last.about):
            return None
        before, old, new = said.last.about
        return await self.convert(
            said, unit or old, to or new, before if amount is None else amount
        )

    def _measure(self, value: Fraction | float, unit: str, places: int) -> str:
        language = self.asker.language
        names = data(language, "units").get("lists", {}).get("unit", {})
        names = data("en", "units")["lists"]["unit"] | names
        one, several, *_ = (names.get(unit) or names[unit.removeprefix("imperial_")]).split("|")
        return f"{say_amount(value, language, places)} {one if round(value, 6) == 1 else several}"
