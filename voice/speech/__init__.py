"""Hearing, turn-taking and the voice, on any provider."""
