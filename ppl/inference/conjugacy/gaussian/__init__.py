"""Linear-Gaussian models, by sparse least squares."""
