"""A strict stand-in for OpenAI's transcription and speech routes, on loopback."""

import email
import io
import math
import re
import struct
from collections import deque

import numpy as np
import soundfile

from tests.fakes.serving import Fake, require

_TRANSCRIPTION = {"file", "model", "language", "prompt", "response_format", "temperature"}
_SPEECH = {"model", "input", "voice", "instructions", "response_format", "speed"}


class FakeOpenAIAudio(Fake):
    """Each file with sound in it gets the next scripted transcript, and each text a tone."""

    def __init__(self):
        super().__init__()
        self.key = None  # with none, a request may carry any or none
        self.models = {"whisper-1", "gpt-transcribe", "tts-1", "gpt-4o-mini-tts"}
        self.voices = {"alloy", "nova"}
        self.rate, self.channels = 24_000, 1  # of WAV answers
        self.transcripts = deque()
        self.faults = deque()  # for the next requests: a status, "quota", "break", "stall", "html"
        self.heard = []  # each accepted form, with its file as `audio` and `rate`
        self.spoken = []  # each accepted request for speech
        self.keys = []  # the Authorization header of every request

    @property
    def base_url(self):
        return f"{self.url}/v1"

    def hear(self, *transcripts):
        self.transcripts.extend(transcripts)

    def default_job(self, request):
        return ""

    def error_body(self, status, message, code=None):
        return {"error": {"message": message, "type": "invalid_request_error", "code": code}}

    def serve(self, request, exchange):
        routes = {"/v1/audio/transcriptions": self._transcribe, "/v1/audio/speech": self._speak}
        self.keys.append(key := request.headers.get("authorization"))
        require(request.method == "POST" and request.path in routes, "Invalid URL", 404)
        require(not self.key or key == f"Bearer {self.key}", "Incorrect API key", 401)
        match self.faults.popleft() if self.faults else None:
            case None:
                routes[request.path](request, exchange)
            case "html":
                _send(exchange, "text/html", b"<html>Please sign in.</html>")
            case "quota":
                require(False, "You exceeded your current quota", 429, "insufficient_quota")
            case int(status):
                require(False, "Scripted failure", status)
            case fault:
                exchange.fail(fault)

    def _transcribe(self, request, exchange):
        kind = request.headers.get("content-type", "")
        require(kind.startswith("multipart/form-data"), "Expected a multipart form")
        form = email.message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + exchange.data)
        parts = {p.get_param("name", header="content-disposition"): p for p in form.get_payload()}
        require({"file", "model"} <= parts.keys() <= _TRANSCRIPTION, "Missing or unknown field")
        file = parts.pop("file")
        fields = {name: part.get_payload(decode=True).decode() for name, part in parts.items()}
        require(fields["model"] in self.models, "No such model", 404, "model_not_found")
        require(re.fullmatch("[a-z]{2}", fields.get("language", "en")), "Use ISO-639-1")
        require(fields.get("response_format", "json") == "json", "Unsupported response_format")
        require((file.get_filename() or "").endswith(".wav"), "Unrecognized file format")
        require(len(data := file.get_payload(decode=True)) <= 25 << 20, "File too large", 413)
        require(data[:4] == b"RIFF", "The audio could not be decoded")
        samples, rate = soundfile.read(io.BytesIO(data), dtype="int16")
        require(len(samples) >= rate / 10, "Audio file is too short", 400, "audio_too_short")
        self.heard.append(fields | {"audio": samples.tobytes(), "rate": rate})
        text = self.transcripts.popleft() if self.transcripts and samples.any() else ""
        exchange.send_json({"text": text})

    def _speak(self, request, exchange):
        body = request.body
        require({"model", "input", "voice"} <= body.keys() <= _SPEECH, "Missing or unknown field")
        require(body["model"] in self.models, "No such model", 404, "model_not_found")
        require(body["voice"] in self.voices, "No such voice")
        require(0 < len(body["input"].strip()) <= 4096, "The input is empty or too long")
        require(body.get("response_format") in ("wav", "pcm"), "This fake makes no other format")
        self.spoken.append(body)
        wav = body["response_format"] == "wav"
        rate, channels = (self.rate, self.channels) if wav else (24_000, 1)
        count = rate // 10 * math.ceil(len(body["input"].strip()) / 1.5)
        tone = 6000 * np.sin(2 * np.pi * 220 * np.arange(count) / rate)
        # A streamed WAV is begun before its length is known.
        header = struct.pack(
            "<4sI8sIHHIIHH4sI",
            *(b"RIFF", 0xFFFFFFFF, b"WAVEfmt ", 16, 1, channels, rate, 2 * channels * rate),
            *(2 * channels, 16, b"data", 0xFFFFFFFF),
        )
        audio = tone.astype("<i2").repeat(channels).tobytes()
        _send(exchange, f"audio/{body['response_format']}", header * wav + audio)


def _send(exchange, content_type, data):
    exchange.send_response(200)
    exchange.send_header("content-type", content_type)
    exchange.send_header("content-length", str(len(data)))
    exchange.end_headers()
    exchange.wfile.write(data)
