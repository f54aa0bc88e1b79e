"""The accuracy and the work of one question, and the checks that its integrals must pass."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ppl.distributions.numerics.tails import TooManyTermsError
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.node import Node
from ppl.graph.operation import Array
from ppl.inference.budget import Budget
from ppl.inference.quadrature.affordability import HEADROOM, allowance
from ppl.inference.quadrature.nested import AIM, Integral
from ppl.inference.quadrature.panels import Averages
from ppl.inference.quadrature.work import Meter
from ppl.inference.report import Report
from ppl.inference.wording import titles
from ppl.inference.working import Integration

ACCURACY = 1e-8
SMALL_WORK = 1e8  # a fraction of a second, which any integral may take
_OVERRUN = 20  # past this multiple of its predicted cost, an integral is given up
_LEAST_SHARE = 1 / 16  # of the allowance, however much earlier questions have wasted


class Integrated(NamedTuple):
    log_mass: float
    means: Array
    error: float  # beside the means of the absolute values
    draws: Sequence[Node]
    magnitudes: Array | float = 0.0  # those means

    def note(self, report: Report) -> None:
        report.integrated(self.error)
        summary = f"{titles(self.draws)}: integrated by adaptive quadrature"
        report.steps.append(Integration(summary, self.draws, self.log_mass, self.error))


def snapped(means: Array, magnitudes: Array, errors: Array) -> Array:
    """A mean that is within its error of 0 is 0."""
    return np.where(np.abs(means) > errors + 1e-14 * magnitudes, means, 0.0)


class Effort:
    """`meter` and `accuracy` are those of the open question."""

    def __init__(self, budget: Budget) -> None:
        self._allowance, self._wasted = allowance(budget), 0.0
        self.meter, self.accuracy = Meter(0), ACCURACY

    @property
    def tolerance(self) -> float:
        """For each draw of an integral."""
        return AIM * self.accuracy

    @contextmanager
    def question(self, accuracy: float | None = None, share: float = 1.0) -> Iterator[None]:
        """The integrals in here share an allowance, which shrinks as declined questions waste theirs."""
        self.meter = Meter(share * max(self._allowance - self._wasted, _LEAST_SHARE * self._allowance))
        self.accuracy = accuracy or ACCURACY
        try:
            with np.errstate(all="ignore"):
                yield
        except (DeclinedError, TooManyTermsError, RecursionError):
            self._wasted += self.meter.spent

    @contextmanager
    def at_full_accuracy(self) -> Iterator[None]:
        """For what later questions share. It has an allowance of its own."""
        asked = self.meter, self.accuracy
        with self.question():
            yield
        self.meter, self.accuracy = asked

    def solved(self, integral: Integral, cuts: Array, may_vanish: bool = False) -> Integrated:
        self.meter.require(HEADROOM * integral.cost)
        with self.meter.at_most(_OVERRUN * integral.cost + SMALL_WORK):
            found = integral.solve(self.meter, self.tolerance, cuts)
        return self.checked(found, integral.continuous, may_vanish)

    def checked(self, found: Averages, draws: Sequence[Node], may_vanish: bool) -> Integrated:
        log_mass, means, magnitudes, errors = (each[0] for each in found[:4])
        relative = np.where(errors == 0, 0.0, errors / magnitudes)
        error = float(relative[0] + relative[1:].max(initial=0.0))
        vanishes = not (may_vanish or magnitudes.all())
        if vanishes or not (error <= self.accuracy and np.isfinite([log_mass, *means]).all()):
            raise DeclinedError
        return Integrated(
            float(log_mass), snapped(means, magnitudes, errors)[1:], error, draws, magnitudes[1:]
        )

    def require_mass(self, result: Integrated, expected: float) -> None:
        if not abs(result.log_mass - expected) <= self.accuracy + 1e-14 * abs(expected):
            raise DeclinedError
