"""What calls and jobs ask of any language model, and how it fails."""

import asyncio
import json
import re
import secrets
import string
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any, ClassVar

from context_engine.errors import AnnieError
from context_engine.settings import EngineSettings

Message = dict[str, Any]  # as OpenAI's chat API has it, as are tools

TROUBLE = "Sorry, I lost my train of thought. Could you say that again?"
UNREACHABLE = "Sorry, I can't reach my language model just now."
BUSY = "Sorry, my language model is busy. Try me again in a moment."
PROBE = "This is a test of the line. Say OK."
TOKEN_KINDS = ("input", "output", "cache_read", "cache_write")
WEAK_PARAMETERS = 2e9
LONGEST_WAIT_SECONDS = 2  # for a retry, with the user listening
_NO_CREDIT = re.compile(r"credit balance|(usage|spend) limit|insufficient_quota|billing", re.I)
_CHEAP = f"{string.ascii_lowercase} ".encode()


class ModelError(AnnieError):
    """The model cannot be asked just now. The message is the cause; `notice` is what Annie says."""

    def __init__(
        self,
        cause: str = "",
        notice: str = TROUBLE,
        *,
        retry: bool = False,
        wait: float = 0.3,
        status: int = 0,
        said: str = "",
    ) -> None:
        super().__init__(f"{cause} It said: {said}" if said else cause)
        self.cause, self.notice = cause, notice
        self.retry, self.wait = retry, wait  # whether to try once more, and after how many seconds
        self.status, self.said = status, said  # the service's own, which may quote the request

    @property
    def passing(self) -> bool:
        """Whether the service is only busy or faltering, and nothing needs mending."""
        return self.status == 429 or self.status >= 500


class RefusalError(ModelError):
    """The model declined, and would decline again while that turn is in its context."""


