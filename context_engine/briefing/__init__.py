"""What is told from memory: a call's briefing, a digest, and an answer."""
