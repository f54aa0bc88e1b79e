"""Conditioning a continuous draw on an equality or an interval."""
