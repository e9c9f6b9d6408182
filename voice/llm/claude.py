"""The Anthropic API: connecting, checking the key and the model, and naming its failures."""

import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager

import anthropic
import httpx2

from context_engine.errors import AnnieError
from voice.context import Context
from voice.llm.chat import (
    BUSY,
    UNREACHABLE,
    Chat,
    ModelError,
    Report,
)
from voice.settings import Settings
from voice.tools import Tool

SLOW_BLOCK_SECONDS = 180  # a summary or hidden reasoning sends nothing until it is complete
NO_COMPACTION = "{} has no compaction, so Annie writes a rolling summary instead."

_FAILURES = {
    "authentication_error": ("check ANTHROPIC_API_KEY", "Sorry, my Anthropic key was rejected."),
    "permission_error": ("check ANTHROPIC_API_KEY", "Sorry, my Anthropic key was rejected."),
    "billing_error": ("check the account's billing", "Sorry, my Anthropic account needs credit."),
    "not_found_error": ("check ANNIE_CLAUDE_MODEL", "Sorry, I can't find my language model."),
    "rate_limit_error": ("try again shortly", BUSY),
    "overloaded_error": ("try again shortly", BUSY),
}


class UnsupportedError(ModelError):
    """The model has no compaction."""


@contextmanager
def model_errors() -> Iterator[None]:
    try:
        yield
    except anthropic.APIStatusError as error:
        # An error within a stream has status 200, so its type decides.
        body = error.body.get("error") if isinstance(error.body, dict) else None
        body = body if isinstance(body, dict) else {}
        kind, message = str(body.get("type", "error")), str(body.get("message", ""))[:300]
        cause = f"Claude: {kind} ({error.status_code}): {message}"
        if kind in _FAILURES:
            remedy, notice = _FAILURES[kind]
            raise ModelError(f"{cause}; {remedy}", notice, retry="overloaded" in kind) from None
        if error.status_code == 400 and "compact" in message and not body.get("details"):
            raise UnsupportedError(cause) from None
        raise ModelError(cause, retry=error.status_code >= 500) from None
    except (anthropic.APIConnectionError, httpx2.TransportError) as error:
        cause = f"Claude: connection failed ({type(error).__name__}); check the network"
        raise ModelError(f"{cause} and ANTHROPIC_BASE_URL", UNREACHABLE, retry=True) from None
    except TimeoutError:
        raise ModelError("Claude: the reply stalled") from None


class Claude:
    """The Anthropic API, and what is known of the chosen model."""

    name = "claude"
    takes_tools = billed = True
    reads_ahead = False
    recall_chars = 2000

    def __init__(self, settings: Settings, client: anthropic.AsyncAnthropic) -> None:
        self.settings = settings
        self.client = client
        self.model = settings.claude_model
        self.briefing_chars = settings.briefing_chars
        self.compacts = True

    @classmethod
    @asynccontextmanager
    async def open(cls, settings: Settings) -> AsyncIterator["Claude"]:
        """Connect, and check the key and the model."""
        assert settings.anthropic_api_key
        async with anthropic.AsyncAnthropic(
            api_key=settings.anthropic_api_key.get_secret_value(),
            base_url=settings.anthropic_base_url,
            max_retries=0,  # the SDK would sleep out a `retry-after` of any length
            timeout=SLOW_BLOCK_SECONDS,
            http_client=anthropic.DefaultAsyncHttpxClient(
                limits=httpx2.Limits(keepalive_expiry=120)  # spare each turn a TLS handshake
            ),
        ) as client:
            claude = cls(settings, client)
            await claude._check()
            yield claude

    async def _check(self) -> None:
        try:
            with model_errors():
                info = await self.client.beta.models.retrieve(self.model, timeout=10)
        except ModelError as error:
            # A proxy may lack the Models API, and a busy service will recover.
            if re.search(rf"API_KEY|BASE_URL|not_found.*{re.escape(self.model)}", str(error)):
                raise AnnieError(f"{error}.") from None
            return
        management = info.capabilities and info.capabilities.context_management
        if management:
            self.compacts = bool(
                management.compact_20260112 and management.compact_20260112.supported
            )

    def describe(self) -> list[str]:
        settings = self.settings
        compaction = f"{settings.compact_mode}, at {settings.compact_trigger:,} tokens"
        if settings.compact_mode == "off":
            compaction = "off"
        elif not self.compacts:
            compaction = NO_COMPACTION.format(self.model)
        return [
            f"Model: {self.model}. Your words and your briefing go to {self.client.base_url.host}.",
            f"Compaction: {compaction}",
            f"Tool clearing: at {settings.clear_tools_trigger:,} tokens, "
            f"keeping {settings.clear_tools_keep}",
        ]

    def chat(self, context: Context, system: str, tools: Sequence[Tool], report: Report) -> Chat:
        from voice.llm.claude_chat import ClaudeChat  # Pipecat, which `doctor` does without

        return ClaudeChat(self, context, system, tools, report)
