"""A Piper voice."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import soxr
from piper import PiperConfig, PiperVoice, SynthesisConfig

from context_engine.errors import SettingError
from voice.speech.models import OUTPUT_RATE, threads


class Piper:
    """One loaded voice, which any thread may use."""

    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads()
        # Threads that spin between pieces take the cores from the language model.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.inter_op.allow_spinning", "0")
        try:
            config = PiperConfig.from_dict(json.loads(Path(f"{path}.json").read_bytes()))
            session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no narrower class
            raise SettingError(
                f"The Piper voice {path} does not load ({error}). "
                "Replace it, or change ANNIE_VOICE."
            ) from error
        self._voice = PiperVoice(session, config)

    def synthesize(self, text: str, rate: int = OUTPUT_RATE, *, steady: bool = False) -> bytes:
        """16-bit mono audio. A `steady` voice says the same text the same way every time."""
        config = SynthesisConfig(noise_scale=0, noise_w_scale=0) if steady else None
        # Piper would take text in double brackets for phonemes.
        chunks = self._voice.synthesize(text.replace("[[", "[ ["), config)
        samples = np.concatenate([np.zeros(0, np.float32), *(c.audio_float_array for c in chunks)])
        resampled = soxr.resample(samples, self._voice.config.sample_rate, rate)
        # Piper peaks at full scale, which resampling can overshoot.
        return bytes(np.clip(resampled * 30_000, -32768, 32767).astype(np.int16))
