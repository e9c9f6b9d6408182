"""Other people's programs, installed and driven as their users would."""
