"""Bayesian networks, read as programs."""
