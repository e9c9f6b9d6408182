"""All that has a time or a tick: timers, reminders, events, loops and lists."""
