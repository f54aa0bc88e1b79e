"""Runs a program again on the draws of an earlier run, and draws what it would have observed."""
