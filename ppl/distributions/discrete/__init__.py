"""Families with a mass function."""
