"""What Annie knows about English."""
