"""`annie talk`: one session from the command line, with recordings or text."""

import asyncio
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from context_engine.activity import live_call
from context_engine.cli.terminal import echo, note, print_json
from context_engine.embedded.downloads import in_thread
from context_engine.embedded.folders import make_folder
from context_engine.errors import AnnieError
from context_engine.reach import Reach, find
from transcripts import locks
from voice.clients.talk import overriding
from voice.clients.talk.recordings import open_recording, read_recording
from voice.conversation.resume import read_back
from voice.settings import Settings

if TYPE_CHECKING:
    from voice.clients.rtvi.client import Exchange

JOURNAL_SECONDS = 20


async def talk(
    settings: Settings,
    inputs: Sequence[str | Path],
    start_server: Callable[..., AbstractAsyncContextManager[Reach]],
    *,
    out: Path | None,
    as_json: bool,
    user: str,
    **options: Any,
) -> None:
    """Take a turn for each input, or for each line typed if there are none."""
    ready = [read_recording(item) if isinstance(item, Path) else item for item in inputs]
    if options["resume"] and not find(settings.home):
        read_back(settings.transcripts, user, options["resume"])  # fail before the slow start
    turns: list[dict[str, Any]] = []
    async with AsyncExitStack() as stack:
        recording = out and stack.enter_context(open_recording(out))
        if reach := find(settings.home):
            if names := overriding.variables(settings, reach):
                note(
                    f"The server at {reach.url} takes this call under its own settings, so your "
                    f"{', '.join(names)} will be ignored. Restart it to change that."
                )
        else:
            from context_engine.http.listening import listen

            stack.enter_context(live_call(make_folder(settings.home)))  # keep jobs from starting
            listener = stack.enter_context(listen("127.0.0.1", 0))
            hearing = any(isinstance(item, bytes) for item in ready)
            running = start_server(settings, listener, _say, hearing=hearing)
            reach = await stack.enter_async_context(running)

        from loguru import logger

        logger.disable("pipecat")  # which prints a banner as it is imported
        from voice.clients.rtvi.client import Client

        logger.enable("pipecat")
        options["greet"] = False
        async with Client.call(reach.local, reach.token, user=user, **options) as client:
            session, name = client.info["id"], client.info["name"]
            refusal = client.exchange.reply if client.ended else ""
            early = _problems(client.exchange)  # such as a key that Deepgram rejects
            rang: list[str] = []

            def show(words: str) -> None:
                """Print what rings between turns. With --json, it also opens the next reply."""
                rang.append(words)
                at_prompt = not inputs and sys.stdin.isatty() and client.on_ring is show
                if at_prompt:
                    print("\a", file=sys.stderr)
                echo(f"{name}: {words}", err=as_json)
                if at_prompt:
                    print("You: ", end="", file=sys.stderr, flush=True)

            for words in client.exchange.rang:
                show(words)
            client.on_ring = show
            async for item in _each(ready):
                client.on_ring = lambda words: None  # it is part of the turn's reply
                if client.ended:
                    raise _cut_off(client.ended, refusal)
                turn = await (client.type(item) if isinstance(item, str) else client.speak(item))
                heard = " ".join(turn.heard)
                reply = " ".join([*rang, turn.reply]).strip()
                turns.append({"heard": heard, "reply": reply, "latency_ms": turn.latency_ms})
                rang.clear()
                client.on_ring = show
                if recording:
                    recording.writeframes(turn.audio)
                problems, early = list(dict.fromkeys(early + _problems(turn))), []
                if problems and not heard:
                    raise AnnieError("\n".join(problems))
                for problem in problems:
                    note(problem)
                if client.ended and not turn.reply:
                    raise _cut_off(client.ended, "The last turn got no answer.")
                if inputs or not sys.stdin.isatty():
                    echo(f"You: {heard or '(nothing was heard)'}", err=as_json)
                if turn.reply:
                    echo(f"{name}: {turn.reply}", err=as_json)
        await _journal_finished(settings.transcripts / user / f"{session}.jsonl")
    if as_json:
        print_json({"session": session, "turns": turns})
    else:
        _say(f"Session {session}")


def _problems(turn: "Exchange") -> list[str]:
    return turn.errors + [error for trace in turn.traces for error in trace.get("errors", ())]


def _cut_off(reason: str, detail: str) -> AnnieError:
    lost = "The connection to Annie was lost; her log may say why."
    what = lost if reason == "closed" else f"The call ended ({reason})."
    return AnnieError(f"{what} {detail}".strip())


def _say(line: str) -> None:
    echo(line, "dim", err=True)


async def _each(inputs: Sequence[str | bytes]) -> AsyncIterator[str | bytes]:
    for item in inputs:
        yield item
    if not inputs and sys.stdin.isatty():
        _say("Type to Annie. Ctrl-D ends the call.")
    # Unbuffered, since a thread that waits on `sys.stdin` would hold its lock through the exit.
    with open(0, "rb", buffering=0, closefd=False) as stdin:
        while not inputs:
            if sys.stdin.isatty():
                print("You: ", end="", file=sys.stderr, flush=True)
            if not (line := await in_thread(stdin.readline)):
                return
            if text := line.decode("utf-8-sig", errors="replace").strip():
                yield text


async def _journal_finished(path: Path) -> None:
    for _ in range(JOURNAL_SECONDS * 50):
        if not locks.is_held(path):
            return
        await asyncio.sleep(0.02)
