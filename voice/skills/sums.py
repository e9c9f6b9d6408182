"""Arithmetic and percentages, in exact fractions."""

import math
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import groupby

from context_engine.language.amounts import MAX_DIGITS, amount, say_amount, scan, terms
from context_engine.language.templates import Reader, vocabulary
from context_engine.language.wording import Slot
from voice.skills.planning import word_set
from voice.skills.skill import Offer, Result, Said, Skill

MAX_TERMS = 60
Term = Fraction | str  # a number, or the name of an operator


def _power(base: Fraction, exponent: Fraction) -> Fraction:
    rough = Fraction(math.pow(base, exponent))  # which raises before an exact one could take long
    return base**exponent.numerator if exponent.denominator == 1 and abs(exponent) < 100 else rough


#: Each with how tightly it binds.
BETWEEN: dict[str, tuple[int, Callable[[Fraction, Fraction], Fraction]]] = {
    "plus": (1, operator.add),
    "minus": (1, operator.sub),
    "times": (2, operator.mul),
    "over": (2, operator.truediv),
    "remainder": (2, operator.mod),
    "slash": (3, operator.truediv),
    "percent_of": (2, lambda share, whole: whole * share / 100),
    "percent_off": (2, lambda share, whole: whole * (100 - share) / 100),
    "of": (3, operator.mul),
    "power": (4, _power),
}
BEFORE: dict[str, Callable[[Fraction], Fraction]] = {
    "minus": operator.neg,
    "root": lambda value: Fraction(math.sqrt(value)),
    "cube_root": lambda value: Fraction(math.cbrt(value)),
    "double": lambda value: value * 2,
    "triple": lambda value: value * 3,
    "half": lambda value: value / 2,
}
AFTER = {"squared": 2, "cubed": 3}
_SIGNS = {"(": "(", ")": ")", "+": "plus", "-": "minus", "−": "minus", "*": "times", "×": "times"}
_SIGNS |= {"/": "slash", "÷": "over", "^": "power", "* *": "power", "%": "percent", "√": "root"}


@dataclass(frozen=True)
class Sum:
    text: str
    terms: tuple[Term, ...]


def evaluate(terms: list[Term], binding: int = 0) -> Fraction:
    """Use up the terms. Raises LookupError if they make no sum."""
    first = terms.pop(0)
    if first == "(":
        value = evaluate(terms)
        if terms.pop(0) != ")":
            raise LookupError
    else:
        value = BEFORE[first](evaluate(terms, 3)) if isinstance(first, str) else first
    while terms and isinstance(name := terms[0], str) and name != ")":
        if name in AFTER:
            value = _power(value, Fraction(AFTER[str(terms.pop(0))]))
            continue
        strength, apply = BETWEEN[name]
        if strength <= binding:
            break
        del terms[0]
        if strength == 1 and terms[1:2] == ["percent"]:  # "80 plus 15 percent" is of the 80
            terms[1:2] = ["percent_of", value]
        elif terms[1:2] == ["percent"]:
            terms[0:2] = ["(", terms[0], "over", Fraction(100), ")"]
        value = apply(value, evaluate(terms, strength))
    return value


def read_terms(slot: Slot) -> tuple[Term, ...] | None:
    found: list[Term] = []
    words = terms(slot)
    if len(words) > MAX_TERMS or not any(map(str.isdigit, "".join(words))):
        return None
    scanned = scan(words, vocabulary(slot.language, "sums", "operator") | _SIGNS)
    for is_number, group in groupby(
        (one for one in scanned if one[0] != "unit"), lambda one: one[0] is None
    ):
        if not is_number:
            found += [name for name, _ in group if name]
        elif (value := amount([word for _, word in group], slot.language)) is None:
            return None
        else:
            found.append(value)
    return tuple(found)


def read_sum(slot: Slot, first: tuple[Term, ...] = ()) -> Sum | None:
    if not (found := read_terms(slot)) or all(isinstance(term, Fraction) for term in found):
        return None
    try:
        evaluate(left := [*first, *found])
    except LookupError:
        return None
    except (ArithmeticError, ValueError):
        left = []  # it is a sum, though it has no answer
    return None if left else Sum(slot.text, found)


