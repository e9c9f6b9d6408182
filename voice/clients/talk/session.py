"""`annie talk`: one session from the command line, with recordings or text."""

import asyncio
import io
import sys
import wave
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from context_engine.activity import live_call
from context_engine.cli.terminal import echo, note, print_json
from context_engine.embedded.downloads import in_thread
from context_engine.embedded.folders import make_folder
from context_engine.errors import AnnieError, SettingError
from voice import server
from voice.conversation.resume import read_back
from voice.settings import Settings
from voice.speech.models import INPUT_RATE, OUTPUT_RATE

if TYPE_CHECKING:
    from voice.clients.rtvi.client import Exchange

MAX_RECORDING_SECONDS = 3600
MAX_PIPED_BYTES = 200_000_000
QUIET = 0.003  # of full scale; the input ends at its last sample above this
JOURNAL_SECONDS = 20


def read_recording(path: Path) -> bytes:
    """A sound file of any common rate and depth, as 16 kHz mono without its trailing silence."""
    import numpy as np
    import soundfile
    import soxr

    try:
        with path.open("rb") as file, soundfile.SoundFile(_seekable(file, path)) as sound:
            rate = sound.samplerate
            samples = sound.read(rate * MAX_RECORDING_SECONDS + 1, "float32", always_2d=True)
    except OSError as error:
        raise SettingError(f"Cannot read {path}: {error.strerror}.") from None
    except soundfile.LibsndfileError as error:
        raise SettingError(
            f"{path} is not a WAV file that Annie can read: {error.error_string}"
        ) from None
    if not len(samples):
        raise SettingError(f"{path} holds no sound, or its recorder never finished its header.")
    if len(samples) > rate * MAX_RECORDING_SECONDS:
        raise SettingError(f"{path} lasts over {MAX_RECORDING_SECONDS // 60} minutes.")
    samples = np.nan_to_num(samples, posinf=0, neginf=0)
    levels = np.abs(samples).max(axis=0)
    # A microphone on one side of a stereo file should not lose half of its level, one wired in
    # opposite phases should not cancel itself, and floats beyond full scale should not clip.
    weights = np.where(samples[:, levels.argmax()] @ samples < 0, -1, 1)
    weights *= levels >= levels.max() / 10
    weights = weights / np.count_nonzero(weights) / max(1, levels.max())
    mono = soxr.resample(samples @ weights.astype("float32"), rate, INPUT_RATE)
    if len(loud := np.flatnonzero(np.abs(mono) > QUIET)):
        mono = mono[: loud[-1] + 1]
    return bytes((mono.clip(-1, 1) * 32767).astype("<i2").tobytes())


def _seekable(file: BinaryIO, path: Path) -> BinaryIO:
    if file.seekable():
        return file
    if len(data := file.read(MAX_PIPED_BYTES + 1)) > MAX_PIPED_BYTES:
        raise SettingError(f"{path} is a pipe with over {MAX_PIPED_BYTES:,} bytes. Use a file.")
    return io.BytesIO(data)


async def talk(
    settings: Settings,
    inputs: Sequence[str | Path],
    *,
    out: Path | None,
    as_json: bool,
    user: str,
    **options: Any,
) -> None:
    """Take a turn for each input, or for each line typed if there are none."""
    ready = [read_recording(item) if isinstance(item, Path) else item for item in inputs]
    if options["resume"] and not server.find(settings.home):
        read_back(settings.transcripts, user, options["resume"])  # fail before the slow start
    turns: list[dict[str, Any]] = []
    async with AsyncExitStack() as stack:
        recording = out and stack.enter_context(_recording(out))
        if not (reach := server.find(settings.home)):
            from context_engine.http.listening import listen

            stack.enter_context(live_call(make_folder(settings.home)))  # keep jobs from starting
            listener = stack.enter_context(listen("127.0.0.1", 0))
            hearing = any(isinstance(item, bytes) for item in ready)
            running = server.running(settings, listener, _say, hearing=hearing)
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
            async for item in _each(ready):
                if client.ended:
                    raise _cut_off(client.ended, refusal)
                turn = await (client.type(item) if isinstance(item, str) else client.speak(item))
                heard = " ".join(turn.heard)
                turns.append({"heard": heard, "reply": turn.reply, "latency_ms": turn.latency_ms})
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


def _recording(path: Path) -> wave.Wave_write:
    try:
        path.touch()
        recording = wave.open(str(path), "wb")  # noqa: SIM115 (the caller closes it)
    except OSError as error:
        raise SettingError(f"Cannot write {path}: {error.strerror}.") from None
    recording.setparams((1, 2, OUTPUT_RATE, 0, "NONE", ""))
    return recording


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
    from transcripts import locks

    for _ in range(JOURNAL_SECONDS * 50):
        if not locks.is_held(path):
            return
        await asyncio.sleep(0.02)
