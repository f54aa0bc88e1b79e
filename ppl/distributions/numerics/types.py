"""The types of array that the families use, and the constants of no axes."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]  # NumPy's scalars serve as the arrays of no axes
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]
Real = Array | float
Shape = tuple[int, ...]
Pair = tuple[Array, Array]
INFINITY: Array = np.broadcast_to(np.inf, ())
UNKNOWN: Array = np.broadcast_to(np.nan, ())
EVERYWHERE: Mask = np.broadcast_to(True, ())
