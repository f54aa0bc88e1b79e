"""Closed forms for functions of draws that no evidence weighs any more, as graphs over all other draws."""
