"""Install Home Assistant, Open WebUI and LiveKit's plugin, and talk to Annie through each.

A fact is spoken through each peer, and asked for through the next. Everything listens on loopback,
with discovery off. Hearing, voice and memory are real. The model is a stand-in that gives a fact
only if it is in its prompt, so a pass shows recall and not a model's skill. The first run installs
about 4 GB into --folder.
"""

import argparse
import asyncio
import importlib
import os
import sys
import tempfile
from contextlib import AsyncExitStack, ExitStack
from pathlib import Path

from bench import clean_home
from peers.base import Annie, free_port

from context_engine.engine import Engine
from tests.fakes.openai import FakeOpenAI
from tests.fakes.serving import Request
from tests.fixtures.annie import AnnieProcess, read_journal
from voice.settings import Settings
from voice.speech.models import INPUT_RATE, piper_file
from voice.speech.piper import Piper

PEERS = ("home_assistant", "open_webui", "livekit")
#: What is told, what is asked, and the word that answers it.
FACTS = (
    ("My favourite fruit is the pineapple.", "What is my favourite fruit?", "pineapple"),
    ("My brother lives in Chicago.", "Where does my brother live?", "chicago"),
    ("My daughter plays the piano.", "Which instrument does my daughter play?", "piano"),
)


def answer(request: Request) -> str:
    known = [word for _, _, word in FACTS if word in request.prompt.lower()]
    if request.last_text.rstrip().endswith("?") and known:
        return f"I know of {' and '.join(known)}."
    return "Thank you for telling me."


async def check(folders: dict[str, Path], annie: Annie, settings: Settings) -> list[str]:
    """What went wrong."""
    faults = []
    async with AsyncExitStack() as stack:
        peers = {}
        for name, folder in folders.items():
            module = importlib.import_module(f"peers.{name}")
            peer = await stack.enter_async_context(module.running(folder, annie))
            peers[f"{module.NAME} {peer.version}"] = peer
        names = list(peers)
        for teller, asker, fact in zip(names, [*names[1:], names[0]], FACTS, strict=False):
            told, asked, word = fact
            await peers[teller].say(told)
            reply = await peers[asker].say(asked)
            print(f"Told through {teller}: {told}\nAsked through {asker}: {asked} {reply}")
            faults += [f"{asker} did not recall: {told}"] * (word not in reply.lower())
    records = [one for path in settings.transcripts.glob("*/*.jsonl") for one in read_journal(path)]
    said = [one["text"] for one in records if one.get("role") == "user" and not one.get("rev")]
    if len(said) != 2 * len(names):
        faults.append(f"The journals should hold each turn once, and nothing else: {said}")
    return faults


async def token(settings: Settings) -> str:
    async with Engine.open(settings) as engine:
        return await engine.people.add("ana")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir()) / "annie-peers")
    options = parser.parse_args()
    folders = {name: options.folder.resolve() / name for name in options.peers}
    for name, folder in folders.items():
        folder.mkdir(parents=True, exist_ok=True)
        print(f"Installing {name}; its log will be in {folder}", file=sys.stderr)
        importlib.import_module(f"peers.{name}").install(folder)

    with ExitStack() as stack:
        cache = Settings.load({"ANNIE_CACHE": os.environ.get("ANNIE_CACHE", "")}).cache
        model = stack.enter_context(FakeOpenAI())
        model.turns.default, model.window = answer, 32_768
        model.listed = [{"id": model.model, "max_model_len": model.window}]
        home = stack.enter_context(clean_home(ANNIE_CACHE=cache, **model.variables))
        settings, port = Settings.load(), free_port()
        server = AnnieProcess(home / "annie.log", "--wyoming-port", str(port))
        stack.callback(server.stop)
        stack.push(lambda failed, *_: print(server.log.read_text()[-3000:]) if failed else None)
        caller = Piper(piper_file(settings.model_copy(update={"voice": "en_US-john-medium"})))
        annie = Annie(
            server.url.rstrip("/"),
            asyncio.run(token(settings)),
            port,
            lambda text: caller.synthesize(text, INPUT_RATE, steady=True),
        )
        faults = asyncio.run(check(folders, annie, settings))
    print("\n".join(faults) or "All passed.")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
