"""Making the chosen model ready for calls: does it answer, and how much can it read in time?"""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from context_engine.check import Check
from context_engine.errors import AnnieError, SettingError
from context_engine.models.claude import ClaudeClient, NoCompactionError
from context_engine.models.client import PROBE, Client, ModelError, tokens
from voice import prompt
from voice.context import Context
from voice.llm import edits, window_chat
from voice.llm.chat import Backend, Chat, Report
from voice.llm.window_chat import BRIEFING_SECONDS, LOAD_SECONDS, WindowChat
from voice.settings import Settings
from voice.tools import Tool

PROBE_SECONDS = 20  # for a cloud, which has no model to load
RECALL_SECONDS = 0.25  # of reading; the best recalled line goes in even if it takes longer
RECALL_CHARS = 2000
CHARS_PER_TOKEN = 3.5


@asynccontextmanager
async def open_backend(settings: Settings, *, strict: bool = False) -> AsyncIterator[Backend]:
    """Connect, and send one tiny request. Unless `strict`, a cloud that is only busy may pass."""
    provider = settings.model
    async with provider.connect() as client:
        try:
            if isinstance(client, ClaudeClient):
                await _probe_claude(client, settings)
            else:
                await client.probe(PROBE_SECONDS if provider.billed else LOAD_SECONDS)
            if not provider.billed:
                await client.measure(LOAD_SECONDS)
        except ModelError as error:
            if strict or not (provider.billed and error.passing):
                raise
            client.notes.append(f"The first request failed. {error}")
        yield _Backend(settings, client)


async def checks(settings: Settings) -> list[Check]:
    """The model's lines of `annie doctor`. It is asked only if nothing needs downloading."""
    found = await settings.model.checks()
    if not all(check.ok for check in found) or settings.model.downloads():
        return found
    name = type(settings.model).__name__
    try:
        async with open_backend(settings, strict=True) as backend:
            return [*found, Check(name=name, ok=True, detail=" ".join(backend.describe()))]
    except AnnieError as error:
        return [*found, Check(name=name, ok=False, detail="cannot be used", remedy=str(error))]


async def _probe_claude(claude: ClaudeClient, settings: Settings) -> None:
    """Ask for one token with a turn's own fields, and so learn which of them the model takes."""

    async def ask() -> None:
        await claude.settle(
            think=settings.thinking,
            max_tokens=1,
            messages=[{"role": "user", "content": PROBE}],
            timeout=PROBE_SECONDS,
            **edits.fields(settings, compacts=claude.compacts),
        )

    in_turn = settings.compact_mode == "server"
    ability = ("context_management", "compact_20260112") if in_turn else ("compaction",)
    claude.compacts = claude.can(*ability) is not False
    try:
        await ask()
    except NoCompactionError:
        claude.compacts = False
        await ask()


class _Backend:
    def __init__(self, settings: Settings, client: Client) -> None:
        self._settings, self._client = settings, client
        self.name, self.billed = settings.backend, settings.model.billed
        self.model, self.takes_tools = client.model, client.takes_tools
        self.reads_ahead, self.weak = client.caches, client.weak
        self.briefing_chars = min(settings.briefing_chars, client.window // 2)
        self.recall_chars = min(RECALL_CHARS, client.window // 4)
        if not self.billed:
            per_second = client.tokens_per_second * CHARS_PER_TOKEN
            self.recall_chars = min(self.recall_chars, int(per_second * RECALL_SECONDS))
            if "briefing_chars" not in settings.model_fields_set:
                quick = max(600, round(per_second * BRIEFING_SECONDS / 100) * 100)
                self.briefing_chars = min(self.briefing_chars, quick)
        if tokens(prompt.instructions(settings)) > client.window // 4:
            raise SettingError(
                f"ANNIE_PERSONA is too long for a window of {client.window:,} tokens. "
                f"Shorten it, or raise {client.window_variable}."
            )

    def describe(self) -> list[str]:
        settings, client = self._settings, self._client
        if isinstance(client, ClaudeClient):
            return [
                f"Model: {self.model}. Your words and your briefing go to {client.place}.",
                *edits.explain(settings, compacts=client.compacts),
                *client.notes,
            ]
        lines = [
            f"Model: {self.model} on {client.place}, window {client.window:,} tokens"
            f"{'' if self.takes_tools else ', no tools'}."
            f"{' Your words and your briefing go there.' if settings.model.remote() else ''}",
            *client.notes,
        ]
        if client.thinks:
            lines.append(
                f"{self.model} thinks before each answer, though told not to, so replies start "
                f"late. For a voice, set {client.model_variable} to one that does not."
            )
        if not self.billed:
            lines.append(
                f"Briefing: up to {self.briefing_chars:,} characters "
                f"(the model reads {client.tokens_per_second:,.0f} tokens a second)."
            )
        if not (self.billed or self.reads_ahead):
            lines.append(
                f"{self.model} rereads its prompt for each request, so Annie does not read ahead, "
                "and replies slow down as a call goes on. Another model may be quicker."
            )
        return lines + window_chat.explain(settings)

    def chat(self, context: Context, system: str, tools: Sequence[Tool], report: Report) -> Chat:
        if isinstance(self._client, ClaudeClient):
            from voice.llm.claude_chat import ClaudeChat  # Pipecat, which `doctor` does without

            return ClaudeChat(self._client, self._settings, context, system, tools, report)
        return WindowChat(self._client, self._settings, context, system, tools, report)
