"""Variable elimination on a bucket tree."""
