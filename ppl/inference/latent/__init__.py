"""Discrete draws that variable elimination cannot take as they are written."""
