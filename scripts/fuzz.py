"""Fuzz one of Annie's parsers with atheris, or search for text that takes too long.

    .venv/bin/uv pip install atheris
    .venv/bin/python scripts/fuzz.py TARGET [--seconds 60] [--seed 1]

It stops at an input that breaks a promise, and prints it. Mend the fault, and add the input to
tests/faults/test_fuzzing.py. The target `text` tries every pattern and text function instead.
"""

import argparse
import json
import random
import sys
import time
from contextlib import nullcontext, suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

watching = nullcontext()
if "text" not in sys.argv:  # whose times the instruments would distort
    try:
        import atheris
    except ImportError:
        sys.exit("This needs atheris: .venv/bin/uv pip install atheris")
    watching = atheris.instrument_imports(include=["transcripts", "context_engine", "voice"])

with watching:
    import context_engine.transfer.convert  # noqa: F401 (or it would be loaded late, unwatched)
    from tests.faults import hostile
    from tests.faults.fuzzing import TARGETS

ODD = [
    *(None, True, 0, -1, 2**31, 2**63, 10**400, 1e18, -1e11, 1e308, float("nan"), float("inf")),
    *("", " ", "\0", "\ud800", "x" * 300, "../..", "1e999", "\ufdfa" * 20, "a\u0301", "\u2028"),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2026-03-04T09:00:00+00:00:01"),
    *("8999-12-31T23:59:59-12:00", "1000-01-01", [], {}, [None], [[]], [{}], {"": {}}),
]


def twist(value, chance):
    """The value with one part replaced, dropped, doubled or added to."""
    if not (isinstance(value, dict | list) and value) or chance.random() < 0.05:
        odd = chance.choice(ODD)
        joins = isinstance(value, str) and isinstance(odd, str) and chance.random() < 0.5
        return value + odd if joins else odd
    value = value.copy()
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if (roll := chance.random()) < 0.1:
        del value[key]
    elif roll < 0.25 and isinstance(value, list):
        value.append(twist(value[key], chance))
    else:
        value[key] = twist(value[key], chance)
    return value


def mutate(data, max_size, seed):
    """Changed bytes are seldom still JSON, so half of the changes are made to parsed values."""
    chance = random.Random(seed)
    if chance.random() < 0.5:
        with suppress(ValueError, RecursionError):
            values = twist([json.loads(line) for line in data.splitlines()], chance)
            values = values if isinstance(values, list) else [values]
            return "".join(f"{json.dumps(value)}\n" for value in values).encode()[:max_size]
    return atheris.Mutate(data, max_size)


def search_texts(seed, seconds):
    """With one seed after another, until something is slow or the time is up."""
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        if slow := [*hostile.slow_patterns(seed, 40), *hostile.slow_functions(seed, 40)]:
            return "\n".join(slow)
        print(f"Seed {seed}: nothing is slow.")
        seed += 1
    return None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("target", choices=[*TARGETS, "text"])
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.target == "text":
        sys.exit(search_texts(options.seed, options.seconds))
    target, seeds = TARGETS[options.target]

    def run(data):
        try:
            target(data)
        except Exception:
            print(f"The input: {data!r}", file=sys.stderr)
            raise

    # The inputs that reach new code are kept, so that the next run goes on from them.
    (corpus := ROOT / ".fuzz_cache" / options.target).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_bytes(seed)
    flags = [f"-max_total_time={options.seconds}", f"-seed={options.seed}", "-timeout=20"]
    atheris.Setup([sys.argv[0], str(corpus), *flags], run, custom_mutator=mutate)
    atheris.Fuzz()
