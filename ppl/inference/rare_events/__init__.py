"""Probabilities too small for plain draws, by subset simulation."""
