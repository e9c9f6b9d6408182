"""The Pipecat pipeline round a conversation, and who is connected."""
