"""Hearing, turn-taking and the voice, on this machine or through Deepgram."""
