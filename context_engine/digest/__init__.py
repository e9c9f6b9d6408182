"""A day or a week in brief: its sessions, and the promises still open."""
