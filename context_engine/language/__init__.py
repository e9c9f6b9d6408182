"""Words, dates and requests, with a folder for each language."""
