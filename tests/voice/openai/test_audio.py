"""`/v1/audio`, through OpenAI's SDK, on Whisper and Piper."""

import io

import numpy as np
import openai as sdk
import pytest
import soundfile

from context_engine.errors import SettingError
from voice.clients.openai import sound

SENTENCE = "The ferry leaves at nine in the morning."
TONE = (8000 * np.sin(np.arange(24_000) * 2 * np.pi * 440 / 24_000)).astype("<i2").tobytes()


def pitch(audio, rate=16_000):
    spectrum = np.abs(np.fft.rfft(np.frombuffer(audio, "<i2")))
    return spectrum.argmax() * rate / (len(audio) / 2)


@pytest.mark.heavy
async def test_what_she_reads_aloud_she_hears_again_and_nothing_is_recorded(openai, site):
    annie = await site(hearing=True, ANNIE_TTS="local")
    speak, hear = annie.client.audio.speech.create, annie.client.audio.transcriptions.create
    spoken = await speak(model="tts-1", voice="alloy", input=SENTENCE)
    assert spoken.response.headers["content-type"] == "audio/mpeg"
    file = ("recording.mp3", spoken.content)
    heard = await hear(model="", file=file, response_format="verbose_json", language="en")
    # Piper never says it the same way twice, so a word or two may be misheard.
    assert len(set(SENTENCE.lower().split()) & set(heard.text.lower().split())) >= 4
    assert heard.segments[0].end == heard.duration > 1.5

    raw = await speak(model="tts-1", voice="ash", input="Good evening.", response_format="pcm")
    file = ("short.wav", sound.encode(raw.content, "wav"))
    cues = await hear(model="whisper-1", file=file, response_format="srt")
    assert cues.startswith("1\n00:00:00,000 --> 00:00:0") and "evening" in cues.lower()
    events = [event async for event in await hear(model="whisper-1", file=file, stream=True)]
    assert events[-1].type == "transcript.text.done" and "evening" in events[-1].text.lower()
    silent = ("silent.wav", sound.encode(bytes(48_000), "wav"))
    assert (await hear(model="whisper-1", file=silent)).text == ""

    with pytest.raises(sdk.BadRequestError, match="no sound"):
        await hear(model="whisper-1", file=("notes.wav", b"Dear diary"))
    with pytest.raises(sdk.APIStatusError, match="25 MB"):
        await hear(model="whisper-1", file=("long.wav", bytes(sound.MAX_FILE_BYTES + 1)))
    with pytest.raises(sdk.BadRequestError, match="4096"):
        await speak(model="tts-1", voice="alloy", input="a" * 4097)
    assert not await annie.journals() and not openai.streamed


@pytest.mark.parametrize("format", sorted(sound.FILE_FORMATS.keys() - {"pcm"}))
def test_each_format_that_is_written_is_read(format):
    audio = sound.decode(io.BytesIO(sound.encode(TONE, format)))
    assert len(audio) / 32_000 == pytest.approx(1, abs=0.1)
    assert pitch(audio) == pytest.approx(440, abs=3)


@pytest.mark.parametrize("speed", [0.25, 1.5, 4])
def test_speed_keeps_the_pitch(speed):
    audio = sound.encode(TONE, "pcm", speed)
    assert len(audio) == pytest.approx(len(TONE) / speed, rel=0.15)
    assert pitch(audio, 24_000) == pytest.approx(440, abs=8)


def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "private.wav").write_bytes(sound.encode(TONE, "wav"))
    with pytest.raises(SettingError, match="no sound"):
        sound.decode(io.BytesIO(b"ffconcat version 1.0\nfile private.wav\n"))


def test_a_small_file_of_long_silence_is_refused(monkeypatch):
    monkeypatch.setattr(sound, "MAX_SECONDS", 60)
    soundfile.write(file := io.BytesIO(), np.zeros((61 * 8000, 2)), 8000, format="FLAC")
    with pytest.raises(SettingError, match="lasts over"):
        sound.decode(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("format", ["audio/pcm", "audio/pcmu", "audio/pcma"])
def test_a_calls_audio_survives_the_wire_however_it_is_cut(format):
    wire = sound.Wire(format)
    sent = b"".join(wire.write(TONE[at : at + 962]) for at in range(0, len(TONE), 962))
    audio = b"".join(wire.read(sent[at : at + 333]) for at in range(0, len(sent), 333))
    assert len(audio) == pytest.approx(32_000, abs=200)
    assert pitch(audio) == pytest.approx(440, abs=3)
