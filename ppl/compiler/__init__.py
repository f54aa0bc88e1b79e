"""A log density and its gradient as machine code, with one point in each lane of a vector.

    graph --rules--> trace --fusion--> loops --program--> tables --kernels, jit--> machine code

Only `jit` imports llvmlite. The graph's NumPy tape is the reference that all of this is tested against.
"""
