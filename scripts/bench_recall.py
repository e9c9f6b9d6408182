"""Measure search and per-turn recall on LoCoMo-format files; docs/figures.md has the method.

Everything goes through journals, ingest and the real search, on a private PostgreSQL.
"""

import argparse
import asyncio
import importlib.util
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

from recall_bench import data, fit, quality, scale, systems

from context_engine.engine import Engine
from context_engine.errors import AnnieError
from context_engine.settings import EngineSettings

USUAL_PARTS = ["quality", "speed", "spoken"]
PARTS = [*USUAL_PARTS, "tuning", "fit", "scale", "users"]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="files or folders")
    add("--parts", nargs="+", choices=PARTS, default=USUAL_PARTS, help="what to measure")
    add(
        "--mem0",
        metavar="PYTHON",
        default=sys.executable if importlib.util.find_spec("mem0") else None,
        help="a Python that has Mem0, to run beside Annie",
    )
    add("--model", help="as ANNIE_EMBEDDING_MODEL; off for keywords alone")
    add("--keep", type=Path, metavar="DIR", help="keep the stores here, and use them again")
    add("--sizes", nargs="+", type=int, default=[10_000, 100_000], metavar="N", help="for scale")
    add("--users", type=int, default=10_000, metavar="N", help="for users")
    return parser.parse_args()


@asynccontextmanager
async def opened(home: Path, model: str) -> AsyncIterator[Engine]:
    home.mkdir(exist_ok=True)
    for folder in (home.parent, home):
        folder.chmod(folder.stat().st_mode | 0o011)  # Under root, PostgreSQL runs as another user.
    cache = EngineSettings.load().cache
    settings = EngineSettings(home=home, cache=cache, timezone="UTC", embedding_model=model)
    async with Engine.open(settings) as engine:
        await engine.searcher.warm()
        if engine.searcher.problem:
            raise AnnieError(engine.searcher.problem)
        yield engine


async def labelled(
    engine: Engine, locomo: list[data.Conversation], parts: set[str], mem0: str | None
) -> None:
    spoken = {"tuning": data.read_spoken("tuning"), "spoken": data.read_spoken("held-out")}
    for each in [*locomo, *spoken.values()]:
        data.write_journals(engine.settings.transcripts, each.user, each.turns)
    await engine.ingest()
    await engine.derive()
    if "fit" in parts:
        await fit.report(engine, locomo)
    if parts & {"quality", "speed"}:
        print("\n## LoCoMo")
        compared = {"Annie": systems.annie(engine), "BM25": systems.bm25(locomo)}
        with ExitStack() as stack:
            if mem0:
                compared["Mem0"] = stack.enter_context(systems.mem0(mem0, locomo, engine.settings))
            else:
                print("\nMem0 is left out; name a Python that has it with --mem0.")
            if "speed" in parts:
                await quality.speed(compared, locomo)
            if "quality" in parts:
                await quality.compare(compared, locomo)
                small_talk = spoken["spoken" if "spoken" in parts else "tuning"].small_talk
                await quality.cut(engine, locomo, small_talk)
                await quality.storage(engine)
    for part, each in spoken.items():
        if part in parts:
            print(f"\n## Model-labelled: {each.user}")
            compared = {"Annie": systems.annie(engine), "BM25": systems.bm25([each])}
            await quality.compare(compared, [each])
            await quality.cut(engine, [each], each.small_talk)


async def run(arguments: argparse.Namespace, folder: Path) -> None:
    locomo, parts = data.read_locomo(arguments.paths), set(arguments.parts)
    model = arguments.model or EngineSettings.load().embedding_model
    print(f"Embedding model: {model}.")
    if parts - {"scale", "users"}:
        async with opened(folder / "labelled", model) as engine:
            await labelled(engine, locomo, parts, arguments.mem0)
    mixer = scale.Mixer(locomo)
    if "scale" in parts:
        async with opened(folder / "scale", model) as engine:
            await scale.history(engine, mixer, arguments.sizes)
    if "users" in parts:
        async with (
            opened(folder / "one-user", model) as alone,
            opened(folder / f"{arguments.users}-users", model) as crowded,
        ):
            await scale.crowd(alone, crowded, mixer, arguments.users)


def main() -> None:
    arguments = parse()
    with tempfile.TemporaryDirectory(prefix="annie-bench-") as scratch:
        try:
            folder = (arguments.keep or Path(scratch)).resolve()
            folder.mkdir(exist_ok=True)
            asyncio.run(run(arguments, folder))
        except (AnnieError, OSError) as error:
            sys.exit(str(error))


if __name__ == "__main__":
    main()
