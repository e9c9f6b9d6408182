"""One conversation, with no transport and no Pipecat frame."""