def tokens(text: str) -> int:
    """A high estimate. Small vocabularies spend a token on each digit, sign and non-ASCII byte."""
    data = text.encode(errors="replace")
    dear = len(data.translate(None, _CHEAP))
    return max(-(-len(data) // 3), dear + (len(data) - dear) * 2 // 7)


def price_usd(settings: EngineSettings, usage: Mapping[str, float], *listed: float) -> float:
    """The cost of each of `TOKEN_KINDS`, at the price that is set, else at the listed one."""
    prices = [getattr(settings, f"price_{kind}") for kind in TOKEN_KINDS]
    return sum(
        usage.get(f"{kind}_tokens", 0) * (usd if price is None else price) / 1e6
        for kind, price, usd in zip(TOKEN_KINDS, prices, listed, strict=True)
    )


@dataclass(frozen=True)
class Request:
    messages: Sequence[Message]  # the first is the system's
    max_tokens: int
    tools: Sequence[dict[str, Any]] = ()
    schema: dict[str, Any] | None = None  # of the JSON that the answer must be
    stream: bool = False


@dataclass
class Answer:
    """How a reply ended."""

    usage: dict[str, int] = field(default_factory=dict)  # `input_tokens`, `output_tokens`, ...
    calls: list[tuple[str, dict[str, Any]]] = field(default_factory=list)  # name, arguments
    whole: bool = True  # it was not cut off
    thought: bool = False
    reading_seconds: float = 0  # spent on the prompt, if the service tells
    text: str = ""  # `complete` fills it in


class Client:
    """A connection to one model. A provider writes `ask`, and may leave the rest."""

    label: ClassVar[str] = "The model"
    """The service's name in messages, which also name the variables below."""
    key_variable: ClassVar[str] = "its key"
    model_variable: ClassVar[str] = "its name"
    address_variable: ClassVar[str] = "its address"
    window_variable: ClassVar[str] = "its window"
    job_tokens: ClassVar[int] = 4000
    """The longest answer to a job. A model that always thinks spends some of it on that."""

    def __init__(self, model: str, place: str, window: int, *, takes_tools: bool = True) -> None:
        self.model, self.place, self.window, self.takes_tools = model, place, window, takes_tools
        self.notes: list[str] = []
        self.thinks = self.caches = False
        self.tokens_per_second = 2000.0  # of reading; a cautious figure for a cloud
        self.parameters: int | None = None  # if the service tells

    @property
    def weak(self) -> bool:
        """Whether it is known to be too small to read its memory reliably."""
        small = 0 < (self.parameters or 0) < WEAK_PARAMETERS
        return small or "smollm2" in self.model.lower()

    def ask(self, request: Request) -> AsyncGenerator[str | Answer]:
        """Yield the words ("" is a sign of life), and last the Answer. Raises ModelError."""
        raise NotImplementedError

    async def revive(self) -> bool:
        """Start the service again, if it is Annie's own and has died. Says whether it did."""
        return False

    async def complete(self, request: Request, seconds: float) -> Answer:
        """The whole answer at once."""
        words: list[str] = []
        began = time.monotonic()
        try:
            async with asyncio.timeout(seconds), aclosing(self.ask(request)) as items:
                async for item in items:
                    if isinstance(item, Answer):
                        item.text = "".join(words)
                        item.reading_seconds = item.reading_seconds or time.monotonic() - began
                        return item
                    words.append(item)
        except TimeoutError:
            raise self.stalled() from None
        raise self.broke_off()

    async def probe(self, seconds: float, tools: Sequence[dict[str, Any]] = ()) -> None:
        """Send one tiny request, and learn whether the model thinks when it should not."""
        messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": PROBE}]
        answer = await self.complete(Request(messages, 16, tools), seconds)  # some take no fewer
        self.thinks = answer.thought or "<think>" in answer.text

    async def measure(self, seconds: float) -> None:
        """Learn how fast the model reads, and whether it skips what it has read before.

        A recurrent model resumes only where a batch ended, so a prompt shorter than a batch shows
        it up when the last words change, as they do between reading ahead and the reply.
        """

        async def read(system: str, words: str) -> Answer:
            said = {"role": "user", "content": f"{PROBE} {words}"}
            request = Request([{"role": "system", "content": system}, said], 1)
            return await self.complete(request, seconds)

        for sentences in (6, 36):  # the longer only where it is quick, to rise above the noise
            # The random start keeps a running server from answering out of its cache.
            system = secrets.token_hex(2) + " The boat left the shore at first light." * sentences
            if (first := await read(system, "Now.")).reading_seconds > 0.25:
                break
        count = first.usage.get("input_tokens") or tokens(system)
        self.tokens_per_second = count / first.reading_seconds
        for words in ("Please.", "Thanks."):  # twice, lest one busy moment decide
            again = await read(system, words)
            self.caches = again.reading_seconds < max(0.6 * first.reading_seconds, 0.03)
            if self.caches:
                break

    def with_schema(self, request: Request) -> Sequence[Message]:
        """The messages with the schema spelt out, for a service that may not enforce it."""
        order = f"\n\nAnswer with one JSON object in this schema: {json.dumps(request.schema)}"
        if not request.schema or tokens(order) > self.window // 4:
            return request.messages
        system, *rest = request.messages
        return [system | {"content": system["content"] + order}, *rest]

    def failure(self, status: int, said: str, retry_after: str | None = None) -> ModelError:
        """The error for an HTTP status, with its remedy."""
        retry, wait = False, 0.3
        if status == 402 or (status < 500 and _NO_CREDIT.search(said) and not retry_after):
            status, remedy = 402, "Check the account's credit and spend limit."
            notice = "Sorry, my language model's account needs credit."
        elif status in (401, 403):
            remedy, notice = f"Check {self.key_variable}.", "Sorry, my model's key was rejected."
        elif status == 404:
            remedy = f"Check {self.model_variable} and {self.address_variable}."
            notice = "Sorry, I can't find my language model."
        elif status == 429 or status >= 500:
            remedy, notice = "Try again shortly.", BUSY if status in (429, 503, 529) else TROUBLE
            retry = status != 429
            with suppress(ValueError):
                wait = max(wait, float(retry_after or ""))
                retry = wait <= LONGEST_WAIT_SECONDS
        else:
            remedy = f"Check {self.model_variable}, or run `annie doctor`."
            notice = "Sorry, my language model won't take that request. The log says why."
        cause = f"{self.label} answered with error {status}. {remedy}"
        said = " ".join(said.split())[:300]
        return ModelError(cause, notice, retry=retry, wait=wait, status=status, said=said)

    def unreachable(self, error: Exception) -> ModelError:
        cause = f"{self.label}: connection failed ({type(error).__name__})."
        remedy = f"Check the network and {self.address_variable}."
        return ModelError(f"{cause} {remedy}", UNREACHABLE, retry=True)

    def stalled(self) -> ModelError:
        return ModelError(f"{self.label}: the reply stalled.", status=504)

    def broke_off(self) -> ModelError:
        return ModelError(f"{self.label}: the stream broke off.", retry=True)
