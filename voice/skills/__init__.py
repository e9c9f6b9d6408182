"""What Annie does in code, so that it is right with any model. A file each."""
