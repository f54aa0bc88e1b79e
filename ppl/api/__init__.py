"""The Python API: models, posteriors, sessions and results."""
