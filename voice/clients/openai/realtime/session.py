"""One Realtime call: what each of the client's events brings about."""

import asyncio
import json
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any

from pydantic import ValidationError

from context_engine.activity import open_turn
from context_engine.asker import Asker
from context_engine.errors import AnnieError, LimitError
from voice import prompt
from voice.clients.openai.realtime import events
from voice.clients.openai.realtime.ear import Ear, Heard
from voice.clients.openai.realtime.events import Content, Item, Wishes
from voice.clients.openai.realtime.floor import Floor
from voice.clients.openai.realtime.inbox import Inbox, entry_of
from voice.clients.openai.realtime.link import EventError, Link, new_id
from voice.clients.openai.realtime.mouth import Mouth
from voice.clients.openai.realtime.unasked import Unasked
from voice.clients.openai.shapes import MODEL
from voice.clients.openai.sound import Wire
from voice.context import note
from voice.conversation.conversation import Conversation
from voice.conversation.events import Notice
from voice.conversation.shared import Shared
from voice.recorder import flush_journals
from voice.speech.services import Speech
from voice.turn import Turn

#: The detector is sure of speech about this long after it began.
LEAD_IN_MS = 300
LAST_WORDS_SECONDS = 5
GO_ON, NO_TOOLS = "(Go on.)", "(Call none of the app's tools for this reply.)"


