"""A search for texts on which a pattern or a text function takes more than its share of time.

Both are found by looking through the code, so a new one is covered without being listed. The texts
come from the patterns themselves: something that leads up to a repeat, and its body many times.
"""

import ast
import inspect
import pkgutil
import random
import re
import signal
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from re import _constants as op
from re import _parser
from zoneinfo import ZoneInfo

from context_engine.language import catalogue

PACKAGES = ("transcripts", "context_engine", "voice")
#: A function with a parameter of one of these names reads what people say or write.
TEXTS = {"text", "message", "sentence", "phrase", "claim", "rule", "quote", "head", "word", "loop"}
NOW = datetime(2026, 3, 4, 9, tzinfo=UTC)
GIVEN = {
    **dict.fromkeys(["now", "said_at", "said"], NOW),
    **{"language": "en", "name": "Annie", "assistant": "Annie", "today": NOW.date()},
    **{"chars": 200, "limit": 200, "form": "NFKC", "known": {"bee"}, "terms": {"bee"}},
}
BY_TYPE = {datetime: NOW, bool: True, int: 0, str: "bees", ZoneInfo: ZoneInfo("UTC")}
UNITS = [
    *("a", "A", "1", " ", "\n", ".", "-", "'", '"', "(", "[", "<", "*", "_", "\\", "\u0301", "蜂"),
    *("a ", "A ", "1 ", "a. ", "A. ", "a, ", "1,", "1.", "a-", "a'", "a@", "a/", "\u0301\u0316"),
    *("may ", "one ", "and ", "I ", "not ", "my Mira ", "tomorrow ", "at 5 ", "please do "),
]
ENDS = ("\0", " x!")
#: No text of a length that someone could say may take this long.
SPOKEN_CHARS, LONGEST_SECONDS = 590, 1.0
#: A text this many times as long may take three times its share, where that is long enough to tell.
FIRST_CHARS, LONGER, TELLING_SECONDS = 4000, 10, 0.05
#: Their callers refuse or cut a text well below `FIRST_CHARS`, so only that length is tried.
BOUNDED = {"context_engine.recall.question.read"}
_CLASSES = "a1 A.-_,'\n/é蜂"


class _TooSlowError(BaseException):
    pass


def seconds(work, text, most):
    """The CPU time that it takes, up to `most`. To refuse a text is one way to finish."""

    def stop(*_):
        raise _TooSlowError

    before, began = signal.signal(signal.SIGVTALRM, stop), time.thread_time()
    try:
        with suppress(_TooSlowError, Exception):
            signal.setitimer(signal.ITIMER_VIRTUAL, most * 1.5)
            try:
                work(text)
            finally:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    finally:
        signal.signal(signal.SIGVTALRM, before)
    return time.thread_time() - began


@cache
def modules():
    found = [import_module(name) for name in PACKAGES]
    for package in found[:]:
        for one in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            with suppress(OSError):  # a library that needs a sound system
                found += [] if one.name.endswith("__main__") else [import_module(one.name)]
    return found


@cache
def patterns_of(module):
    """Those that it holds, however nested, and those that it writes out in a call of `re`."""

    def within(value, depth=3):
        if isinstance(value, re.Pattern):
            yield value
        elif depth and isinstance(value, dict | list | tuple):
            for item in value.items() if isinstance(value, dict) else value:
                yield from within(item, depth - 1)

    own = [value for name, value in vars(module).items() if not name.startswith("__")]
    found = list(within(own, 4))
    for node in ast.walk(ast.parse(Path(module.__file__).read_text(encoding="utf-8"))):
        match node:
            case ast.Call(ast.Attribute(ast.Name("re"), name), [source, *_]) if name != "escape":
                with suppress(NameError):  # it is built from arguments; its function is searched
                    code = compile(ast.Expression(source), "<pattern>", "eval")
                    with suppress(re.error, TypeError, AttributeError):
                        found.append(re.compile(eval(code, dict(vars(module)))))
    return list(dict.fromkeys(found))


def functions():
    """Each function of a text, by name, with its module and its other arguments filled in."""
    for module in modules():
        for name, function in vars(module).items():
            own = getattr(function, "__module__", None) == module.__name__
            plain = inspect.unwrap(function) if own and callable(function) else None
            if not inspect.isfunction(plain) or inspect.iscoroutinefunction(plain):
                continue
            if name.startswith("_") or ".cli" in module.__name__:
                continue
            needed = [
                p for p in inspect.signature(plain).parameters.values() if p.default is p.empty
            ]
            texts = [p.name for p in needed if p.name in TEXTS and p.annotation is str]
            rest = {p.name: _argument(p) for p in needed if p.name not in texts}
            if texts and None not in rest.values():
                yield f"{module.__name__}.{name}", module, partial(_call, plain, texts, rest)
    yield from _objects()


