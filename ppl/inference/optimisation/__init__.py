"""Numerical maximisation, and the search for a posterior's modes."""
