"""What hearing tells the rest of a call."""

from dataclasses import dataclass, field

from pipecat.frames.frames import InterimTranscriptionFrame, SystemFrame, TranscriptionFrame


@dataclass
class HeardFrame(TranscriptionFrame, SystemFrame):
    """A transcript that no interruption discards, and that no hang-up overtakes."""


@dataclass
class HearingFrame(InterimTranscriptionFrame, SystemFrame):
    """A live caption, kept in order with the transcript that replaces it."""


@dataclass
class RevisedFrame(SystemFrame):
    """The turn's last words, as they were transcribed piece by piece, and as a whole."""

    pieces: str = ""
    whole: str = ""


@dataclass
class LullFrame(SystemFrame):
    """The utterance's words, if it turns out to have ended here. None once it has gone on."""

    text: str | None = None
    replaces: str = ""
    """The turn's earlier words, if the text includes them."""


@dataclass
class StirFrame(SystemFrame):
    """The detector has begun, or ceased, to hear what may be the start of speech."""

    stirring: bool = False


@dataclass
class CaughtUpFrame(SystemFrame):
    """Everything said so far has been transcribed, possibly as nothing."""

    puzzled: bool = False
    """Whether there was speech that gave no words."""


@dataclass
class PausedFrame(SystemFrame):
    """How the turn sounded up to a pause. No other audio goes further than hearing."""

    audio: bytes = field(default=b"", repr=False)
