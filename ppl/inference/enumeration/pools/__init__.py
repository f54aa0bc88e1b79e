"""Symmetric functions of independent draws, which depend only on how many draws take each value."""
