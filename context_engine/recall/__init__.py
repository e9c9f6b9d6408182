"""Finding what was said: search, per-turn recall, dates and the briefing."""
