"""`/v1/realtime`, through OpenAI's SDK and Pipecat's service."""

import asyncio
import base64
import json
from contextlib import asynccontextmanager

import numpy as np
import pytest
import soxr
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter

from tests.fakes.serving import Reply
from tests.waiting import until

LONG = "The ferry leaves at nine, from the north quay. " + "It calls at every island. " * 20
LIGHT = {"type": "function", "name": "turn_on", "parameters": {"type": "object"}}
SPEECH = {"hearing": True, "ANNIE_STT": "openai", "ANNIE_TTS": "openai", "ANNIE_PAUSE_SECONDS": 0.3}
STRICT = TypeAdapter(RealtimeServerEvent)


def at_24k(audio):
    return soxr.resample(np.frombuffer(audio, np.int16), 16_000, 24_000).tobytes()


class Line:
    """A connection whose every event must be valid by the SDK's own types."""

    def __init__(self, connection):
        self.connection, self.events = connection, []

    async def send(self, type, **fields):
        await self.connection.send({"type": type, **fields})

    async def until(self, type):
        while True:
            data = await asyncio.wait_for(self.connection.recv_bytes(), 60)
            self.events.append(event := STRICT.validate_json(data))
            if event.type == type:
                return event
            assert event.type != "error", event

    def of(self, type):
        return [event for event in self.events if event.type == type]

    async def type(self, text, role="user"):
        content = [{"type": "output_text" if role == "assistant" else "input_text", "text": text}]
        item = {"type": "message", "role": role, "content": content}
        await self.send("conversation.item.create", item=item)

    async def respond(self, **wishes):
        await self.send("response.create", response=wishes)
        return (await self.until("response.done")).response

    async def speak(self, audio):
        await self.send("input_audio_buffer.append", audio=base64.b64encode(at_24k(audio)).decode())


@asynccontextmanager
async def call(annie, query=(), **session):
    connecting = annie.client.realtime.connect(model="gpt-realtime", extra_query=dict(query))
    async with connecting as connection:
        line = Line(connection)
        await line.until("session.created")
        await line.send("session.update", session={"type": "realtime"} | session)
        await line.until("session.updated")
        yield line


def detecting(**detection):
    return {"input": {"turn_detection": detection or None}}


async def test_typed_turns_with_a_function_call_and_bad_events_between(openai, site):
    annie = await site()
    openai.say(Reply(tools=[("turn_on", {"room": "hall"})]), "It is on.", "Working on it.")
    async with call(annie, instructions="Talk like a pirate.", tools=[LIGHT]) as line:
        bad = [
            ({"type": "output_audio_buffer.clear", "event_id": "mine"}, "invalid_event"),
            ({"type": "response.cancel"}, "response_cancel_not_active"),
            ({"type": "session.update", "session": {"tools": 3}}, "invalid_value"),
            ({"type": "conversation.item.truncate", "item_id": "x"}, "invalid_value"),
            ({"type": "conversation.item.delete", "item_id": "x"}, "item_delete_invalid_item_id"),
            ([], "invalid_json"),
        ]
        for event, code in bad:
            await line.connection.send_raw(json.dumps(event))
            assert (await line.until("error")).error.code == code
        assert line.of("error")[0].error.event_id == "mine"

        await line.type("I like green")
        await line.type("Nice.", "assistant")
        await line.type("It is dark in the hall")
        response = await line.respond(metadata={"mine": "1"})
        (asked,) = response.output
        assert (asked.name, json.loads(asked.arguments)) == ("turn_on", {"room": "hall"})
        assert response.metadata == {"mine": "1"} and response.usage.input_tokens

        result = {"type": "function_call_output", "call_id": asked.call_id, "output": "Lit."}
        await line.send("conversation.item.create", item=result)
        assert (await line.respond()).output[0].content[0].text == "It is on."
        assert "".join(e.delta for e in line.of("response.output_text.delta")) == "It is on."
        aside = await line.respond(conversation="none", instructions="Say that you are busy.")
        assert aside.output[0].content[0].text == "Working on it."
    assert "pirate" in openai.streamed[0].system and "I like green" in openai.streamed[0].prompt
    assert await annie.said() == ["It is dark in the hall", "It is on."]
    assert [tool["output"] for tool in await annie.records("tool")] == ["Lit."]


async def test_a_timer_rings_and_calls_count_towards_the_limit(openai, site):
    annie = await site(ANNIE_CALLS_PER_USER=1)
    async with call(annie, {"incognito": "true"}) as line:  # whose timers need no second process
        async with annie.client.realtime.connect(model="annie") as second:
            assert (await Line(second).until("error")).error.code == "rate_limit_exceeded"
        await line.type("Set a timer for two seconds")
        await line.respond()
        assert "timer is done" in (await line.until("response.output_text.done")).text
    assert not openai.streamed and not await annie.journals()


