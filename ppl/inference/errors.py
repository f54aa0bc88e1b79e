"""The ways in which inference fails."""

from ppl.errors import PplError, Span

MEASUREMENT_HINT = "allow for an error of measurement: observe 1.5 ~ Normal(expr, sd)"


class IntractableError(Exception):
    """Enumeration cannot do this. Its text says why."""


class TooLargeError(IntractableError):
    """Enumeration would need this many table cells."""

    def __init__(self, cells: float, need: str = "a table of at least {cells} cells ({size})") -> None:
        super().__init__(cells, need)
        self.cells, self._need = min(cells, 1e300), need

    def __str__(self) -> str:
        size = f"{self.cells * 8 / 2**30:.3g} GB"
        return "enumeration would need " + self._need.format(cells=f"{self.cells:.3g}", size=size)


class NoWeightError(PplError):
    """No draw satisfied the evidence."""


class ImpossibleError(PplError):
    """The evidence leaves no world."""


def no_exact_answer(reason: str, span: Span | None = None) -> PplError:
    return PplError(
        f"there is no exact answer: {reason}", span, "without --method exact or --fractions, it is sampled"
    )
