"""An account with something in every view."""

from datetime import UTC, datetime, timedelta

from context_engine.agenda import worded
from context_engine.memory.records import Draft, Origin
from tests.fixtures.engine import line, session_bytes

#: Each view's route, and words that it shows once it is drawn.
VIEWS = {
    "today": "Oat milk",
    "history": "Sourdough",
    "history?digest=week": "Open promises",
    "history?q=allotment": "match",
    "session/allotment": "Time to each reply",
    "session/bread": "from ChatGPT",
    "import": "Export everything",
    "settings": "Where reminders go",
    "memory": "Changed lately",
    "memory?tab=waiting": "It waits because",
    "memory?tab=fact": "Show past",
    "memory?tab=notes": "garden.md",
    "memory?tab=briefing": "walnuts",
    "memory/{memory}": "Where it came from",
}
PLANS = [
    ("Pasta", "in 9 minutes", None, "timer"),
    ("Call the dentist", "tomorrow at 9 am", None, "reminder"),
    ("Put the bins out", "7 pm", "every Tuesday", "reminder"),
    ("Dinner with Priya", "in 3 days", None, "event"),
    ("Return the ladder to Sam", None, None, "loop"),
]
BREAD = (
    "## A simple loaf\n1. Mix **500 g** flour with water\n2. Rest it *overnight*\n\n"
    "| Flour | Water |\n|---|---|\n| 500 g | 350 g |\n\nBake at `230 °C`."
)


async def furnish(engine, user):
    """Fill the account, and return the id of a memory that has a history."""
    at, by = datetime.now(UTC) - timedelta(minutes=90), Origin("api")
    timings = {"heard_ms": 300, "recalled_ms": 320, "first_token_ms": 700, "first_audio_ms": 900}
    journals = {
        "allotment": session_bytes(
            "allotment",
            "My name is Mira. I live in Leeds, and I'm allergic to walnuts.",
            ("assistant", "Good to meet you, Mira."),
            "My sister Priya has an allotment by the canal.",
            user=user,
            at=at,
        )
        + line(type="trace", id="r1", at=at, reply="m2", timings=timings, context_tokens=900),
        "bread": session_bytes(
            "bread",
            "How do I bake sourdough?",
            ("assistant", BREAD),
            user=user,
            at=at - timedelta(3),
            source="chatgpt",
            title="Sourdough",
        ),
    }
    (folder := engine.settings.transcripts / user).mkdir(parents=True, exist_ok=True)
    for id, data in journals.items():
        (folder / f"{id}.jsonl").write_bytes(data)
    await engine.ingest(user)

    asker = await engine.asker(user, timezone="UTC")
    for plan in PLANS:
        await worded.add(engine.agenda, asker, by, *plan)
    for text in ("Oat milk", "Lemons"):
        await worded.add_to_list(engine.agenda, asker, by, "shopping", text)
    note = {"command": "create", "path": "/memories/garden.md", "file_text": "Leeks in row two."}
    await engine.memory.notes.run(user, note, by)
    await engine.memory.add(user, Draft("The ferry leaves at nine"), Origin("model", tainted=True))
    old = await engine.memory.add(user, Draft("I work as a nurse"), by)
    return (await engine.memory.edit(user, old.id, "I work as a midwife", by)).id
