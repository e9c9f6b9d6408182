"""Everything after the journal: ingest, search and briefings."""
