"""The language models behind a call, and keeping their context within bounds."""
