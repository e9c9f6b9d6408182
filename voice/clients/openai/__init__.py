"""OpenAI's protocols, under `/v1`."""
