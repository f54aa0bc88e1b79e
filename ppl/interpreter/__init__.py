"""Runs a program once, with constants folded and random values symbolic, to give its graph."""
