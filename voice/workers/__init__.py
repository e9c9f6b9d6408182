"""Calls in several processes, behind one port."""
