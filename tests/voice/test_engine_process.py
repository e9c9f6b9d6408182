"""The engine's process, beside a server."""

from tests.fixtures.engine import query
from tests.waiting import until
from voice.engine_process import engine_process
from voice.settings import Settings


async def test_it_runs_on_the_servers_settings_whatever_the_env_file_says(
    engine, database_url, journal, home, monkeypatch
):
    settings = Settings(home=home, database_url=database_url, embedding_model="off", distill="off")
    monkeypatch.delenv("ANNIE_DATABASE_URL")
    (home / ".env").write_text("ANNIE_MEMORY=perhaps\n")
    journal("bees", "I keep bees.")
    async with engine_process(settings):
        await until(lambda: query(engine, "SELECT 1 FROM messages"))
