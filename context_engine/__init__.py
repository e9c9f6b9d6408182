"""Everything after the journal: ingest, search and briefings. Start at `engine.Engine`."""
