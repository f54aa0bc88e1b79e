"""The error of arithmetic on answers, which a difference may make large beside its value.

The expression is evaluated again with each answer moved by its error, as in Monte Carlo arithmetic
(Parker 1997). So the answers stay plain constants, and no operation needs a rule. The same shows where an
answer that underflowed matters.
"""

from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ppl.errors import PplError
from ppl.graph.node import as_floats, constant
from ppl.graph.operation import Array, Kind
from ppl.graph.traverse import ancestors
from ppl.inference.report import Report
from ppl.interpreter.values.distributions import map_tensors
from ppl.interpreter.values.types import NUMBERS, Tensor, Value
from ppl.queries.context import flattened, restructured
from ppl.queries.sampled_inputs import fixed, nodes_in
from ppl.queries.zeros import LEAST_NORMAL

ROUND_OFF = 1e-15  # the least relative error of an integral
_LAST_DIGIT = 2.0**-52  # the relative error of an exact answer that is held as a float
_SHOWN = 1e-6  # an error below this share of a value changes no digit that is shown
_NEGLIGIBLE = 1e-4  # a true zero, such as a covariance of large values, is not flagged for less
_MAGNIFIED = 1000  # errors so many times as large tell round-off, which grows with them, from a jump
_LARGE = 1e3  # smaller answers would need a power above 3 to carry their round-off that far
_CANCELLED = (
    "large answers cancel in it, and floats keep only 16 digits; ask for Var or Cov directly, "
    "or use --fractions or smaller units"
)
_LEAST_FLOAT = 2.0**-1074
_UNDERFLOWED = (
    "an answer in it may be too small for a float, and so be 0 or lack digits; "
    "the log of P(a) is LogEvidence(| a) - LogEvidence()"
)
_TRIALS = 8  # enough for the size of an error, which is all that is shown

_Reader = Callable[[Value], Array]


class _Answer(NamedTuple):
    source: object
    value: Value
    error: float  # relative


class Recording:
    """The answers that a query's expression, or an operator's arguments, have used, in order."""

    def __init__(self, report: Report) -> None:
        self._report, self._answers = report, list[_Answer]()
        self._replay: Iterator[_Answer] | None = None
        self.zeros: list[Callable[[], bool]] = []  # tests of whether one of them is 0 only by underflow

    def answer(self, source: object, find: Callable[[], Value]) -> Value:
        """What `find` gives, which adds its error to the report. In a trial, what it gave, moved a little."""
        if self._replay is not None:
            recorded = next(self._replay, None)
            if recorded is None or recorded.source != source:
                raise PplError("the trial took another branch")
            return recorded.value
        report = self._report
        before, report.integration_error = report.integration_error, 0.0
        value = find()
        self._answers.append(_Answer(source, value, report.integration_error))
        report.integration_error = max(before, report.integration_error)
        return value

    def error_fields(self, value: Value, evaluate: Callable[[], Value], fractions: bool) -> dict[str, object]:
        """The errors of the expression's value, where it has some to show. Otherwise it may be flagged."""
        if self._is_an_answer(value):
            return {}
        self._flag_underflow(value, evaluate, _numbers)
        if self._report.method == "quadrature":
            return {"mcse": self._errors(value, evaluate)}
        if self._report.method in ("enumeration", "conjugate") and not fractions:
            self._flag_round_off(value, evaluate)
        return {}

    def _errors(self, value: Value, evaluate: Callable[[], Value]) -> object:
        numbers, errors = _numbers(value), self._spread(value, evaluate, _of_integral)
        shares = errors[numbers != 0] / np.abs(numbers[numbers != 0])
        self._report.integration_error = float(np.fmax.reduce(shares, initial=ROUND_OFF))
        return restructured(value, errors, _of_real_numbers)

    def _flag_round_off(self, value: Value, evaluate: Callable[[], Value]) -> None:
        """Exact answers have no error to show, so arithmetic that leaves only their round-off is flagged."""
        if not any(np.any(np.abs(_numbers(each.value)) > _LARGE) for each in self._answers):
            return
        errors = self._spread(value, evaluate, lambda _: _LAST_DIGIT)
        shows = errors > np.maximum(_SHOWN * np.abs(_numbers(value)), _NEGLIGIBLE)
        if shows.any():
            magnified = self._spread(value, evaluate, lambda _: _MAGNIFIED * _LAST_DIGIT)
            if np.any(shows & (magnified > np.sqrt(_MAGNIFIED) * errors)):
                self._report.problems.append(_CANCELLED)

    def check_subject(self, value: Value, evaluate: Callable[[], Value]) -> None:
        """For a value that is still to be asked about, and so shows its answers only in its constants."""
        self._flag_underflow(value, evaluate, _constants)

    def _flag_underflow(self, value: Value, evaluate: Callable[[], Value], read: _Reader) -> None:
        """As under a logarithm, where the least float in place of a 0 gives quite another value."""
        if not self.zeros:
            return
        numbers, moved = read(value), self._trial(evaluate, _off_the_limit, read)
        is_same = moved.shape == numbers.shape and np.allclose(moved, numbers, _SHOWN, LEAST_NORMAL, True)
        if not is_same and any(has_underflowed() for has_underflowed in self.zeros):
            self._report.problems.append(_UNDERFLOWED)

    def _trial(
        self, evaluate: Callable[[], Value], change: Callable[[_Answer], Value], read: _Reader
    ) -> Array:
        """The expression's numbers with each answer changed; none if it then fails."""
        self._replay = (each._replace(value=change(each)) for each in self._answers)
        try:
            with np.errstate(invalid="ignore"):
                return read(evaluate())
        except PplError:
            return np.zeros(0)
        finally:
            self._replay = None

    def _is_an_answer(self, value: Value) -> bool:
        return any(each.value is value for each in self._answers)

    def _spread(
        self, value: Value, evaluate: Callable[[], Value], error: Callable[[_Answer], float]
    ) -> Array:
        numbers, generator = _numbers(value), np.random.default_rng(0)
        squares = np.zeros(len(numbers))
        for _ in range(_TRIALS):
            moved = self._trial(
                evaluate, lambda each: _jittered(each.value, error(each), generator), _numbers
            )
            if len(moved) == len(numbers):
                with np.errstate(invalid="ignore"):
                    squares += np.nan_to_num(moved - numbers) ** 2
        return np.sqrt(squares / _TRIALS)


