"""The built-in functions. Importing a module enters its functions in the table."""

from ppl.interpreter.builtins import (
    distributions,
    elementwise,
    matrices,
    padded,
    reductions,
    sequences,
    shapes,
    tables,
)
from ppl.interpreter.builtins.registry import BUILTINS

padded.extend_builtins()
tables.extend_builtins()

__all__ = ["BUILTINS", "distributions", "elementwise", "matrices", "reductions", "sequences", "shapes"]
