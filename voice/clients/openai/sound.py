"""Sound in the formats of OpenAI's routes, to and from 16-bit mono samples."""

import io
from collections.abc import Iterator
from typing import BinaryIO, Literal

import av
import numpy as np
import soundfile

from context_engine.errors import SettingError
from voice.speech.models import INPUT_RATE, OUTPUT_RATE

MAX_FILE_BYTES, MAX_SECONDS = 25 * 2**20, 600
#: Not playlists, which would have the decoder open other files and addresses.
_READABLE = "wav,mp3,flac,ogg,mov,matroska,aac,aiff,caf,mpeg"

FileFormat = Literal["mp3", "opus", "aac", "flac", "wav", "pcm"]
#: The media type, the container and the codec.
FILE_FORMATS: dict[FileFormat, tuple[str, str, str]] = {
    "mp3": ("audio/mpeg", "mp3", "libmp3lame"),
    "opus": ("audio/ogg", "ogg", "libopus"),
    "aac": ("audio/aac", "adts", "aac"),
    "flac": ("audio/flac", "flac", "flac"),
    "wav": ("audio/wav", "wav", "pcm_s16le"),
    "pcm": ("audio/pcm", "s16le", "pcm_s16le"),
}

WireFormat = Literal["audio/pcm", "audio/pcmu", "audio/pcma"]
_TELEPHONE_RATE, _G711 = 8000, {"audio/pcmu": "ULAW", "audio/pcma": "ALAW"}


def decode(file: BinaryIO) -> bytes:
    """A sound or video file's audio at `INPUT_RATE`. Blocks."""
    audio, resampler = bytearray(), av.AudioResampler("s16", "mono", INPUT_RATE)
    try:
        with av.open(file, "r", options={"format_whitelist": _READABLE}) as container:
            for frame in container.decode(container.streams.audio[0]):
                frame.pts = None
                audio += _samples(resampler.resample(frame))
                if len(audio) > MAX_SECONDS * INPUT_RATE * 2:
                    raise SettingError(
                        f"The recording lasts over {MAX_SECONDS // 60} minutes. Send it in parts."
                    )
        return bytes(audio + _samples(resampler.resample(None)))
    except (av.FFmpegError, IndexError, ValueError, OSError):
        raise SettingError(
            "The file holds no sound that Annie can read. Send WAV, MP3, FLAC, Ogg, M4A or WebM."
        ) from None


def encode(audio: bytes, format: FileFormat, speed: float = 1) -> bytes:
    """Audio at `OUTPUT_RATE` as a file. Blocks."""
    _, container_name, codec = FILE_FORMATS[format]
    file = io.BytesIO()
    with av.open(file, "w", format=container_name) as container:
        stream = container.add_stream(codec, rate=OUTPUT_RATE, layout="mono")
        assert isinstance(stream, av.AudioStream)
        for frame in [*_at_speed(_frame(audio, OUTPUT_RATE), speed), None]:
            container.mux(stream.encode(frame))
    return file.getvalue()


class Wire:
    """Converts one direction of a Realtime call, a chunk at a time and with next to no delay."""

    def __init__(self, format: WireFormat) -> None:
        self.format, self._g711 = format, _G711.get(format)
        self._rate = _TELEPHONE_RATE if self._g711 else OUTPUT_RATE
        self._in = av.AudioResampler("s16", "mono", INPUT_RATE)
        self._out = av.AudioResampler("s16", "mono", self._rate)
        self._odd = b""

    def read(self, data: bytes) -> bytes:
        """The client's audio at `INPUT_RATE`. A chunk may end in the middle of a sample."""
        if self._g711:
            raw = {"format": "RAW", "subtype": self._g711, "samplerate": self._rate, "channels": 1}
            data = soundfile.read(io.BytesIO(data), dtype="int16", **raw)[0].tobytes()
        data = self._odd + data
        data, self._odd = data[: len(data) & ~1], data[len(data) & ~1 :]
        return _samples(self._in.resample(_frame(data, self._rate))) if data else b""

    def write(self, audio: bytes) -> bytes:
        """Audio at `OUTPUT_RATE` for the client."""
        if not self._g711:
            return audio
        samples = np.frombuffer(_samples(self._out.resample(_frame(audio, OUTPUT_RATE))), np.int16)
        soundfile.write(file := io.BytesIO(), samples, self._rate, self._g711, format="RAW")
        return file.getvalue()


def _frame(audio: bytes, rate: int) -> av.AudioFrame:
    frame = av.AudioFrame.from_ndarray(np.frombuffer(audio, np.int16)[None], "s16", "mono")
    frame.sample_rate = rate
    return frame


def _samples(frames: list[av.AudioFrame]) -> bytes:
    return b"".join(frame.to_ndarray().tobytes() for frame in frames)


def _at_speed(frame: av.AudioFrame, speed: float) -> Iterator[av.AudioFrame]:
    """With the pitch kept."""
    frame.pts = 0
    if speed == 1:
        yield frame
        return
    graph = av.filter.Graph()
    source = graph.add_abuffer(sample_rate=OUTPUT_RATE, format="s16", layout="mono")
    steps = [graph.add("atempo", str(speed**0.5)) for _ in range(2)]  # each goes down to 0.5
    graph.link_nodes(source, *steps, graph.add("abuffersink")).configure()
    graph.push(frame)
    graph.push(None)
    while True:
        try:
            made = graph.pull()
        except EOFError:
            return
        assert isinstance(made, av.AudioFrame)
        yield made