def _of_integral(answer: _Answer) -> float:
    return answer.error and max(answer.error, ROUND_OFF)


def _of_real_numbers(errors: Array, leaf: Tensor) -> object:
    return np.where(leaf.node.kind == Kind.REAL, errors, np.array(None)).tolist()


def _numbers(value: Value) -> Array:
    found = flattened(fixed(value)).value
    return np.zeros(0) if found is None else as_floats(found)


def _constants(value: Value) -> Array:
    """Its plain numbers, and its graph's in order of use. Ones are left out, as a product may drop them."""
    if isinstance(value, tuple | list):
        return np.concatenate([np.zeros(0), *map(_constants, value)])
    roots = nodes_in(value)
    used = [*roots, *(arg for node in ancestors(roots) for arg in node.args)]
    constants = tuple(Tensor(each) for each in used if each.value is not None)
    found = _numbers(value if isinstance(value, NUMBERS) else constants)
    return np.asarray(found[found != 1])


def _jittered(value: Value, error: float, generator: np.random.Generator) -> Value:
    if not error:
        return value
    return _mapped(value, lambda numbers: numbers * (1 + error * generator.standard_normal(numbers.shape)))


def _off_the_limit(answer: _Answer) -> Value:
    """A lone 1 moves too, since it may be a probability whose complement underflowed."""

    def moved(numbers: Array) -> Array:
        if not numbers.shape and numbers == 1:
            return np.array(1 - Fraction(_LEAST_FLOAT), object)
        return np.asarray(numbers + _LEAST_FLOAT)

    return _mapped(answer.value, moved)


def _mapped(value: Value, function: Callable[[Array], Array]) -> Value:
    """With the function applied to the real constants in it."""

    def of_tensor(tensor: Tensor) -> Tensor:
        node = tensor.node
        is_number = node.value is not None and node.kind == Kind.REAL
        return tensor.like(constant(function(as_floats(node.value)), Kind.REAL)) if is_number else tensor

    return function(np.array(value)).item() if isinstance(value, float) else map_tensors(value, of_tensor)
