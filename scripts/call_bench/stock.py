"""Stock Pipecat: its own services with their defaults, set up as its examples do it.

It runs as a process of its own, and imports nothing of Annie's. Its one argument is a JSON file
that holds the prompt and names the models. All that is added is the few messages by which the
caller follows a call. With `expert` in that file it is tuned as far as Pipecat's own parts allow.
"""

import json
import re
import socket
import sys
from functools import partial
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, WebSocket
from loguru import logger
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.processors.aggregators.llm_text_processor import LLMTextProcessor
from pipecat.serializers.protobuf import ProtobufFrameSerializer
from pipecat.transports.websocket.fastapi import FastAPIWebsocketParams, FastAPIWebsocketTransport
from pipecat.utils.text.base_text_aggregator import Aggregation, TextType
from pipecat.utils.text.simple_text_aggregator import SimpleTextAggregator
from pipecat.workers.runner import WorkerRunner

app = FastAPI()


class Clauses(SimpleTextAggregator):
    """Gives the voice each clause as soon as it ends."""

    async def aggregate(self, text: str) -> Any:
        self._text += text
        while end := re.search(r"(?<=\D)[,;:.!?]", self._text):
            clause, self._text = self._text[: end.end()], self._text[end.end() :]
            if re.search(r"\w", clause):
                yield Aggregation(text=clause.strip(), type=TextType.SENTENCE)


def local_services(setup: dict[str, Any]) -> tuple[Any, Any, Any]:
    from pipecat.services.ollama.llm import OLLamaLLMService as LLM
    from pipecat.services.piper.tts import PiperTTSService as TTS
    from pipecat.services.whisper.stt import WhisperSTTService as STT

    voice = Path(setup["voice"])
    tuning = {"device": "cpu", "compute_type": "int8"} if setup.get("expert") else {}
    stt = STT(settings=STT.Settings(model=setup["whisper"]), **tuning)
    if tuning:
        greedy = {"beam_size": 1, "temperature": 0, "without_timestamps": True}
        stt._model.transcribe = partial(stt._model.transcribe, **greedy)
    return (
        stt,
        LLM(
            base_url=f"{setup['ollama']}/v1",
            settings=LLM.Settings(
                model=setup["model"],
                system_instruction=setup["system"],
                max_tokens=setup["options"]["num_predict"],
                temperature=setup["options"]["temperature"],
            ),
        ),
        TTS(download_dir=voice.parent, settings=TTS.Settings(voice=voice.stem)),
    )


def cloud_services(setup: dict[str, Any]) -> tuple[Any, Any, Any]:
    from anthropic import AsyncAnthropic
    from pipecat.services.anthropic.llm import AnthropicLLMService as LLM
    from pipecat.services.deepgram.stt import DeepgramSTTService as STT
    from pipecat.services.deepgram.tts import DeepgramTTSService as TTS

    key = setup["ANTHROPIC_API_KEY"]
    deepgram = {"api_key": setup["DEEPGRAM_API_KEY"], "base_url": setup["ANNIE_DEEPGRAM_URL"]}
    return (
        STT(**deepgram),
        LLM(
            api_key=key,
            client=AsyncAnthropic(api_key=key, base_url=setup["ANTHROPIC_BASE_URL"]),
            settings=LLM.Settings(model=setup["model"], system_instruction=setup["system"]),
        ),
        TTS(**deepgram),
    )


@app.websocket("/ws")
async def call(websocket: WebSocket) -> None:
    await websocket.accept()
    setup = json.loads(Path(sys.argv[1]).read_text())
    stt, llm, tts = (local_services if "ollama" in setup else cloud_services)(setup)
    transport = FastAPIWebsocketTransport(
        websocket,
        FastAPIWebsocketParams(
            audio_in_enabled=True, audio_out_enabled=True, serializer=ProtobufFrameSerializer()
        ),
    )
    user, assistant = LLMContextAggregatorPair(
        LLMContext(setup["examples"]),
        user_params=LLMUserAggregatorParams(vad_analyzer=SileroVADAnalyzer()),
    )
    clauses = [LLMTextProcessor(text_aggregator=Clauses())] if setup.get("expert") else []
    worker = PipelineWorker(
        Pipeline([transport.input(), stt, user, llm, *clauses, tts, transport.output(), assistant]),
        params=PipelineParams(),
    )

    async def tell(type: str, **fields: Any) -> None:
        await worker.rtvi.send_server_message({"type": type, **fields})

    @worker.rtvi.event_handler("on_client_message")
    async def ready(rtvi: Any, message: Any) -> None:
        await tell("session", speaking=True)
        await rtvi.send_server_response(message, {})

    @user.event_handler("on_user_turn_stopped")
    async def heard(_: Any, __: Any, message: Any) -> None:
        await tell("message", role="user", id=message.timestamp, text=message.content or "")

    @assistant.event_handler("on_assistant_turn_stopped")
    async def said(_: Any, message: Any) -> None:
        fields = {"text": message.content, "interrupted": message.interrupted}
        await tell("message", role="assistant", id=message.timestamp, **fields)

    @transport.event_handler("on_client_disconnected")
    async def gone(*_: Any) -> None:
        await worker.cancel()

    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    await runner.run()


if __name__ == "__main__":
    logger.remove()
    logger.add(sys.stderr, level="WARNING")
    listener = socket.create_server(("127.0.0.1", 0), backlog=256)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(json.dumps({"url": f"http://127.0.0.1:{listener.getsockname()[1]}"}), flush=True)
    config = uvicorn.Config(app, log_level="warning", ws_per_message_deflate=False)
    uvicorn.Server(config).run([listener])
