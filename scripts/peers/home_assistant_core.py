"""Runs in Home Assistant's own Python: its core on loopback, with no discovery and no cloud.

Each line of input names a method of `House` and its arguments. The result is a line of output.
"""

import asyncio
import json
import logging
import sys
from datetime import timedelta
from pathlib import Path

from homeassistant import auth, bootstrap, config_entries, const, core, core_config, loader
from homeassistant.components import assist_pipeline, assist_satellite, http, network, stt, tts
from homeassistant.components.assist_pipeline import pipeline as pipelines
from homeassistant.components.homeassistant.exposed_entities import async_expose_entity
from homeassistant.setup import async_setup_component
from pymicro_vad import MicroVad

ANNOUNCE = {
    "triggers": [{"trigger": "webhook", "webhook_id": "annie", "allowed_methods": ["POST"]}],
    "actions": [
        {
            "action": "assist_satellite.announce",
            "target": {"entity_id": "assist_satellite.kitchen"},
            "data": {"message": "{{ trigger.json.message }}"},
        }
    ],
}
CONFIG = {
    "homeassistant": {},
    "wyoming": {},
    "input_boolean": {"porch": {"name": "Porch light"}},
    "webhook": {},
    "automation": [ANNOUNCE],
}
PCM = stt.SpeechMetadata("en", "wav", "pcm", 16, 16_000, 1)


class Kitchen(assist_satellite.AssistSatelliteEntity):
    """In place of a speaker."""

    entity_id = "assist_satellite.kitchen"
    _attr_supported_features = assist_satellite.AssistSatelliteEntityFeature.ANNOUNCE

    def __init__(self):
        self.announced = asyncio.Queue()

    async def async_announce(self, announcement):
        await check_sound(self.hass, announcement.tts_token)
        self.announced.put_nowait(announcement.message)

    def async_get_configuration(self):
        return assist_satellite.AssistSatelliteConfiguration([], [], 0)

    async def async_set_configuration(self, config):
        pass

    def on_pipeline_event(self, event):
        pass


async def check_sound(hass, token):
    chunks = [chunk async for chunk in tts.async_get_stream(hass, token).async_stream_result()]
    assert sum(map(len, chunks)) > 2000, "Her voice did not arrive."


class House:
    async def start(self, folder, url, token, wyoming_port):
        http.DEFAULT_BIND[:] = ["127.0.0.1"]
        network.util.async_get_source_ip = lambda target: "127.0.0.1"  # without probing a route
        MicroVad.Process10ms = MicroVad.process_10ms  # its name in the pinned version
        self.hass = hass = core.HomeAssistant(folder)
        hass.config.skip_pip = True
        loader.async_setup(hass)
        hass.config_entries = config_entries.ConfigEntries(hass, CONFIG)
        await bootstrap.async_load_base_functionality(hass)
        await core_config.async_process_ha_core_config(hass, {"internal_url": "http://127.0.0.1"})
        hass.auth = await auth.auth_manager_from_config(hass, [], [])
        for name in CONFIG:
            assert await async_setup_component(hass, name, CONFIG), name
        await hass.async_start()

        await self.add("wyoming", {"host": "127.0.0.1", "port": wyoming_port})
        await self.add("llama_cpp", {"base_url": f"{url}/v1", "api_key": token}, {})
        await self.add("mcp_server", {})
        [hearing], [voice] = (hass.states.async_entity_ids(kind) for kind in ("stt", "tts"))
        agents = set(hass.states.async_entity_ids("conversation"))
        [agent] = agents - {"conversation.home_assistant"}
        pipeline = await pipelines.async_create_default_pipeline(hass, hearing, voice, "Annie")
        await pipelines.async_update_pipeline(hass, pipeline, conversation_engine=agent)
        store = hass.data[pipelines.KEY_ASSIST_PIPELINE].pipeline_store
        store.async_set_preferred_item(pipeline.id)

        self.kitchen = Kitchen()
        await hass.data[assist_satellite.DATA_COMPONENT].async_add_entities([self.kitchen])
        async_expose_entity(hass, "conversation", "input_boolean.porch", True)
        await hass.auth.async_create_user("Owner")
        user = await hass.auth.async_create_user("Annie", group_ids=["system-users"])
        lasting = await hass.auth.async_create_refresh_token(
            user,
            client_name="Annie",
            token_type="long_lived_access_token",
            access_token_expiration=timedelta(days=1),
        )
        return const.__version__, hass.auth.async_create_access_token(lasting)

    async def add(self, domain, *forms):
        flows = self.hass.config_entries.flow
        result = await flows.async_init(domain, context={"source": "user"})
        for form in forms:
            result = await flows.async_configure(result["flow_id"], form or defaults(result))
        assert result["type"] == "create_entry", result
        assert result["data"].get("streaming", True), "Streaming was not found to work."
        await self.hass.async_block_till_done()

    async def house(self):
        announced = await asyncio.wait_for(self.kitchen.announced.get(), 60)
        return {"announced": announced, "light": self.hass.states.get("input_boolean.porch").state}

    async def converse(self, recording):
        async def microphone():  # which never stops, so the turn is Annie's to end
            audio = Path(recording).read_bytes()
            while True:
                yield audio[:640].ljust(640, b"\0")
                audio = audio[640:]
                await asyncio.sleep(0.02)

        events = {}
        await assist_pipeline.async_pipeline_from_audio_stream(
            self.hass,
            context=core.Context(),
            event_callback=lambda event: events.update({event.type: event.data}),
            stt_metadata=PCM,
            stt_stream=microphone(),
        )
        assert "error" not in events, events["error"]
        await check_sound(self.hass, events["tts-end"]["tts_output"]["token"])
        return events["intent-end"]["intent_output"]["response"]["speech"]["plain"]["speech"]


def defaults(form):
    """What someone who only presses Submit sends."""
    keys = form["data_schema"].schema if form["data_schema"] else ()
    return {str(key): key.description["suggested_value"] for key in keys if key.description}


async def main():
    logging.basicConfig(level=logging.INFO)
    house = House()
    while line := await asyncio.to_thread(sys.stdin.readline):
        step, arguments = json.loads(line)
        try:
            print(json.dumps(await getattr(house, step)(**arguments)), flush=True)
        except Exception:
            logging.exception("%s failed", step)
            print(flush=True)


if __name__ == "__main__":
    asyncio.run(main())
