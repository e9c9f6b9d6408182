"""An MCP server for the weather, from Open-Meteo."""

import os

import httpx
from mcp.server.mcpserver import MCPServer

PLACES = os.environ.get("PLACES_URL") or "https://geocoding-api.open-meteo.com/v1/search"
FORECAST = os.environ.get("FORECAST_URL") or "https://api.open-meteo.com/v1/forecast"
DAILY = ["temperature_2m_min", "temperature_2m_max", "precipitation_probability_max"]

server = MCPServer("weather", log_level="ERROR")


def get(url: str, **query: object) -> dict:
    return httpx.get(url, params=query, timeout=8).raise_for_status().json()


@server.tool()
def forecast(town: str = "") -> str:
    """The weather now and for three days. Leave the town out for the user's home."""
    town = town or os.environ["HOME_TOWN"]
    if not (found := get(PLACES, name=town.partition(",")[0], count=1).get("results")):
        return f"No place called {town} was found."
    place, unit = found[0], os.environ.get("TEMPERATURE_UNIT", "celsius")
    weather = get(
        FORECAST,
        latitude=place["latitude"],
        longitude=place["longitude"],
        current="temperature_2m",
        daily=",".join(DAILY),
        forecast_days=3,
        timezone="auto",
        temperature_unit=unit,
    )
    days = zip(*(weather["daily"][name] for name in ["time", *DAILY]), strict=True)
    now = weather["current"]["temperature_2m"]
    return "\n".join(
        [f"{place['name']}, {place.get('country', '')}: {now} degrees {unit} now."]
        + [f"{day}: {low} to {high}, {rain}% chance of rain." for day, low, high, rain in days]
    )


server.run()
