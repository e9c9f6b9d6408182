"""What Annie installs and runs for herself where nothing is configured."""
