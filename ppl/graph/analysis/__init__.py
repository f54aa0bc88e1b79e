"""Static analyses of the graph: linear and piecewise structure, comparisons and independence."""
