"""Any of Pipecat's speech services, made by the user's own `module:function`."""

import asyncio
import inspect
import sys
import threading
from collections.abc import Callable, Iterable
from importlib import import_module, invalidate_caches
from importlib.machinery import PathFinder
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar
from weakref import WeakSet

from context_engine.errors import SettingError
from voice.speech.providers.base import Recogniser, SpeechProvider, Voice

if TYPE_CHECKING:
    from voice.speech.detector import SharedSilero
    from voice.speech.hearing import Hearing
    from voice.speech.speaking import Speaking

# Hearing and the voice load side by side, which the user's module need not expect.
_loading = threading.Lock()


class _Function(SpeechProvider):
    variable: ClassVar[str]
    base: ClassVar[str]
    """The class of which the function must return an instance."""

    @property
    def _name(self) -> str:
        raise NotImplementedError

    def remote(self) -> list[str]:
        return [f"{self.variable} (for all that Annie can tell)"]

    def describe(self) -> str:
        return (
            f"{self._class.__name__} from {self._name}; "
            "Annie cannot tell what it sends elsewhere, or what is kept"
        )

    def load(self) -> None:
        self._made: WeakSet[Any] = WeakSet()
        with _loading:
            self._function = self._find()
            self._class = type(asyncio.run(self.make()))

    async def make(self) -> Any:
        """A new service. The function runs on the event loop, which an HTTP session needs."""
        try:
            service = self._function()
            service = await service if inspect.isawaitable(service) else service
        except Exception as error:  # the user's own code
            raise self._wrong(f"which raised {type(error).__name__}: {error}") from error
        if not isinstance(service, base := resolve_name(self.base)):
            raise self._wrong(
                f"which returned {type(service).__name__}. "
                f"It should return one of Pipecat's {base.__name__} objects"
            )
        if service in self._made:
            raise self._wrong("which returned the same service twice. Each call needs a new one")
        self._made.add(service)
        return service

    def _find(self) -> Callable[[], Any]:
        path, _, name = self._name.partition(":")
        if not all(part.isidentifier() for part in (*path.split("."), name)) or path[-3:] == ".py":
            raise self._wrong("but should look like my_speech:make, for make() in my_speech.py")
        invalidate_caches()
        folders = [str(Path.cwd()), str(self.settings.home)]
        for folder in folders:
            # At the end, so that nothing there can take the place of an installed package.
            if folder not in sys.path and PathFinder.find_spec(path.partition(".")[0], [folder]):
                sys.path.append(folder)
        try:
            module = import_module(path)
        except Exception as error:  # the user's own code
            if isinstance(error, ModuleNotFoundError) and f"{path}.".startswith(f"{error.name}."):
                places = " or ".join(dict.fromkeys(folders))
                raise self._wrong(f"but no module {path} is installed, or in {places}") from None
            raise self._wrong(f"whose import raised {type(error).__name__}: {error}") from error
        function: Callable[[], Any] | None = getattr(module, name, None)
        if not callable(function):
            place = getattr(module, "__file__", None) or path
            raise self._wrong(f"but {place} has no function {name}")
        return function

    def _wrong(self, what: str) -> SettingError:
        return SettingError(f"{self.variable} is {self._name}, {what.rstrip('.')}.")


class FunctionRecogniser(_Function, Recogniser):
    variable, base = "ANNIE_STT", "pipecat.services.stt_service:STTService"

    @property
    def _name(self) -> str:
        return self.settings.hearing

    def hearing(self, detector: "SharedSilero", keyterms: Iterable[str]) -> "Hearing":
        from pipecat.services.stt_service import SegmentedSTTService

        from voice.speech.stock import Guest, SegmentedHearing, StreamingHearing

        host = (
            SegmentedHearing if issubclass(self._class, SegmentedSTTService) else StreamingHearing
        )
        guest = Guest(self.make, self.variable)
        return host(guest, detector)


class FunctionVoice(_Function, Voice):
    variable, base = "ANNIE_TTS", "pipecat.services.tts_service:TTSService"

    @property
    def _name(self) -> str:
        return self.settings.speaking

    def speaking(self) -> "Speaking":
        from voice.speech.stock import Guest, StockSpeaking

        return StockSpeaking(Guest(self.make, self.variable))
