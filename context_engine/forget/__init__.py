"""Forgetting: choosing what goes, recording the intent, and erasing it everywhere."""
