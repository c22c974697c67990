"""A run in one compressed file, and back."""