def read_bare_sum(slot: Slot) -> Sum | None:
    """Said with no question round it, "24/7", "3-2" and "minus five" ask for nothing."""
    found = read_sum(slot)
    if not found or not (" " in slot.text or {"plus", "times"} & set(found.terms)):
        return None
    idle = {"minus", "double", "half", "triple", "of"}
    return found if len(found.terms) > 2 or idle.isdisjoint(found.terms) else None


def read_numbers(slot: Slot) -> tuple[Fraction, ...] | None:
    """Two or more, as in "4, 9 and 12"."""
    joints = [
        word
        for word, value in vocabulary(slot.language, "common", "factor").items()
        if value == "+"
    ]
    values = [amount([word], slot.language) for word in terms(slot) if word not in joints]
    numbers = tuple(value for value in values if value is not None)
    digits = all(word in joints or word[-1].isdigit() for word in terms(slot))
    return numbers if digits and len(values) == len(numbers) > 1 else None


def read_ordinal(slot: Slot) -> Fraction | None:
    found = re.fullmatch(r"([0-9]{1,3})(?:st|nd|rd|th)", slot.plain)
    return Fraction(found[1]) if found else None


class Sums(Skill):
    name = "sums"
    offers = (Offer("calculate", "Do arithmetic.", ["work_out"], {"sum": "such as (3 + 4) * 12"}),)

    def readers(self) -> Mapping[str, Reader]:
        def number(slot: Slot) -> Fraction | None:
            found = read_terms(slot) or ()
            return found[0] if len(found) == 1 and isinstance(found[0], Fraction) else None

        def onward(slot: Slot) -> Sum | None:
            """After "what is", a minus begins a number."""
            found = read_sum(slot, (Fraction(1),))
            return found if found and found.terms[0] != "minus" else None

        return {
            "onward": onward,
            "sum": read_sum,
            "bare": read_bare_sum,
            "rest": lambda slot: read_sum(slot, (Fraction(1),)),
            "number": number,
            "numbers": read_numbers,
            "nth": read_ordinal,
        }

    async def work_out(self, said: Said, sum: Sum) -> Result | None:
        if not said.by_tool and sum.text in word_set(self.asker.language, self.name, "sayings"):
            return None
        return self._answer(*sum.terms, sentence="is", sum=sum.text[0].upper() + sum.text[1:])

    bare = work_out

    async def apply(self, said: Said, verb: str, a: Fraction, b: Fraction) -> Result:
        return self._answer(a, verb, b)

    async def change(self, said: Said, verb: str, a: Fraction, b: Fraction) -> Result:
        return self._answer(a, verb, b, "percent")

    async def tip(self, said: Said, a: Fraction, b: Fraction) -> Result:
        return self._answer(b, "percent_of", a)

    async def of_one(self, said: Said, verb: str, number: Fraction) -> Result:
        return self._answer(number, verb) if verb in AFTER else self._answer(verb, number)

    async def total(self, said: Said, numbers: tuple[Fraction, ...]) -> Result:
        return self._answer(sum(numbers, Fraction()))

    async def average(self, said: Said, numbers: tuple[Fraction, ...]) -> Result:
        return self._answer(sum(numbers, Fraction()) / len(numbers))

    async def share(self, said: Said, part: Fraction, whole: Fraction) -> Result:
        return self._answer(part * 100, "over", whole, sentence="percent")

    async def go_on(self, said: Said, rest: Sum) -> Result | None:
        last = said.last and said.last.about
        return self._answer(last, *rest.terms) if isinstance(last, Fraction) else None

    async def of_last(self, said: Said, verb: str) -> Result | None:
        last = said.last and said.last.about
        return await self.of_one(said, verb, last) if isinstance(last, Fraction) else None

    async def apply_to_last(self, said: Said, verb: str, b: Fraction) -> Result | None:
        return await self.go_on(said, Sum("", (verb, b)))

    def _answer(self, *terms: Term, sentence: str = "result", **values: str) -> Result:
        try:
            if abs(value := evaluate(list(terms))) >= 10**MAX_DIGITS:
                raise OverflowError
        except ZeroDivisionError:
            return Result(self.say("by_zero"))
        except OverflowError:
            return Result(self.say("too_big"))
        except ValueError:
            return Result(self.say("no_answer"))
        result = say_amount(value, self.asker.language, 2 if abs(value) >= 10 else 4)
        return Result(self.say(sentence, result=result, **values), about=value)
