"""The language model providers, which calls and jobs share."""
