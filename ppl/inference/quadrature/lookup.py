"""A tabulated function as a step of a graph."""

from collections.abc import Callable, Sequence

import numpy as np

from ppl.graph.operation import Array, Bounds, Operand, Operation


class Lookup(Operation):
    """Its kinks are not known, so they are left for an adaptive rule to find."""

    name = "lookup"

    def __init__(self, function: Callable[[Array], Array], bounds: Bounds) -> None:
        self._function, self._bounds = function, bounds

    def bounds(self, args: Sequence[Operand]) -> Bounds:
        return self._bounds

    def value(self, *args: Array) -> Array:
        return np.asarray(
            np.clip(self._function(np.ravel(args[0])), *self._bounds).reshape(np.shape(args[0]))
        )

    def gradient(self, position: int, cotangent: Array, result: Array, *args: Array) -> Array:
        return self.numerical_gradient(position, cotangent, args)