class Session:
    def __init__(
        self, link: Link, shared: Shared, speech: Speech, asker: Asker, *, incognito: bool
    ) -> None:
        self._link, self._shared, self._speech = link, shared, speech
        self._asker, self._incognito = asker, incognito
        self._id, self._settings = new_id("sess"), events.Settings()
        tts = speech.tts(asker.voice, asker.language)
        self._mouth, self._wire = Mouth(tts) if tts else None, Wire("audio/pcm")
        self._ear: Ear | None = None
        self._speaking: str | None = None  # the item that the user's open turn will be
        self._open_turn = AsyncExitStack()
        self._spoken_at: float | None = None
        self._counted, self._owed, self._greeted = Counter[str](), asyncio.Event(), False

    async def run(self) -> None:
        await self._link.send("session.created", session=self._described())
        # The first event is as a rule the settings, with which the model's prompt should begin.
        first = None
        with suppress(TimeoutError):
            first = await asyncio.wait_for(self._receive(), self._shared.settings.idle_minutes * 60)
        if first is None:
            return
        with suppress(EventError, ValidationError):
            if isinstance(event := events.parsed(first), events.Update):
                self._settings = self._settings.updated(event.session)
        async with AsyncExitStack() as stack:
            await self._open(stack)
            async with asyncio.TaskGroup() as tasks:
                chores = self._follow_turns(), self._answer_turns(), self._unasked.run()
                started = [tasks.create_task(chore) for chore in chores]
                data: Any = first
                while data is not None:
                    await self._take(data)
                    data = await self._receive()
                for task in started:
                    task.cancel()

    async def _open(self, stack: AsyncExitStack) -> None:
        await flush_journals(self._asker.user)
        self._conversation = conversation = await stack.enter_async_context(
            Conversation.open(
                self._shared, self._asker, incognito=self._incognito, guest=self._settings.guest()
            )
        )
        self._inbox = Inbox(conversation)
        self._floor = floor = Floor(conversation, self._link, self._mouth, self._speech_used)
        self._unasked = Unasked(
            conversation,
            self._link,
            floor,
            lambda: bool(self._speaking or self._owed.is_set() or conversation.awaited),
        )
        if stt := self._speech.stt(conversation.memory.keyterms, self._asker.language):
            self._ear = Ear(conversation, self._speech, stt)
            await stack.enter_async_context(self._ear.listening())
        if self._mouth:
            await stack.enter_async_context(self._mouth.speaking())
        stack.push_async_callback(self._hang_up)
        conversation.check_budget()

    async def _hang_up(self) -> None:
        """Last words are recorded, and a request among them still counts."""
        await self._floor.cancel("client_cancelled")
        await self._open_turn.aclose()
        if (ear := self._ear) and ear.detects:
            turns = [ear.turns.get_nowait() for _ in range(ear.turns.qsize())]
            with suppress(TimeoutError):
                turns.append(await asyncio.wait_for(ear.commit(), LAST_WORDS_SECONDS))
            for heard in filter(None, turns):
                self._inbox.add(_spoken(new_id("item"), heard.text), spoken=True)
        self._inbox.deliver()
        if unbilled := self._speech_used():
            self._conversation.trace(Turn(usage=unbilled))

    async def _receive(self) -> Any:
        """The next event: False if it is no JSON, and None once the client has gone."""
        message = await self._link.socket.receive()
        if message["type"] == "websocket.disconnect":
            return None
        try:
            return json.loads(message.get("text") or message.get("bytes") or "") or False
        except (ValueError, RecursionError):
            return False

    async def _take(self, data: Any) -> None:
        try:
            event = events.parsed(data)
            detection = self._settings.audio.input.turn_detection
            if not isinstance(event, events.Update) and (
                not detection or detection.create_response
            ):
                self._unasked.welcome.set()
            if isinstance(event, events.Append):
                return await self._hearing().add(self._wire.read(events.decoded(event.audio)))
            async with self._floor.lock:
                self._floor.active_at = time.monotonic()
                return await self._follow(event)
        except ValidationError as error:
            fault = events.fault(error, "session.")
        except AnnieError as error:
            fault = EventError.of(error)
        id = data.get("event_id") if isinstance(data, dict) else None
        return await self._link.refuse(fault, id if isinstance(id, str) else None)

    async def _follow(self, event: events.Event) -> None:
        link, floor = self._link, self._floor
        match event:
            case events.Update(session=changes):
                await self._configure(self._settings.updated(changes))
                await link.send("session.updated", session=self._described())
            case events.Commit():
                if not self._hearing().uncommitted:
                    raise EventError("input_audio_buffer_commit_empty", "The buffer is empty.")
                await self._committed(await self._hearing().commit())
            case events.Clear():
                if self._ear:
                    await self._ear.clear()
                await link.send("input_audio_buffer.cleared")
            case events.Create(item=item):
                await self._create(item)
            case events.Respond(response=wishes):
                if floor.taken:
                    code = "conversation_already_has_active_response"
                    raise EventError(code, "A response is in progress. Wait for response.done.")
                await self._respond(wishes or Wishes())
            case events.Cancel():
                if not floor.taken:
                    raise EventError("response_cancel_not_active", "No response is in progress.")
                await floor.cancel("client_cancelled")
            case events.Truncate(item_id=id, audio_end_ms=ms):
                await floor.truncate(id, ms)
                await link.send(
                    "conversation.item.truncated", item_id=id, content_index=0, audio_end_ms=ms
                )
            case events.Retrieve(item_id=id):
                await link.send("conversation.item.retrieved", item=self._item(id, "retrieve"))
            case events.Delete(item_id=id):
                self._item(id, "delete")
                self._inbox.remove(id)
                if floor.knows(id):
                    await floor.truncate(id, -1)
                del link.items[id]
                await link.send("conversation.item.deleted", item_id=id)

    async def _configure(self, settings: events.Settings) -> None:
        self._settings, audio = settings, settings.audio
        if self._wire.format != audio.input.format.type:
            self._wire = Wire(audio.input.format.type)
        self._floor.settings = settings
        if self._ear:
            self._ear.detects = bool(detection := audio.input.turn_detection)
            self._ear.speculates = bool(detection and detection.create_response)
        if not self._floor.taken:
            await self._conversation.host(settings.guest())

    def _described(self) -> dict[str, Any]:
        fields = self._settings.model_dump() | {"id": self._id, "object": "realtime.session"}
        return fields | {"model": MODEL} | ({} if self._mouth else {"output_modalities": ["text"]})

    def _hearing(self) -> Ear:
        if not self._ear:
            raise EventError("invalid_value", "Annie cannot hear with these settings. Send text.")
        return self._ear

    def _item(self, id: str, verb: str) -> dict[str, Any]:
        if id not in self._link.items:
            raise EventError(f"item_{verb}_invalid_item_id", "No item has that id.", "item_id")
        return self._link.items[id]

    async def _create(self, item: Item) -> None:
        if item.type == "message" and not item.role:
            raise EventError("missing_required_parameter", "A message needs a role.", "item.role")
        if item.type == "function_call_output":
            calls = (one for one in self._link.items.values() if one["type"] == "function_call")
            known = {*self._conversation.awaited, *(one.get("call_id") for one in calls)}
            if not item.call_id or item.call_id not in known:
                words = "No function call in this conversation has that call_id."
                raise EventError("invalid_tool_call_id", words, "item.call_id")
        item.id = item.id or new_id("item")
        for part in item.content or ():
            if part.audio and not part.transcript and item.role == "user":
                audio = Wire(self._wire.format).read(events.decoded(part.audio))
                part.transcript, part.audio = (await self._hearing().commit(audio)).text, None
        self._inbox.add(item)
        await self._link.add(item.model_dump(exclude_none=True))

    async def _follow_turns(self) -> None:
        while ear := self._ear:
            heard = await ear.turns.get()
            async with self._in_turn():
                await (self._turn_ended(ear, heard) if heard else self._turn_began(ear))

    async def _answer_turns(self) -> None:
        """Answer each spoken turn, once she has finished what she was allowed to go on with."""
        while await self._owed.wait():
            await self._floor.wait()
            async with self._in_turn():
                if self._owed.is_set() and not self._floor.taken:
                    await self._respond(Wishes())

    @asynccontextmanager
    async def _in_turn(self) -> AsyncIterator[None]:
        async with self._floor.lock:
            self._floor.active_at = time.monotonic()
            try:
                yield
            except LimitError as error:
                self._owed.clear()
                await self._link.refuse(EventError.of(error))

    async def _turn_began(self, ear: Ear) -> None:
        self._speaking = id = new_id("item")
        self._owed.clear()  # both turns get one answer
        began_ms = max(0, round(ear.position_ms) - LEAD_IN_MS)
        await self._link.send(
            "input_audio_buffer.speech_started", audio_start_ms=began_ms, item_id=id
        )
        if (
            detection := self._settings.audio.input.turn_detection
        ) and detection.interrupt_response:
            await self._floor.cancel("turn_detected")
        self._open_turn.enter_context(open_turn(self._shared.settings.home))
        if not self._floor.taken:
            self._conversation.user_began(spoken=True)
            ear.guess_again()

    async def _turn_ended(self, ear: Ear, heard: Heard) -> None:
        if not (self._speaking or heard.text):  # the client has committed it
            return
        await self._committed(heard)
        detection = self._settings.audio.input.turn_detection
        # A cough that cut a reply short before its first word must not leave the question open.
        if detection and detection.create_response:
            if self._inbox.asks or self._conversation.owes_answer:
                self._owed.set()
            elif excuse := ear.stt.excuse():
                self._conversation.news.put_nowait(Notice(excuse))

    async def _committed(self, heard: Heard) -> None:
        link, id, was_speaking = self._link, self._speaking or new_id("item"), self._speaking
        self._speaking, self._spoken_at = None, heard.ended_at
        await self._open_turn.aclose()
        if was_speaking:
            ended_ms = round(self._hearing().position_ms)
            await link.send("input_audio_buffer.speech_stopped", audio_end_ms=ended_ms, item_id=id)
        self._inbox.add(item := _spoken(id, heard.text), spoken=True)
        await link.send("input_audio_buffer.committed", previous_item_id=link.last_item, item_id=id)
        await link.add(item.model_dump(exclude_none=True))
        tell = partial(link.send, item_id=id, content_index=0)
        about = "conversation.item.input_audio_transcription"
        if heard.error:
            await tell(f"{about}.failed", error={"type": "server_error", "message": heard.error})
            self._unasked.notice("deaf")
        else:
            usage = {"type": "duration", "seconds": heard.seconds}
            await tell(f"{about}.completed", transcript=heard.text, usage=usage)

    async def _respond(self, wishes: Wishes) -> None:
        conversation, floor, settings = self._conversation, self._floor, self._settings
        if self._shared.budget.spent_out:
            raise LimitError("ANNIE_DAILY_BUDGET is spent for today.")
        await floor.wait()
        if wishes.conversation == "none":
            system = wishes.instructions or settings.instructions
            entries = [entry_of(item) for item in wishes.input or () if item.text]
            return await floor.start(partial(floor.aside, system=system, entries=entries), wishes)
        await conversation.host(settings.guest(wishes.tools))
        for item in wishes.input or ():
            self._inbox.add(item)
        extra = (wishes.instructions or "").removeprefix(settings.instructions).strip()
        notes = [note(f"(For this reply: {extra})")] if extra else []
        if settings.tools and (wishes.tools == [] or wishes.tool_choice == "none"):
            notes.append(note(NO_TOOLS))
        self._inbox.deliver(*notes)
        if not (conversation.owes_answer or notes):
            conversation.recount(note(GO_ON if self._greeted else prompt.OPEN_THE_CALL))
        spoken_at, self._spoken_at, self._greeted = self._spoken_at, None, True
        self._owed.clear()
        return await floor.start(partial(floor.answer, spoken_at=spoken_at), wishes)

    def _speech_used(self) -> Counter[str]:
        totals: Any = Counter({"stt_seconds": self._ear.stt.seconds} if self._ear else {})
        if self._mouth:
            totals.update(tts_seconds=self._mouth.tts.seconds, tts_chars=self._mouth.tts.chars)
        used, self._counted = totals - self._counted, totals
        return Counter({key: round(amount, 2) for key, amount in used.items()})


def _spoken(id: str, text: str) -> Item:
    return Item(id=id, role="user", content=[Content(type="input_audio", transcript=text)])
