"""The `annie` command. Only `serve`, `talk` and `listen` import Pipecat."""

import asyncio
import atexit
import json
import logging
import os
import signal
import socket
import sys
import threading
from collections.abc import Coroutine, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from importlib.metadata import version
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from context_engine import cli as engine_cli
from context_engine.cli.terminal import Json, User, echo, note, print_json, print_table
from context_engine.embedded.downloads import work_left_running
from context_engine.errors import AnnieError, SettingError
from context_engine.language.text import safe
from voice.settings import Settings

STOP_SECONDS = 9

if TYPE_CHECKING:
    from voice.autostart import Service

WAKE = "hey_jarvis"

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)


@app.callback(invoke_without_command=True)
def start(
    ctx: typer.Context,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
    inherit: Annotated[bool, typer.Option("--settings-on-stdin", hidden=True)] = False,
) -> None:
    """Annie, a voice assistant that remembers. With no command, runs `serve`."""
    if show_version:
        echo(f"annie {version('annie-voice')}")
        raise typer.Exit
    if inherit:
        ctx.obj = Settings.model_validate(json.loads(sys.stdin.buffer.readline()))
    elif "--help" not in sys.argv:  # help must work while a setting is wrong
        ctx.obj = settings = Settings.load()
        for warning in settings.unknown_variables():
            note(warning)


