"""The HTTP API: the guard, and a file of routes for each resource."""
