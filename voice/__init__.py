"""The live call and the `annie` command."""
