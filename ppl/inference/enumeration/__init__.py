"""Exact sums over discrete variables, by variable elimination on a bucket tree."""
