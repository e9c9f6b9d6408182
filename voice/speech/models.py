"""The audio rates, and where the local models' files are. Needs no Pipecat."""

import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path

from context_engine.embedded import hardware
from context_engine.embedded.downloads import Model, ensure, is_cached
from context_engine.embedded.folders import building, disk_errors, make_folder
from context_engine.errors import SettingError
from transcripts import locks
from voice.settings import STT, TTS, Settings

INPUT_RATE = 16_000
OUTPUT_RATE = 24_000

_WHISPER_MB = {
    "tiny": 154,
    "base": 293,
    "small": 970,
    "medium": 3058,
    "large-v3": 3090,
    "large-v3-turbo": 1621,
}
_WHISPER_FILES = (
    "config.json",
    "generation_config.json",
    "preprocessor_config.json",
    "tokenizer.json",
    "model.safetensors",
)
PIPER_NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(x_low|low|medium|high)", re.IGNORECASE)
PIPER_VOICES = {
    "de": "de_DE-thorsten-medium",
    "en": "en_US-ljspeech-medium",
    "es": "es_ES-davefx-medium",
    "fr": "fr_FR-siwis-medium",
    "it": "it_IT-paola-medium",
    "pt": "pt_BR-faber-medium",
}


def threads() -> int:
    """Threads for one inference. These models are too small to gain from more than four."""
    usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
    return min(4, len(usable) if usable else os.cpu_count() or 1)


def whisper_name(settings: Settings) -> str:
    """The setting, else what this machine runs fast enough. `small` mishears less than `base`.

    A second model, after a plus, gives its opinion when the first is unsure.
    """
    if settings.stt_model:
        return settings.stt_model
    machine = hardware.detect()
    if machine.gpu == "cuda":
        return "small"
    return "base+small" if machine.cores >= 6 and machine.memory_gb >= 12 else "base"


def each_whisper(settings: Settings) -> list[Settings]:
    """The settings for the recogniser, and for its second opinion if it has one."""
    name = whisper_name(settings)
    names = [name] if os.path.isdir(_path(name)) else name.split("+", 1)  # noqa: PTH112
    return [settings.model_copy(update={"stt_model": one.strip() or name}) for one in names]


def piper_name(settings: Settings) -> str:
    return voice_name(settings, PIPER_VOICES)


def voice_name(settings: Settings, voices: Mapping[str, str]) -> str:
    """The voice in effect: the setting, else the one of `voices` for the language."""
    if name := settings.voice or voices.get(settings.base_language):
        return name
    raise SettingError(
        f"There is no default voice for the language {settings.language} (ANNIE_LANGUAGE, "
        "or the user's own). "
        f"Set ANNIE_VOICE to one, named like {voices['en']}, or set ANNIE_TTS=off."
    )


def pending(settings: Settings, *, hearing: bool = True) -> list[tuple[str, int]]:
    """The name and megabytes of each model that a start would still download."""
    heard = settings.provider(STT).downloads() if hearing else []
    try:
        return [*heard, *settings.provider(TTS).downloads()]
    except SettingError:
        if may_go_unspoken(settings):
            return heard
        raise


def may_go_unspoken(settings: Settings) -> bool:
    """Whether the language alone chose the voice, so that text will do if there is none."""
    return not settings.voice and settings.base_language != "en"


def missing(source: Model | Path, settings: Settings) -> list[tuple[str, int]]:
    """A model's name and megabytes, if it has yet to be downloaded."""
    if isinstance(source, Path) or is_cached(source, settings.cache):
        return []
    return [(source.name, source.size_mb)]


def whisper_folder(settings: Settings) -> Path:
    """The CTranslate2 model, downloaded and converted first if need be."""
    source = whisper_source(settings)
    if isinstance(source, Model):
        return ensure(source, settings.cache)
    if (source / "model.bin").is_file():
        return source
    version = os.fsencode(f"{source} {(source / 'model.safetensors').stat().st_mtime_ns}")
    target = settings.cache / "models" / f"whisper-{hashlib.sha256(version).hexdigest()[:16]}"
    if not target.is_dir():
        lock = make_folder(target.parent) / f"{target.name}.lock"
        with disk_errors(settings.cache), locks.exclusive(lock):
            if not target.is_dir():
                with building(target) as (_, result):
                    _convert(source, result)
    return target


def piper_file(settings: Settings) -> Path:
    """The voice's ONNX file, downloaded first if need be."""
    source = piper_source(settings)
    return ensure(source, settings.cache) / source.files[0] if isinstance(source, Model) else source


def whisper_source(settings: Settings) -> Model | Path:
    name = whisper_name(each_whisper(settings)[0])
    if name.lower().removesuffix(".en") in _WHISPER_MB:
        name = f"openai/whisper-{name.lower()}"
    elif os.path.isdir(folder := _path(name)):  # noqa: PTH112 (false too for a bad name)
        converted = (folder / "model.bin").is_file()
        # Without its tokenizer at hand, faster-whisper would go online for one.
        for file in ("tokenizer.json",) if converted else _WHISPER_FILES:
            if not (folder / file).is_file():
                raise SettingError(
                    f"ANNIE_STT_MODEL is the folder {folder}, which lacks {file}. "
                    "Copy the whole model there."
                )
        return folder
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
        raise SettingError(
            f"ANNIE_STT_MODEL is {name!r}. For local speech it should be a Whisper size "
            f"({', '.join(_WHISPER_MB)}), a Hugging Face name (owner/model), or a folder."
        )
    size_mb = next((mb for size, mb in reversed(_WHISPER_MB.items()) if size in name), 1000)
    return Model(name, name, _WHISPER_FILES, size_mb, _convert)


def _convert(source: Path, target: Path) -> None:
    from safetensors import SafetensorError

    from voice.speech.convert import convert_whisper

    try:
        convert_whisper(source, target)
    except (KeyError, TypeError, ValueError, SafetensorError) as error:
        raise SettingError(
            f"ANNIE_STT_MODEL is not a Whisper model in safetensors form ({error!r}). "
            "Choose another, such as base."
        ) from error


def piper_source(settings: Settings) -> Model | Path:
    name = piper_name(settings)
    if parts := PIPER_NAME.fullmatch(name):
        language, speaker, quality = parts[2].lower(), parts[3].lower(), parts[4].lower()
        locale = f"{language}_{parts[1][-2:].upper()}"
        name = f"{locale}-{speaker}-{quality}"
        file = f"{language}/{locale}/{speaker}/{quality}/{name}.onnx"
        size_mb = 114 if quality == "high" else 64
        return Model(f"Piper {name}", "rhasspy/piper-voices", (file, f"{file}.json"), size_mb)
    path = _path(name)
    if not all(map(os.path.isfile, (str(path), f"{path}.json"))):
        raise SettingError(
            f"ANNIE_VOICE is {name!r}. For local speech it should be a Piper voice such as "
            f"{PIPER_VOICES['en']}, or an .onnx file with its .onnx.json beside it."
        )
    return path


def _path(name: str) -> Path:
    # Path's own method raises on an unknown ~user.
    return Path(os.path.expanduser(name)).absolute()  # noqa: PTH111
