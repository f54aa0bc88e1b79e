"""Rewrites of the graph that integrate continuous draws in closed form."""
