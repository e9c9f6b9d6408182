"""Waiting for a wake word, on this machine, with a microWakeWord model."""

import json
import os
import re
from pathlib import Path

from pymicro_wakeword import MicroWakeWord, MicroWakeWordFeatures, Model

from context_engine.errors import SettingError

#: For a model with no manifest. Most published ones ask for this.
CUTOFF, WINDOW = 0.97, 5


class WakeWord:
    """A built-in word, or the path of a model or of its manifest."""

    def __init__(self, name: str) -> None:
        built_in = {model.value: model for model in Model}
        if model := built_in.get(re.sub(r"^ok_", "okay_", re.sub(r"[ ,-]+", "_", name.lower()))):
            self._model = MicroWakeWord.from_builtin(model)
        elif (path := Path(name).expanduser()).is_file():
            self._model = _from_file(path)
        else:
            raise SettingError(
                f"--wake {name} is neither a model's file nor one of {', '.join(built_in)}."
            )
        self.phrase: str = self._model.wake_word
        self._features = MicroWakeWordFeatures()

    def heard(self, audio: bytes) -> bool:
        """Take the next 16-bit mono audio at 16 kHz, and tell whether the word ends in it."""
        windows = list(self._features.process_streaming(audio))
        if found := any(self._model.process_streaming(window) for window in windows):
            self._model.reset()
        return found


def _from_file(path: Path) -> MicroWakeWord:
    known = MicroWakeWord.from_builtin(Model.ALEXA)
    try:
        manifest = path.with_suffix(".json")
        about = json.loads(manifest.read_bytes()) if manifest.is_file() else {}
        file = path.parent / about["model"] if path == manifest else path
        # The library would crash on a file that TensorFlow Lite cannot run.
        model = known.lib.TfLiteModelCreateFromFile(os.fsencode(file))
        if not (model and (trial := known.lib.TfLiteInterpreterCreate(model, None))):
            raise ValueError(f"TensorFlow Lite cannot read {file.name}")
        known.lib.TfLiteInterpreterDelete(trial)
        known.lib.TfLiteModelDelete(model)
        return MicroWakeWord(
            file.stem,
            wake_word=str(about.get("wake_word", file.stem.replace("_", " "))),
            tflite_model=file,
            probability_cutoff=float(about.get("micro", {}).get("probability_cutoff", CUTOFF)),
            sliding_window_size=max(1, about.get("micro", {}).get("sliding_window_size", WINDOW)),
            trained_languages=[],
            libtensorflowlite_c_path=known.libtensorflowlite_c_path,
        )
    except (OSError, ValueError, KeyError, TypeError, AttributeError, RuntimeError) as error:
        raise SettingError(f"{path} is not a microWakeWord model or manifest: {error}.") from None
