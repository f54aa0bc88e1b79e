"""Monte Carlo estimates from weighted draws, with their standard errors."""
