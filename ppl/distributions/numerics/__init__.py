"""Numerical routines that know nothing of families."""
