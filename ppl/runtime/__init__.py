"""Executes a model's steps, keeps them, and executes them again more deeply where they were cut off."""
