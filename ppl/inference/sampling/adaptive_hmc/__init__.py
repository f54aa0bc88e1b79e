"""Hamiltonian Monte Carlo with a few long chains, on a compiled density. Each chain is a column."""
