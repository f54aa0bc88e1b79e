"""Importance sampling, and sequential Monte Carlo (SMC) with HMC and Metropolis moves."""
