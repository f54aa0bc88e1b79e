"""The ways in which inference fails."""

from ppl.errors import PplError


class TooLargeError(Exception):
    """An exact computation would need this many table cells."""

    def __init__(self, cells: float) -> None:
        super().__init__(cells)
        self.cells = cells

    def __str__(self) -> str:
        cells = min(self.cells, 1e300)
        return f"a table of at least {cells:.3g} cells ({cells * 8 / 2**30:.3g} GB)"


class UnboundedError(Exception):
    """A variable's states cannot be listed."""


class NoWeightError(PplError):
    """No draw satisfied the evidence."""


class ImpossibleError(PplError):
    """The evidence leaves no world."""
