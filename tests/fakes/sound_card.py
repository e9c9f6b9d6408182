"""A virtual sound card: ALSA's own file plugin, on pipes that are kept in real time."""

import fcntl
import os
import threading
import time
from contextlib import suppress

import numpy as np

# ALSA takes whatever the pipe holds for a whole block, so these are the size of Annie's.
STEP_SECONDS, HEARD_BYTES, PLAYED_BYTES = 0.04, 1280, 1920


class SoundCard:
    """A program with `variables` in its environment finds this card, and no other."""

    def __init__(self, folder):
        folder.mkdir()
        self.played = bytearray()  # 24 kHz
        self._to_hear = bytearray()  # 16 kHz
        self._folder, self._config = folder, folder / "asound.conf"
        self.variables = {"ALSA_CONFIG_PATH": str(self._config)}
        for name in ("microphone", "speaker"):
            os.mkfifo(folder / name)
        self._microphone, self._closed = self._open("microphone"), False
        self.plug_in()
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def plug_in(self, name="default"):
        folder, self._speaker = self._folder, self._open("speaker")
        self._config.write_text(f"""
            pcm.{name} {{
                type asym
                capture.pcm {{
                    type file  slave.pcm {{ type null }}
                    file "/dev/null"  infile "{folder}/microphone"
                }}
                playback.pcm {{ type file  slave.pcm {{ type null }}  file "{folder}/speaker" }}
            }}""")

    def unplug(self):
        """The card leaves the list, and writing to it fails."""
        self._config.write_text("pcm.default { type asym }")
        self._speaker.close()

    def say(self, audio):
        self._to_hear += audio

    @property
    def all_heard(self):
        return not self._to_hear

    def loud_seconds(self):
        samples = np.frombuffer(bytes(self.played[: len(self.played) // 960 * 960]), np.int16)
        return float((samples.reshape(-1, 480).std(axis=1) > 100).sum() / 50)

    def close(self):
        self._closed = True
        self._thread.join()
        self._microphone.close()
        self._speaker.close()

    def _open(self, name):
        pipe = os.open(self._folder / name, os.O_RDWR | os.O_NONBLOCK)
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 4096)
        return os.fdopen(pipe, "r+b", 0)

    def _run(self):
        hiss, due = np.random.default_rng(0), time.monotonic()
        while not self._closed:
            due = max(due + STEP_SECONDS, time.monotonic() - 0.2)
            time.sleep(max(0, due - time.monotonic()))
            with suppress(ValueError):  # unplugged
                self.played += self._speaker.read(PLAYED_BYTES) or b""
            said = bytes(self._to_hear[:HEARD_BYTES])
            room = hiss.normal(0, 8, HEARD_BYTES // 2).astype(np.int16).tobytes()
            if self._microphone.write(said + room[len(said) :]):  # a slow reader loses nothing
                del self._to_hear[: len(said)]
