"""`/v1/realtime`: a call in OpenAI's Realtime protocol."""
