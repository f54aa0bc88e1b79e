"""Deterministic integrals over the few continuous draws that the exact methods leave."""