@app.command()
def serve(
    ctx: typer.Context,
    host: Annotated[str, typer.Option(help="Any but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="0 takes any free port.")] = 7860,
    user: User = "default",
    wyoming_port: Annotated[
        int | None, typer.Option(help="Offer hearing and voice to Home Assistant here.")
    ] = None,
    wyoming_host: Annotated[str, typer.Option(help="It asks nobody for a token.")] = "127.0.0.1",
    workers: Annotated[int, typer.Option(min=1, max=20, help="Processes that take calls.")] = 1,
) -> None:
    """Run everything: calls, the page, the API and the engine."""
    from context_engine.http.listening import listen
    from voice import server
    from voice.clients.talk import overriding
    from voice.services import settle

    async def run() -> None:
        with listen(host, port) as listener, _wyoming(wyoming_host, wyoming_port) as wyoming:
            options: dict[str, Any] = {"user": user, "drain": True, "wyoming": wyoming}
            async with server.running(ctx.obj, listener, echo, workers=workers, **options) as reach:
                with server.published(ctx.obj.home, reach), overriding.published(ctx.obj, reach):
                    settle()
                    echo(f"Annie is ready at {reach.url}", "bold green")
                    await _asked_to_drain()

    _until_signal(run(), serving=True)


@app.command(hidden=True)
def call_worker(
    ctx: typer.Context,
    path: Path,
    workers: int,
    wyoming: Annotated[int | None, typer.Argument()] = None,
) -> None:
    """One of `serve`'s workers."""
    from context_engine.cli.running import stop_with_parent
    from voice.workers.worker import work

    stop_with_parent()
    listener = None if wyoming is None else socket.socket(fileno=wyoming)
    _until_signal(work(ctx.obj, path, workers, listener), serving=True)


def _wyoming(host: str, port: int | None) -> AbstractContextManager[socket.socket | None]:
    from context_engine.http.listening import listen

    if port is None and host != "127.0.0.1":
        raise SettingError("--wyoming-host needs --wyoming-port.")
    try:
        return nullcontext() if port is None else listen(host, port)
    except AnnieError as error:
        raise type(error)(str(error).replace("--", "--wyoming-")) from None


class _InOrder(TyperCommand):
    """Notes the order in which repeated options were given, which their lists lose."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta["order"] = [param.name for param in self.make_parser(ctx).parse_args([*args])[2]]
        return super().parse_args(ctx, args)


@app.command(cls=_InOrder)
def talk(
    ctx: typer.Context,
    wav: Annotated[list[Path] | None, typer.Option(help="A recording to say. Repeats.")] = None,
    text: Annotated[list[str] | None, typer.Option(help="A message to type. Repeats.")] = None,
    out: Annotated[Path | None, typer.Option(help="Save Annie's voice to this WAV file.")] = None,
    scope: Annotated[str | None, typer.Option(help="Keep this talk within a scope.")] = None,
    resume: Annotated[str | None, typer.Option(metavar="ID", help="Continue a session.")] = None,
    incognito: Annotated[bool, typer.Option("--incognito", help="Record nothing.")] = False,
    user: User = "default",
    as_json: Json = False,
) -> None:
    """Hold one session, with a turn for each input. With no input, chat by typing."""
    from voice import server
    from voice.clients.talk.session import talk

    if not all(message.strip() for message in text or ()):
        raise SettingError("--text is empty.")
    if out and any(out.resolve() == path.resolve() for path in wav or ()):
        raise SettingError(f"--out would overwrite the recording {out}.")
    given: dict[str, list[Any]] = {"wav": list(wav or ()), "text": list(text or ())}
    inputs = [given[name].pop(0) for name in ctx.meta["order"] if name in given]
    options: dict[str, Any] = {"scope": scope, "resume": resume, "incognito": incognito}
    if not _until_signal(
        talk(ctx.obj, inputs, server.running, out=out, as_json=as_json, user=user, **options)
    ):
        raise typer.Exit(130)


class _BareWake(TyperCommand):
    """Lets `--wake` stand without its value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words = []
        for word, following in pairwise([*args, "-"]):
            words.append(f"--wake={WAKE}" if word == "--wake" and following[:1] == "-" else word)
        return super().parse_args(ctx, words)


@app.command(cls=_BareWake)
def listen(
    ctx: typer.Context,
    url: Annotated[str | None, typer.Option(help="Another Annie. Set ANNIE_TOKEN too.")] = None,
    wake: Annotated[
        str | None,
        typer.Option(metavar="[WORD]", help=f"Wait for a word ({WAKE}), or a model file's."),
    ] = None,
    follow_up: Annotated[
        float, typer.Option(min=1, max=600, help="Seconds of quiet until she sleeps again.")
    ] = 8,
    microphone: Annotated[str | None, typer.Option(help="Part of the device's name.")] = None,
    speaker: Annotated[str | None, typer.Option(help="Part of the device's name.")] = None,
    scope: Annotated[str | None, typer.Option(help="Keep these talks within a scope.")] = None,
    incognito: Annotated[bool, typer.Option("--incognito", help="Record nothing.")] = False,
    start: Annotated[bool, typer.Option(help="Start a server if this home has none.")] = True,
    user: User = "default",
) -> None:
    """Talk through this machine's microphone and speaker."""
    from voice.server import running

    with _audio_packages():
        from voice.clients.listen import device, server, sound
        from voice.clients.listen.wake import WakeWord

        devices = sound.Sound(microphone, speaker)
    annie = server.Server(ctx.obj, url, user, scope=scope, incognito=incognito)
    word = None if wake is None else WakeWord(wake)
    starter = running if start and url is None else None
    _until_signal(device.listen(ctx.obj, annie, devices, word, follow_up, starter))


@contextmanager
def _audio_packages() -> Iterator[None]:
    from loguru import logger

    logger.disable("pipecat")  # which prints a banner as it is imported
    try:
        yield
    except ModuleNotFoundError as error:
        raise AnnieError(
            f"`listen` needs {error.name}. Run `scripts/run listen`, or `pip install '.[listen]'`."
        ) from None
    logger.enable("pipecat")


service = typer.Typer(help="Start `serve` or `listen` at boot, through systemd or launchd.")
app.add_typer(service, name="service")
Words = Annotated[
    list[str] | None, typer.Argument(help="`serve` (the default) or `listen`, and its options.")
]
_PASS_OPTIONS_ON = {"ignore_unknown_options": True}


def _service(ctx: typer.Context, words: list[str] | None) -> "Service":
    from voice import autostart

    name, *options = words if words and words[0][:1] != "-" else ["serve", *(words or ())]
    if name not in autostart.COMMANDS:
        raise SettingError(f"A service runs {' or '.join(autostart.COMMANDS)}, not {name}.")
    group: Any = ctx.find_root().command
    given = group.commands[name].make_context(f"annie {name}", [*options]).params
    if name == "listen" and ctx.info_name != "uninstall":
        if given["wake"] is None:
            raise SettingError("As a service, `listen` needs --wake, or it would record the room.")
        # A service that cannot start would be restarted for ever.
        with _audio_packages():
            from voice.clients.listen.server import Server
            from voice.clients.listen.wake import WakeWord
        Server(ctx.obj, given["url"], given["user"])
        WakeWord(given["wake"])
    elif ctx.info_name != "uninstall" and given["wyoming_port"] is None:
        _wyoming(given["wyoming_host"], None)
    # At boot, the home's server may be a moment behind.
    return autostart.service(ctx.obj, [name, *options, *["--no-start"] * (name == "listen")])


@service.command(context_settings=_PASS_OPTIONS_ON)
def install(ctx: typer.Context, command: Words = None) -> None:
    """Write the service and start it, with the settings of this folder's and the home's .env."""
    chosen = _service(ctx, command)
    told = chosen.install()
    echo(f"Installed {chosen.path}, and started it.")
    for line in told:
        echo(line)
    if names := ", ".join(chosen.left_behind()):
        note(f"The service lacks this shell's {names}. Put that in .env, and install again.")


@service.command()
def uninstall(ctx: typer.Context, command: Words = None) -> None:
    """Stop the service and remove it. Memory and settings stay."""
    chosen = _service(ctx, command)
    if not chosen.path.exists():
        return echo(f"There is no {chosen.path}.")
    chosen.uninstall()
    return echo(f"Stopped and removed {chosen.path}.")


@service.command(context_settings=_PASS_OPTIONS_ON)
def show(ctx: typer.Context, command: Words = None, as_json: Json = False) -> None:
    """Print the file that `install` would write, and change nothing."""
    chosen = _service(ctx, command)
    installed = chosen.path.exists()
    if as_json:
        return print_json({"path": chosen.path, "installed": installed, "text": chosen.text()})
    note(f"{chosen.path} is {'installed' if installed else 'not installed'}.")
    return print(chosen.text(), end="")


@app.command()
def config(ctx: typer.Context, user: User = "default", as_json: Json = False) -> None:
    """Show the settings in effect, and where each came from. Secrets are masked."""
    from voice.overview import overview

    shown = overview(ctx.obj)
    if as_json:
        return print_json(shown)
    rows = [(name, one["value"], one["source"]) for name, one in shown["settings"].items()]
    print_table(["Setting", "Value", "From"], rows)
    echo("\ncontext_management: ")
    print_json(shown["context_management"])
    for line in shown["notes"]:
        note(line)
    return None


@app.command()
def doctor(
    ctx: typer.Context,
    qualify: Annotated[
        bool, typer.Option("--qualify", help="First test whether the model may end facts.")
    ] = False,
    user: User = "default",
    as_json: Json = False,
) -> None:
    """Check each part, and say how to mend what is wrong."""
    from voice import doctor

    if qualify:
        asyncio.run(doctor.qualify(ctx.obj, user, note))
    checks = asyncio.run(doctor.examine(ctx.obj))
    if as_json:
        print_json(checks)
    for check in () if as_json else checks:
        echo(
            f"{'ok  ' if check.ok else 'FAIL'} {check.name}: {check.detail}",
            "" if check.ok else "red",
        )
        if check.remedy:
            echo(f"     {check.remedy}")
    if not all(check.ok for check in checks):
        raise typer.Exit(1)


app.add_typer(engine_cli.app)


async def _asked_to_drain() -> None:
    """Wait for SIGTERM, which from here on cancels only if it comes twice."""
    asked, task = asyncio.Event(), asyncio.current_task()
    assert task

    def receive() -> None:
        if asked.is_set():
            _stop(task)
        asked.set()

    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, receive)
    await asked.wait()


def _stop(task: asyncio.Task[Any]) -> None:
    """Cancel the work, and leave even if it hangs. What this process started then ends itself."""

    def leave() -> None:
        os.write(2, f"annie: Gave up on a tidy stop after {STOP_SECONDS} seconds.\n".encode())
        os._exit(1)

    if not task.cancelling():
        task.cancel()
        limit = threading.Timer(STOP_SECONDS, leave)
        limit.daemon = True
        limit.start()


def _until_signal(work: Coroutine[Any, Any, None], *, serving: bool = False) -> bool:
    """Run `work`, and return whether it ran to its end. Only the first signal cancels it."""
    import uvloop

    async def run() -> None:
        task = asyncio.current_task()
        assert task
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                asyncio.get_running_loop().add_signal_handler(number, _stop, task)
        await work

    with suppress(asyncio.CancelledError):
        (uvloop.run if serving else asyncio.run)(run())
        return True
    return False


class _PlainLog(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return safe(super().format(record))


def main() -> None:
    status: object = None

    @atexit.register  # early, so that it runs late
    def leave_threads_alone() -> None:
        # Python's own exit aborts the process if a thread comes back from loading a model then.
        if isinstance(status, int) and work_left_running():
            with suppress(OSError, ValueError):
                sys.stdout.flush()
            os._exit(status)

    try:
        _run()
    except SystemExit as stop:
        status = stop.code or 0
        raise


def _run() -> None:
    # After a spectrogram, NumPy's threads would spin on the cores that Whisper needs next.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    handler = logging.StreamHandler()
    handler.setFormatter(_PlainLog("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    for package in ("voice", "context_engine"):
        logging.getLogger(package).setLevel(logging.INFO)

    arguments = sys.argv[1:]
    if not arguments or arguments[0].startswith(("--host", "--port", "--wyoming-", "--workers")):
        arguments.insert(0, "serve")
    try:
        app(arguments, prog_name="annie")
    except AnnieError as error:
        echo(f"annie: {error}", "red", err=True)
        sys.exit(2 if isinstance(error, SettingError) else 1)
