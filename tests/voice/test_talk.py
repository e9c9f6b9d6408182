"""The recordings that `annie talk` takes."""

import io
import os
from pathlib import Path

import numpy as np
import pytest
import soundfile

from context_engine import SettingError
from voice import talk


def tone(rate=16_000):
    return np.sin(np.arange(rate // 4) * 2 * np.pi * 440 / rate)


def wav(samples, rate=16_000, subtype="FLOAT"):
    soundfile.write(file := io.BytesIO(), samples, rate, subtype, format="WAV")
    return file.getvalue()


def assert_tone(audio, level):
    heard = np.frombuffer(audio, "<i2") / 32767
    assert heard[100:3900] == pytest.approx(level * tone()[100:3900], abs=0.03)


@pytest.mark.parametrize(
    ("rate", "subtype", "gains", "level"),
    [
        (8000, "ULAW", [0.5], 0.5),
        (44_100, "PCM_24", [0.6, 0.4], 0.5),
        (48_000, "PCM_16", [0, 0.5], 0.5),
        (48_000, "PCM_16", [0.5, -0.5], 0.5),
        (16_000, "FLOAT", [32_000], 1),
        (16_000, "PCM_16", [0, 0], 0),
    ],
)
def test_a_recording_keeps_its_sound(tmp_path, rate, subtype, gains, level):
    (path := tmp_path / "said.wav").write_bytes(wav(np.outer(tone(rate), gains), rate, subtype))
    assert_tone(talk.read_recording(path), level)


@pytest.fixture
def pipe():
    read, write = os.pipe()
    os.write(write, wav(tone() / 2, subtype="PCM_16"))
    os.close(write)
    yield Path(f"/dev/fd/{read}")
    os.close(read)


def test_a_recording_may_be_piped(pipe):
    assert_tone(talk.read_recording(pipe), 0.5)


def test_a_pipe_has_a_limit(pipe, monkeypatch):
    monkeypatch.setattr(talk, "MAX_PIPED_BYTES", 1000)
    with pytest.raises(SettingError, match="pipe with over 1,000 bytes"):
        talk.read_recording(pipe)
