"""Who may get in: tokens, signing in, and giving `default`'s history a name."""
