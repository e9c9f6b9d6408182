"""What is drawn from transcripts: summaries and answers."""
