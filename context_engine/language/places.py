"""The time zone of a place that is named in words."""

from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from context_engine.language.templates import vocabulary
from context_engine.language.wording import key_of

REGIONS = ("Africa", "America", "Asia", "Atlantic", "Australia", "Europe", "Indian", "Pacific")


@cache
def _cities() -> dict[str, str]:
    zones = sorted(zone for zone in available_timezones() if zone.startswith(REGIONS))
    return {key_of(zone.rpartition("/")[2].replace("_", " "), "en"): zone for zone in zones}


def zone_at(place: str, language: str) -> ZoneInfo | None:
    known = (vocabulary(language, "clock", "place"), vocabulary("en", "clock", "place"))
    # "Paris, France" is a place if both parts are in one zone, which "Paris, Texas" is not.
    words = key_of(place, language).split()
    for cut in range(min(len(words), 4), 0, -1):
        keys = filter(None, (" ".join(words[:cut]), " ".join(words[cut:])))
        zones = {next((one[key] for one in (*known, _cities()) if key in one), "") for key in keys}
        if len(zones) == 1 and all(zones):
            return ZoneInfo(*zones)
    return None
