"""From journals to rows, exactly once."""
