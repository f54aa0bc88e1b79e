"""Importance sampling and numerical maximisation of what cannot be done exactly."""
