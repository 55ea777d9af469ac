"""What holds a search back, read from a finished run."""
