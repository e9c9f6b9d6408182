"""`annie listen`: this machine's microphone and speaker, as a client."""