@cache
def subjects():
    """Every file of request templates, with no reader for any slot."""
    files = Path(catalogue.__file__).parent.glob("en/*.toml")
    return {file.stem: {} for file in files if "requests" in catalogue.data("en", file.stem)}


def _argument(parameter):
    if parameter.name == "subjects":
        return subjects()
    return GIVEN.get(parameter.name, BY_TYPE.get(parameter.annotation))


def _call(function, texts, rest, text):
    result = function(**dict.fromkeys(texts, text), **rest)
    return list(result) if inspect.isgenerator(result) else result


def _objects():
    """What reads text through an object."""
    from context_engine.forget import needle
    from voice.speech import speakable

    def stream(text):
        reader = speakable.SpeakableText()
        return [reader.feed(text[at : at + 50]) for at in range(0, len(text), 50)]

    yield "SpeakableText", speakable, stream
    yield "Needle", needle, needle.Needle("0412 345 678", whole=True, spoken=True).is_in
    yield "Subject", needle, lambda text: needle.Subject("my locker 417").is_of(text, {"locker"})


def pumps(pattern, chance, count):
    """Pairs of a lead and a unit to repeat."""
    tree, found = _parser.parse(pattern.pattern, pattern.flags), []

    def sample(nodes, lead):
        text = ""
        for kind, value in nodes:
            if kind in (op.MAX_REPEAT, op.MIN_REPEAT, op.POSSESSIVE_REPEAT):
                body = sample(value[2], lead + text)
                if value[1] > 8 and body:
                    found.extend([(lead + text, body), ("", f"{lead}{text}{body}")])
                text += body * min(max(value[0], chance.randint(0, 1)), 70)
            elif kind is op.BRANCH:
                text += sample(chance.choice(value[1]), lead + text)
            elif kind in (op.SUBPATTERN, op.ATOMIC_GROUP):
                text += sample(value[3] if kind is op.SUBPATTERN else value, lead + text)
            elif kind in (op.ASSERT, op.ASSERT_NOT):
                sample(value[1], lead + text)
            elif kind is op.LITERAL:
                text += chr(value)
            elif kind is op.IN and value[0][0] is not op.NEGATE:
                text += sample([chance.choice(value)], lead + text)
            elif kind is op.RANGE:
                text += chr(value[0])
            elif kind is op.CATEGORY and value in (op.CATEGORY_DIGIT, op.CATEGORY_SPACE):
                text += "1" if value is op.CATEGORY_DIGIT else " "
            elif kind in (op.ANY, op.IN, op.NOT_LITERAL, op.CATEGORY):
                text += chance.choice(_CLASSES)
        return text

    for _ in range(count):
        found.append(("", f"{sample(tree, '')} "))
    return chance.sample(unique := sorted(set(found)), min(count, len(unique)))


def pumped(lead, unit, end, chars):
    return lead + unit * (chars // len(unit)) + end


def slow_patterns(seed, tries):
    """Those that take long even on a short text. Long texts reach them through their functions."""
    for module in modules():
        for pattern in patterns_of(module):
            chance = random.Random(f"{seed} {pattern.pattern!r}")
            for lead, unit in pumps(pattern, chance, tries):
                text = pumped(lead, unit, chance.choice(ENDS), SPOKEN_CHARS)
                text = text if isinstance(pattern.pattern, str) else text.encode(errors="replace")
                if seconds(pattern.search, text, LONGEST_SECONDS) > LONGEST_SECONDS:
                    yield f"{module.__name__}: {pattern.pattern[:60]!r} on {lead!r} + {unit!r} * n"
                    break


def slow_functions(seed, tries):
    """Those whose time grows faster than their text, tried on the texts that cost them most."""
    for name, module, work in functions():
        chance = random.Random(f"{seed} {name}")
        own = [pump for one in patterns_of(module) for pump in pumps(one, chance, tries)]
        common = [("", unit) for unit in UNITS]
        tried = [
            (*pump, chance.choice(ENDS))
            for some in (own, common)
            for pump in chance.sample(some, min(tries, len(some)))
        ]
        seconds(work, "I keep bees.", 30)  # which loads what it needs

        def cost(pump, chars, most=LONGEST_SECONDS, work=work):
            return seconds(work, pumped(*pump, chars), most)

        first = {pump: cost(pump, FIRST_CHARS) for pump in tried}
        for pump in sorted(tried, key=first.get)[::-1][: max(1, tries // 10)]:
            fair = max(3 * LONGER * first[pump], TELLING_SECONDS)
            if first[pump] > LONGEST_SECONDS or (
                name not in BOUNDED
                and all(cost(pump, LONGER * FIRST_CHARS, fair) > fair for _ in range(3))
            ):
                yield f"{name} on {pump[0]!r} + {pump[1]!r} * n + {pump[2]!r}"
                break
        else:
            for pump in tried:
                if cost(pump, SPOKEN_CHARS) > LONGEST_SECONDS:
                    yield f"{name} on a short {pump[0]!r} + {pump[1]!r} * n"
                    break
