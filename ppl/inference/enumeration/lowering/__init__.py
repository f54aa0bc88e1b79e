"""From a graph of arrays to scalar discrete variables and their factors."""
