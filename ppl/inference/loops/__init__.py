"""Loops solved as absorbing Markov chains, and recursion by least fixed points."""
