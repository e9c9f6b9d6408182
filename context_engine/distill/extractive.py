"""Moved to `language.en.topics`."""

from context_engine.language.en.topics import topics as topics
