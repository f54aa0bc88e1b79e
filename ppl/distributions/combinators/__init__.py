"""Families that are built on other families."""
