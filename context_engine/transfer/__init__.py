"""Bringing history in and taking it out: import, the inbox, and export."""
