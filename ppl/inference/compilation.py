"""A posterior's log density as machine code, and the compiler's rules for the operations of inference."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from ppl.compiler import arrays, densities, jit
from ppl.compiler.evaluator import CompiledFunction
from ppl.compiler.program import Program, compile_density
from ppl.compiler.rules import rule
from ppl.compiler.trace import TooLargeToCompileError, Trace, Traced
from ppl.graph import build
from ppl.graph.node import Node
from ppl.graph.operation import Array
from ppl.inference.conjugacy.gaussian.sufficient import Residuals
from ppl.inference.conjugacy.priors import LOG_BETA
from ppl.inference.density.space import Space, VectorSlice
from ppl.inference.enumeration.elimination.bucket_tree import UpwardPass
from ppl.inference.enumeration.elimination.semirings import LogSemiring
from ppl.inference.enumeration.marginalisation import SumOut

_COST_OF_AN_ELEMENT = 30  # on a tape, for as many points as there are lanes, in the units of a program
_MOST_CELLS = 400_000  # a larger sum is quicker in NumPy than its code would be to write out


def log_density_terms(space: Space) -> list[Node]:
    """Their elements add up to the log density of a space that has no discrete outcomes."""
    walls = [build.where(build.equal(each, 0), 0.0, -np.inf) for each in space.shortfalls]
    return [*(latent.transform.log_prior for latent in space.latents), *space.weights, *walls]


def compiled(position: Node, terms: Sequence[Node]) -> Program | None:
    """None if it is too large, or this system cannot compile."""
    try:
        return compile_density(position, terms) if jit.is_available() else None
    except TooLargeToCompileError:
        return None


def accelerate(space: Space, elements: int) -> None:
    """Gives the space's posterior its machine code, unless NumPy would be as quick with so many elements.

    HMC compiles its own. This serves the search for modes, which is most of a mixture's work.
    """
    program, target = compiled(space.position, log_density_terms(space)), space.posterior
    if program and not program.has_foreign_calls and program.cost < _COST_OF_AN_ELEMENT * elements:
        space.posterior = target._replace(compiled=CompiledFunction(program))


@rule.register
def _slice(op: VectorSlice, node: Node, args: list[Traced]) -> Traced:
    return args[0].moved(op.value)


rule.register(type(LOG_BETA), lambda op, node, args: arrays.log_beta(*args))
densities.FORMULAS[Residuals.__name__] = lambda x, count, sd: -count * arrays.log(sd) - 0.5 * x / (sd * sd)


class _TracedProduct:
    """Stands for `np.add` in an upward pass whose tables hold element numbers."""

    def __init__(self, trace: Trace) -> None:
        self._wrap = trace.of_elements

    def __call__(self, a: Array, b: Array, order: str = "C") -> Array:
        return (self._wrap(a) + self._wrap(b)).elements

    def reduce(self, x: Array, axis: int, keepdims: bool) -> Array:
        return arrays.total(self._wrap(x)).elements[..., None]


class _TracedSemiring(LogSemiring):
    def __init__(self, trace: Trace) -> None:
        self._trace, self.one = trace, trace.constant(0.0).elements
        self.times = cast(np.ufunc, _TracedProduct(trace))

    def fold(self, x: Array, maximise: bool) -> Array:
        last = self._trace.of_elements(np.moveaxis(x, 0, -1))
        return arrays.fold("maximum" if maximise else "logaddexp", last).elements

    def fold_at(self, values: Array, targets: Array, size: int, maximise: bool) -> Array:
        """Each target's values are laid in a column, which is filled up with -inf."""
        order, counts = np.argsort(targets, kind="stable"), np.bincount(targets, minlength=size)
        self._trace.reserve(size * int(counts.max()))
        columns = np.full((counts.max(), size), self._trace.constant(-np.inf).elements)
        depths = np.arange(len(targets)) - (np.cumsum(counts) - counts)[targets[order]]
        columns[depths, targets[order]] = values[order]
        return self.fold(columns, maximise)


def _as_table(layout: tuple[int, int], log_weights: Traced) -> Array:
    """Laid out [states..., particles, rows], for one particle. NaN is -inf, as in any upward pass."""
    states, rows = layout
    return log_weights.apply("without nan").elements.reshape(*log_weights.shape[:states], 1, rows)


@rule.register
def _sum_out(op: SumOut, node: Node, args: list[Traced]) -> Traced | None:
    if op.cells > _MOST_CELLS or node.shape:
        return None
    trace, batches = args[0].trace, list(map(_as_table, op.layouts, args))
    tables = op.tables(batches, trace.numbered)
    return trace.of_elements(UpwardPass(op.tree, tables, _TracedSemiring(trace)).total.reshape(()))
