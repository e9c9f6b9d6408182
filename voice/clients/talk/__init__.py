"""`annie talk`."""
