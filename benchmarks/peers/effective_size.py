"""Prints the least effective sample size among saved chains: effective_size.py DRAWS.npz."""

import sys

import numpy as np
from numpyro.diagnostics import effective_sample_size

if __name__ == "__main__":
    print(min(float(effective_sample_size(each).min()) for each in np.load(sys.argv[1]).values()))
