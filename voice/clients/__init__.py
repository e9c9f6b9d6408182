"""The ways in to a call."""
