"""The deterministic operations."""