async def test_manual_turns_and_truncate_decide_what_the_journal_holds(
    openai, openai_audio, site, say
):
    annie = await site(**SPEECH)
    openai_audio.hear("When is the ferry?")
    openai.say("The ferry leaves at nine from the north quay.", "Two euros.")
    async with call(annie, audio=detecting()) as line:
        await line.speak(say("Never mind that."))
        await line.send("input_audio_buffer.clear")
        await line.send("input_audio_buffer.commit")
        assert (await line.until("error")).error.code == "input_audio_buffer_commit_empty"

        await line.speak(say("When is the ferry?"))
        await line.send("input_audio_buffer.commit")
        (reply,) = (await line.respond()).output
        assert reply.content[0].transcript == "The ferry leaves at nine from the north quay."
        heard = line.of("conversation.item.input_audio_transcription.completed")
        assert [event.transcript for event in heard] == ["When is the ferry?"]
        assert len(openai_audio.heard) == 1 and not line.of("input_audio_buffer.speech_started")

        audio = b"".join(base64.b64decode(e.delta) for e in line.of("response.output_audio.delta"))
        place = {"item_id": reply.id, "content_index": 0, "audio_end_ms": len(audio) // 48 // 2}
        await line.send("conversation.item.truncate", **place)
        await line.until("conversation.item.truncated")
        await line.type("How much?")
        assert (await line.respond(output_modalities=["text"])).output[0].content[0].text
    asked, cut, *rest = await annie.messages()
    assert asked.text == "When is the ferry?" and len(rest) == 2
    assert cut.interrupted and cut.text.startswith("The ferry leaves") and "north" not in cut.text
    assert "north" not in openai.streamed[-1].prompt


async def test_a_client_may_keep_the_say_over_responses(openai, openai_audio, site, say):
    annie = await site(**SPEECH)
    openai_audio.hear("Wait a moment.")
    openai.say(Reply("At nine. From the", fault="stall"))
    own = detecting(type="server_vad", create_response=False, interrupt_response=False)
    async with call(annie, audio=own) as line:
        await line.type("When is the ferry?")
        await line.send("response.create")
        await line.until("response.output_audio_transcript.delta")
        await line.speak(say("Wait a moment.") + bytes(32_000))
        await line.until("conversation.item.input_audio_transcription.completed")
        await line.send("response.create")
        assert (await line.until("error")).error.code == "conversation_already_has_active_response"
        await line.send("response.cancel")
        assert (await line.until("response.done")).response.status == "cancelled"
    await until(lambda: annie.records("end"))
    asked, cut, last = await annie.messages()
    assert (asked.text, cut.interrupted, last.text) == (
        "When is the ferry?",
        True,
        "Wait a moment.",
    )
    assert len(openai.streamed) == 1


async def test_pipecats_service_takes_a_spoken_turn_and_interrupts_the_reply(openai, site, say):
    from pipecat.frames.frames import InputAudioRawFrame, TTSAudioRawFrame, TTSTextFrame
    from pipecat.processors.aggregators.llm_context import LLMContext
    from pipecat.processors.aggregators.llm_response_universal import LLMContextAggregatorPair
    from pipecat.services.openai.realtime.llm import OpenAIRealtimeLLMService

    from voice.clients.openai.realtime.stages import Tap, running

    annie = await site(hearing=True, ANNIE_TTS="local")
    openai.turns.default = lambda asked: "Two euros." if "cost" in asked.last_text else LONG
    url = f"{annie.url.replace('http', 'ws')}/realtime"
    service, frames, errors = OpenAIRealtimeLLMService(api_key="any", base_url=url), [], []
    service.add_event_handler("on_error", lambda _, frame: errors.append(frame.error))
    pair, microphone = LLMContextAggregatorPair(LLMContext()), bytearray()

    async def seen(frame):
        frames.append(frame)

    async def stream(worker):
        while True:
            chunk, microphone[:960] = bytes(microphone[:960]).ljust(960, b"\0"), b""
            await worker.queue_frame(InputAudioRawFrame(chunk, 24_000, 1))
            await asyncio.sleep(0.02)

    def said():
        return "".join(frame.text for frame in frames if isinstance(frame, TTSTextFrame))

    async with running(pair.user(), service, Tap(seen), pair.assistant()) as worker:
        streaming = asyncio.create_task(stream(worker))
        try:
            microphone += bytes(24_000) + at_24k(say("When is the morning train?"))
            await until(lambda: "quay" in said())
            microphone += at_24k(say("Stop, how much does it cost?"))
            await until(lambda: "Two euros." in said())
        finally:
            streaming.cancel()
    await until(lambda: annie.records("end"))
    asked, cut, *again, answered = await annie.messages()
    assert "morning" in asked.text and "cost" in again[-1].text and answered.text == "Two euros."
    # It holds what Pipecat had time to play, which is less than it was sent.
    assert cut.interrupted and LONG.startswith(cut.text) and cut.rev
    assert len(cut.text) < len(said()) - len("Two euros.")
    assert any(isinstance(frame, TTSAudioRawFrame) for frame in frames) and not errors


@pytest.mark.parametrize(
    "event", ['{"type": "session.update", "session": {}}', "[" * 5000], ids=len
)
async def test_an_idle_call_ends(openai, site, event):
    annie = await site(ANNIE_IDLE_MINUTES=0.01)
    async with annie.client.realtime.connect(model="annie") as connection:
        await connection.send_raw(event)
        events = [event async for event in connection]
    assert "hang up" in events[-1].response.output[0].content[0].text
    assert [end["reason"] for end in await until(lambda: annie.records("end"))] == ["idle"]


async def test_text_keeps_its_markdown_and_what_goes_wrong_is_told(openai, site):
    annie = await site()
    openai.say("- **At** nine\n- or ten", Reply("No", status=401))
    async with call(annie, output_modalities=["text"]) as line:
        stray = {"type": "function_call_output", "call_id": "nope", "output": "Lit."}
        await line.send("conversation.item.create", item=stray)
        assert (await line.until("error")).error.param == "item.call_id"
        await line.type("When is the ferry?")
        assert (await line.respond()).output[0].content[0].text == "- **At** nine\n- or ten"
        await line.type("And the bus?")
        assert (await line.respond()).status == "failed"
    query = {"timezone": "Europe/Berln"}
    async with annie.client.realtime.connect(model="annie", extra_query=query) as connection:
        assert "IANA" in (await Line(connection).until("error")).error.message
