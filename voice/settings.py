"""The call's settings, on top of the engine's."""

from typing import Annotated, ClassVar, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from context_engine.environment import AnyCase, Count, Folder
from context_engine.providers import Registry
from context_engine.settings import EngineSettings, Key, WebUrl

COMPACT_INSTRUCTIONS = (
    "Summarise the conversation so far, so that it can go on without the earlier turns. Keep the "
    "topics, with their names, numbers and dates; every promise made, and by whom; the user's "
    "emotional state; and the open questions."
)
PERSONA = "You are warm, direct and brief."

STT = Registry(
    "stt",
    {
        "local": "voice.speech.providers.local:LocalRecogniser",
        "deepgram": "voice.speech.providers.deepgram:DeepgramRecogniser",
        "openai": "voice.speech.providers.openai:OpenAIRecogniser",
    },
    other="voice.speech.providers.function:FunctionRecogniser",
)
TTS = Registry(
    "tts",
    {
        "local": "voice.speech.providers.local:LocalVoice",
        "deepgram": "voice.speech.providers.deepgram:DeepgramVoice",
        "openai": "voice.speech.providers.openai:OpenAIVoice",
        "off": "voice.speech.providers.base:NoVoice",
    },
    other="voice.speech.providers.function:FunctionVoice",
)


class Settings(EngineSettings):
    """Every setting of the `annie` command."""

    registries: ClassVar[tuple[Registry, ...]] = (*EngineSettings.registries, STT, TTS)

    persona: str = Field(PERSONA, max_length=8000)
    greeting: str | None = Field(None, max_length=500)
    skills: bool = True

    deepgram_api_key: Key | None = Field(None, alias="DEEPGRAM_API_KEY")
    deepgram_url: str = "wss://api.deepgram.com"
    deepgram_training: bool = False
    stt: Annotated[str, AfterValidator(STT.named)] | None = None
    tts: Annotated[str, AfterValidator(TTS.named)] | None = None
    stt_url: WebUrl | None = None
    tts_url: WebUrl | None = None
    stt_model: str | None = None
    tts_model: str | None = None
    voice: str | None = None
    pause_seconds: float | None = Field(None, ge=0.2, le=30)
    loudspeaker: bool = False
    speculate: bool = True
    idle_minutes: float = Field(30, ge=0.01, le=1440)
    calls_per_user: int = Field(4, ge=1, le=1000)
    token: Key | None = None
    stun_url: Annotated[str, Field(pattern=r"^stuns?:\S+$")] | None = None
    turn_url: Annotated[str, Field(pattern=r"^turns?:[^\s@]+$")] | None = None
    turn_username: str | None = None
    turn_password: SecretStr | None = None

    compact_mode: Annotated[Literal["server", "background", "off"], AnyCase] = "server"
    compact_trigger: Count = Field(80_000, ge=50_000, le=1_000_000)
    compact_instructions: str = Field(COMPACT_INSTRUCTIONS, max_length=16_000)
    clear_tools_trigger: Count = Field(50_000, ge=1, le=1_000_000)
    clear_tools_keep: Count = Field(5, ge=0, le=1000)
    thinking: bool = False
    stall_seconds: float = Field(4, ge=0.5, le=600)

    mcp_config: Folder | None = None
    tools_allow: str | None = None
    tools_deny: str | None = None
    tool_seconds: float = Field(20, ge=0.1, le=600)
    tool_chars: Count = Field(20_000, ge=200, le=1_000_000)

    recall_ms: Count = Field(150, ge=0, le=5000)
    snapshot_seconds: float = Field(5, ge=0.1, le=3600)
    drain_seconds: float = Field(20, ge=0, le=86_400)

    @field_validator("deepgram_url")
    @classmethod
    def _socket_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("ws", "wss", "http", "https") or not parts.hostname:
            raise ValueError("should be a wss:// or ws:// address")
        return parts._replace(scheme=parts.scheme.replace("http", "ws")).geturl().rstrip("/")

    @model_validator(mode="after")
    def _relays_agree(self) -> Self:
        if self.local_only:
            self._refuse_remote(
                ANNIE_STUN_URL=bool(self.stun_url), ANNIE_TURN_URL=bool(self.turn_url)
            )
        if self.turn_url and not (self.turn_username and self.turn_password):
            raise ValueError("ANNIE_TURN_URL needs ANNIE_TURN_USERNAME and ANNIE_TURN_PASSWORD.")
        return self

    @property
    def hearing(self) -> str:
        """The name of the speech recognition in effect."""
        return self.chosen(STT)

    @property
    def speaking(self) -> str:
        """The name of the voice in effect."""
        return self.chosen(TTS)
