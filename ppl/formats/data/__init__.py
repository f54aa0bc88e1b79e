"""Data from files, settings and Python objects."""
