"""The built-in functions. Importing a module enters its functions in the table."""

from ppl.interpreter.builtins import distributions, elementwise, matrices, reductions, sequences
from ppl.interpreter.builtins.registry import BUILTINS

__all__ = ["BUILTINS", "distributions", "elementwise", "matrices", "reductions", "sequences"]
