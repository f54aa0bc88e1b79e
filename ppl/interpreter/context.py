"""Where in the model the interpreter stands: its scope, guard and loops, and the model so far."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ppl.distributions.family import Family
from ppl.errors import PplError, Span
from ppl.graph import build
from ppl.graph.evidence import NO_EVIDENCE, Check, Evidence
from ppl.graph.loop_summary import Ending
from ppl.graph.node import FALSE, TRUE, Node, apply, as_exact, constant
from ppl.graph.operation import Operation, Shape
from ppl.graph.ops import elementwise, structural
from ppl.graph.stochastic import Condition, Factor, Origin, is_cut, not_rational, term
from ppl.graph.traverse import Substitution, direct_draws
from ppl.interpreter.modular import Growth
from ppl.interpreter.scope import Scope
from ppl.interpreter.values.arrays import Columns, expanded, lifted
from ppl.interpreter.values.types import (
    DistributionValue,
    Key,
    Tensor,
    UnrollNeededError,
    Value,
    plain,
    shown,
)
from ppl.syntax import tree

ALWAYS = Tensor(TRUE)
Loop = tree.For | tree.While | tree.Comprehension


def in_row(index: tuple[int, ...]) -> str:
    """The end of a sentence, or nothing for a single value. Data files count from 1, and programs from 0."""
    return f" in row {index[0] + 1} (index {', '.join(map(str, index))})" if index else ""


def first_true(mask: np.ndarray) -> tuple[int, ...]:
    return tuple(int(i) for i in np.unravel_index(np.argmax(mask), mask.shape))


class CoveredGapError(PplError):
    """A gap is needed, and an observation may say what it is drawn from: run again with `imputes` set."""


class Observation(NamedTuple):
    """Data as it was observed, for pointwise likelihoods and replicated data."""

    name: str
    dist: DistributionValue
    value: Value
    kept: Tensor
    rounds: Shape


class Round(NamedTuple):
    """Where a `for` stands among its items. The position is None while all its rounds are run at once."""

    loop: tree.For | tree.Clause
    items: "Value | Columns"
    position: int | None


class Site(NamedTuple):
    """A draw, and the loops that it was made in. `value` is the draw, unless an earlier run supplied it."""

    draw: Node
    value: Node
    path: tuple[Round, ...]
    guard: Tensor
    labels: "list[Key] | None" = None  # along the first axis of its copies, if it is a family


class Context:
    """All that a transaction can undo."""

    def __init__(self, fractions: bool) -> None:
        self.fractions = fractions
        self.span: Span | None = None
        self.top = self.scope = Scope()
        self.guard = ALWAYS  # one truth value a round: whether this code is reached
        self.mask: Tensor | None = None  # under an array condition: the elements that are kept
        self.mask_keys: list[Key] | None = None  # if that condition is a map
        self.rounds: Shape = ()  # of the loops that are being run all at once
        self.loops: tuple[str, ...] = ()
        self.enclosing: tuple[Loop, ...] = ()  # the loops that this code is in, as they are written
        self.path: tuple[Round, ...] = ()  # the rounds that this code is in, outermost first
        self.repeats = 1  # how many times the enclosing loops run this code one by one
        self.assumed: set[Node] = set()  # the conditions of the earlier rounds of random loops
        self.evidence = NO_EVIDENCE
        self.latest_cut: Evidence | None = None  # as it was when worlds were last dropped from a loop
        self.endings: list[Ending] = []  # of the loops and recursions that are nodes
        self.conditioned = 0  # how many of those a query's conditions have shown to end
        self.random_steps = 0
        self.checks: list[Check] = []
        self.validated = 0  # how many of the checks are known to hold
        self.warnings: list[str] = []
        self.left_out: list[tuple[Span | None, int]] = []
        self.draws: list[Node] = []
        self.sites: list[Site] = []
        self.labels: list[Key] | None = None  # of the family that is being drawn
        # Gives the value of a draw from a family, its parameters, shape and name, if an earlier run made it.
        self.redraw: Callable[[Family, list[Tensor], Shape, str], Tensor | None] | None = None
        self.own_logs: tuple[list[Any], ...] = ()  # of a subclass, to be rolled back with the others
        self.improper: list[Origin] = []
        self.observed: list[Observation] = []
        self.drawn: dict[str, None] = {}  # the names drawn at top level, in order
        self.declared: dict[str, None] = {}  # the inputs whose `data` statement has been run
        self.declarations: dict[str, None] = {}  # and all that have one
        # Why the value being computed lacks elements whose own data is there, as in "sum met ... in row 3".
        self.spread_gap: str | None = None
        self.imputes = False  # whether the gaps in an observed name become unknowns
        self.has_covered_gaps = False  # whether they would, if it were set
        self.imputed: dict[Node, Node] = {}  # the draws of those unknowns, each with a gap in its shape
        self.growths: dict[Node, Growth] = {}  # of the whole numbers that may outgrow floats
        self.residues: dict[Node, dict[Node, Node]] = {}  # the same numbers, by modulus
        self.valid_tables: dict[tuple[Node, str], Node | None] = {}

    def origin(self, name: str = "") -> Origin:
        return Origin(name, self.span, self.loops)

    def warn(self, message: str) -> None:
        self.warnings.append(f"{self.span.place}: {message}" if self.span else message)

    def exact(self, tensor: Tensor) -> Tensor:
        """Under --fractions, a constant in the form that keeps its arithmetic rational."""
        node = tensor.node
        if not self.fractions or node.value is None or node.value.dtype == object:
            return tensor
        return tensor.like(constant(as_exact(node.value), node.kind, node.missing))

    def compute(self, op: Operation, *tensors: Tensor) -> Tensor:
        if self.fractions and not op.rational:
            raise not_rational(f"`{op.name}`")
        return lifted(lambda *nodes: apply(op, *nodes), *map(self.exact, tensors), ranks=op.ranks)

    def reached(self, condition: Tensor) -> Tensor:
        """The condition, where this code is reached."""
        mask = self.mask
        if mask is not None:
            if self.mask_keys is not None and condition.ndim > mask.ndim == 1:
                mask = mask.reshaped(mask.shape + (1,) * (condition.ndim - 1))
                mismatched = mask.shape[0] != condition.shape[0]
            else:
                mismatched = mask.shape != condition.shape[condition.ndim - mask.ndim :]
            if mismatched:
                mask = Tensor(build.reduce(structural.ANY, mask.node, mask.ndim), mask.depth)
            condition = lifted(build.both, mask, condition)
        return lifted(build.both, self.guard, condition)

    def require(self, holds: Tensor, message: str, hint: str | None = None, of: Tensor | None = None) -> bool:
        """Make it an error for `holds` to be false in a possible world. Tells whether it surely holds."""
        if holds.node.always(1):
            return True
        broken = build.negation(holds.node)
        if holds.node.missing is not None:
            broken = build.both(_without_gaps(broken), constant(~holds.node.missing))
        violated = self.reached(Tensor(broken, holds.depth))
        if violated.node.always(0):
            return False
        if of is not None and of.node.value is not None and broken.value is not None:
            if of.depth and violated.node.value is not None:
                raise UnrollNeededError
            message += _offender(of, broken.value != 0)
        elif violated.node.value is None:
            message += ", and in some possible outcomes it is not" if of is not None else ""
        error = PplError(message, self.span, hint)
        if violated.node.value is not None:
            raise error
        self.checks.append(Check(violated.node, self.evidence, error, () if of is None else (of.node,)))
        return False

    def complete(self, tensor: Tensor, purpose: str) -> Tensor:
        """Refuse a value that rests on missing data, wherever this code is reached."""
        gaps = tensor.node.missing
        if gaps is None:
            return tensor
        if not self.reached(Tensor(constant(gaps), tensor.depth)).node.always(0):
            skip = "give a reduction `skip_missing=true`, " if self.spread_gap else ""
            raise (CoveredGapError if self.has_covered_gaps else PplError)(
                f"{purpose} rests on a missing value"
                + (f": {self.spread_gap}" if self.spread_gap else in_row(first_true(gaps))),
                hint=f"fill that value in, remove its row, {skip}"
                "or first say how it arises, with `observe x ~ D`",
            )
        return tensor.like(_without_gaps(tensor.node))

    def as_supplied(self, tensor: Tensor) -> Tensor:
        """With gaps again in place of the unknowns that were drawn for them."""
        if not self.imputed or not tensor.node.sources:
            return tensor
        draws = direct_draws([tensor.node])
        restored = Substitution({})
        restored.known = {each: self.imputed.get(each, each) for each in draws}
        return tensor.like(restored(tensor.node))

    def present(self, tensor: Tensor) -> tuple[Tensor, Tensor]:
        """Observed values with something harmless in their gaps, and where they have none."""
        gaps = tensor.node.missing
        if gaps is None:
            return tensor, ALWAYS
        return tensor.like(_without_gaps(tensor.node)), Tensor(constant(~gaps), tensor.depth)

    def note_spread(self, cause: str, tensor: Tensor) -> None:
        """For an operation by which a gap in one element leaves other elements without a value."""
        gaps = tensor.node.missing
        if gaps is not None and self.spread_gap is None:
            self.spread_gap = f"{cause} met the missing value{in_row(first_true(gaps))}"

    def count_left_out(self, kept: Tensor) -> None:
        if kept is not ALWAYS:
            dropped = kept.like(build.negation(kept.node))
            if self.guard.node.value is not None:
                dropped = lifted(build.both, self.guard, dropped)
            self.left_out.append((self.span, int(expanded(dropped, self.rounds, kept.shape).value.sum())))

    def add_term(self, new_term: Node) -> None:
        if new_term.size:
            self.evidence = Evidence(self.evidence, new_term)

    def factor(self, weight: Tensor, of_prior: bool = False) -> None:
        guarded = lifted(lambda guard, node: build.where(guard, node, 0), self.guard, weight)
        self.add_term(term(Factor(self.origin(), of_prior), expanded(guarded, self.rounds, guarded.shape)))

    def condition(self, truth: Tensor, where: Tensor = ALWAYS, cut: bool = False) -> None:
        """Observe a condition, as several small terms if it is a conjunction."""
        guard = lifted(build.both, self.guard, where)
        shape = np.broadcast_shapes(truth.shape, guard.shape)
        whole = expanded(truth, self.rounds, shape)
        guard_node = expanded(guard, self.rounds, shape) if guard.node.shape else guard.node
        for part in _conjuncts(whole, elementwise_only=bool(guard_node.shape)):
            if not part.always(1):
                self.add_term(term(Condition(self.origin(), cut), guard_node, part))

    def cut(self, running: Tensor = ALWAYS) -> None:
        self.condition(Tensor(FALSE), running, cut=True)
        if self.evidence.latest is not None and is_cut(self.evidence.latest):
            self.latest_cut = self.evidence


def _without_gaps(node: Node) -> Node:
    if node.missing is None:
        return node
    if node.value is not None:
        return constant(np.where(node.missing, 1, node.value), node.kind)
    cleared = apply(structural.Reshape(node.shape, node.shape), node)
    cleared.missing = None
    return cleared


def _offender(of: Tensor, broken: np.ndarray) -> str:
    if of.depth or broken.shape != of.node.shape:
        return ""
    index = first_true(broken)
    value = shown(plain(np.asarray(of.node.value[index]), of.node.kind, of.labels))
    return f", but it is {value}{in_row(index)}"


def _conjuncts(whole: Node, elementwise_only: bool) -> list[Node]:
    parts, pending = [], [whole]
    while pending:
        node = pending.pop()
        negated = node.op is elementwise.NOT
        inner = node.args[0] if negated else node
        splits = inner.op is (elementwise.OR if negated else elementwise.AND)
        if not elementwise_only:
            splits = splits or inner.op is (structural.ANY if negated else structural.ALL)
            splits = splits or isinstance(inner.op, structural.Reshape | structural.Join)
        if splits:
            pending.extend(build.negation(arg) if negated else arg for arg in reversed(inner.args))
        else:
            parts.append(node)
    return parts
