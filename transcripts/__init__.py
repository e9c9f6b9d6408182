"""The journal format."""
