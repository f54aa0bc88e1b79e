"""One class for each family of distributions, as plain NumPy."""
