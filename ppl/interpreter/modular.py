"""Random whole numbers are floats, exact only below 2^53. Their residues can be exact at any size.

A residue of a sum, product or power needs only the residues of its parts, so it is computed by a copy of the
expression that never grows.
"""

import math
import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ppl.graph import build, intervals
from ppl.graph.node import EXACT_INTEGERS, ZERO, Node, RandomSource, apply, as_exact, as_floats, constant
from ppl.graph.operation import Array, Bounds, Kind, Operand, Operation
from ppl.graph.ops import elementwise, structural
from ppl.graph.ops.linear_algebra import MatrixVector
from ppl.graph.stochastic import Draw

# A draw with no bound is taken to stay below this, or below its parameters. So a product of two counts
# is still exact, and its graph is left alone.
_UNBOUNDED_DRAW = 2.0**24
_MEANS_REACHED = 21  # a geometric tail has 1e-9 left beyond so many times its mean
SHALLOW = 8  # steps. A copy of a longer chain beside the chain itself would make enumeration costly
_LONGEST_FOLD = 1000  # a longer sum or product would make too long a chain
_MOST_CHOSEN = 10_000  # a binomial coefficient of more factors takes over 10 ms
_DIGIT = 2**48  # the base in which a huge constant is written, so that floats hold each digit
_INTEGER_FUNCTIONS: dict[Operation, Callable[[Any, Any], Any]] = {
    elementwise.ADD: operator.add,
    elementwise.SUBTRACT: operator.sub,
    elementwise.MULTIPLY: operator.mul,
}
_SUMS = (elementwise.ADD, elementwise.ADD_OUTCOMES, elementwise.SUBTRACT)
_EXTREMES = (elementwise.MINIMUM, elementwise.MAXIMUM)  # floats choose rightly if one of the two is exact


class NoResidueError(Exception):
    """The modulus cannot be carried through this expression."""


def _choose(n: int, k: int) -> int:
    if min(k, n - k) > _MOST_CHOSEN:
        raise OverflowError
    return math.comb(n, k) if 0 <= k <= n else 0


class Modular(Operation):
    """`a + b`, `a - b`, `a * b`, `a ^ b` or `choose(a, b)` modulo m, exactly."""

    def __init__(self, op: Operation) -> None:
        self.name, self.op = f"modular {op.name}", op

    @property
    def key(self) -> Hashable:
        return self.name

    def kind(self, args: Sequence[Operand]) -> Kind:
        return Kind.INT

    def bounds(self, args: Sequence[Operand]) -> Bounds:
        lower, upper = args[2].bounds
        return min(lower + 1, 0.0), max(upper - 1, 0.0)

    def value(self, *args: Array) -> Array:
        # Worlds that do not reach this code may hold anything, a modulus of 0 included.
        a, b, m = (np.clip(np.nan_to_num(x), -(2.0**62), 2.0**62).astype(np.int64) for x in args)
        m = np.where(m == 0, 1, m)
        if self.op is elementwise.POWER:
            return np.asarray(np.frompyfunc(pow, 3, 1)(a, np.maximum(b, 0), m), dtype=float)
        if self.op is elementwise.CHOOSE:
            return np.asarray(np.frompyfunc(_choose, 2, 1)(a, b) % m, dtype=float)
        overflows = self.op is elementwise.MULTIPLY and np.abs(m).max(initial=0) >= 2**31
        a, b, m = (np.asarray(x).astype(object if overflows else np.int64) for x in (a % m, b % m, m))
        return np.asarray(_INTEGER_FUNCTIONS[self.op](a, b) % m, dtype=float)


class Quotient(Operation):
    """`a // b`, given also `a % b`. The division is then even, so round-off cannot tip it."""

    name = "quotient"

    def kind(self, args: Sequence[Operand]) -> Kind:
        return Kind.INT

    def bounds(self, args: Sequence[Operand]) -> Bounds:
        return intervals.increasing(math.floor)(intervals.divide(args[0].bounds, args[1].bounds))

    def value(self, *args: Array) -> Array:
        return np.asarray(np.rint((args[0] - args[2]) / args[1]))

    @property
    def key(self) -> Hashable:
        return self.name


class Growth(NamedTuple):
    magnitude: float
    has_residue: bool = True
    depth: int = 0  # of the steps that may have been rounded
    cancels: bool = False  # rounded numbers are subtracted, so even a small result may be wrong

    @property
    def is_exact(self) -> bool:
        return self.magnitude < EXACT_INTEGERS


def _bound(node: Node) -> float:
    return max(-node.bounds[0], node.bounds[1])


def _bottom_up(root: Node, is_done: Callable[[Node], bool]) -> Iterator[Node]:
    """The nodes that are not done, each after its arguments. The caller does each as it comes."""
    pending = [root]
    while pending:
        node = pending[-1]
        if is_done(node):
            pending.pop()
        elif waiting := [arg for arg in node.args if not is_done(arg)]:
            pending += waiting
        else:
            yield node


def _raised(base: float, exponent: float) -> float:
    return 1.0 if base <= 1 else math.inf if exponent * math.log2(base) > 1000 else math.pow(base, exponent)


def _magnitude(node: Node, sizes: list[float]) -> float:
    """A bound on the value that, unlike the node's own, takes unbounded draws to be of ordinary size."""
    op, count = node.op, math.prod(node.args[0].shape[-1:])
    if op in _SUMS:
        return sum(sizes)
    if op is elementwise.MULTIPLY:
        return math.prod(sizes) if all(sizes) else 0.0
    if op is elementwise.POWER:
        return _raised(*sizes)
    if op is elementwise.CHOOSE:
        return min(_raised(*sizes), _raised(2, sizes[0]))
    if op is structural.PRODUCT:
        return _raised(sizes[0], count)
    if op is structural.SUM or isinstance(op, structural.CumulativeSum | MatrixVector):
        return count * math.prod(sizes)
    if op is elementwise.REMAINDER or isinstance(op, Modular):
        return sizes[-1]
    if op is elementwise.DIVIDE or isinstance(op, Quotient):
        return sizes[0]
    if math.isfinite(_bound(node)):
        return _bound(node)
    return max(_UNBOUNDED_DRAW, _reach(node), *sizes) if isinstance(op, RandomSource) else max(sizes)


def _reach(count: Node) -> float:
    """A waiting time with a tiny chance is far larger than its parameters."""
    if not isinstance(count.op, Draw) or count.kind != Kind.INT or any(arg.sources for arg in count.args):
        return 0.0
    means = np.abs(count.op.family.mean(*(as_floats(arg.value) for arg in count.args)))
    return _MEANS_REACHED * float(np.max(means, where=np.isfinite(means), initial=0))


def _only_moves(op: Operation) -> bool:
    return op.moves or op is elementwise.SELECT or isinstance(op, structural.Join)


def _grown(node: Node, parts: list[Growth]) -> Growth:
    op, magnitude = node.op, min(_bound(node), _magnitude(node, [part.magnitude for part in parts]))
    if magnitude < EXACT_INTEGERS:
        return Growth(magnitude)
    is_fold = op in (structural.SUM, structural.PRODUCT) and node.args[0].shape[-1] <= _LONGEST_FOLD
    is_power = op is elementwise.POWER and parts[1].is_exact
    passes_residues = (
        op in _INTEGER_FUNCTIONS or op is elementwise.NEGATE or is_fold or is_power or _only_moves(op)
    )
    passes_residues |= op is elementwise.CHOOSE and all(part.is_exact for part in parts)
    passes_residues |= op is elementwise.ABSOLUTE or (
        op in _EXTREMES and any(each.is_exact for each in parts)
    )
    passes_residues |= isinstance(op, Quotient) and parts[0].depth < SHALLOW
    rounded = [arg for arg, part in zip(node.args, parts) if not part.is_exact]
    mixes_signs = any(arg.bounds[0] < 0 for arg in rounded)
    subtracts = op is elementwise.SUBTRACT or (op is elementwise.ADD and mixes_signs)
    return Growth(
        magnitude,
        passes_residues and node.kind < Kind.REAL and all(part.has_residue for part in parts),
        1 + max(part.depth for part in parts),
        (subtracts and len(rounded) > 1)
        or (op is structural.SUM and mixes_signs)
        or any(part.cancels for part in parts),
    )


def growth(root: Node, known: dict[Node, Growth]) -> Growth:
    """How large a node may be. `known` remembers, so that a loop's chain is walked once."""

    def is_done(node: Node) -> bool:
        return _bound(node) < EXACT_INTEGERS or node.smooth or not node.args or node in known

    def of(node: Node) -> Growth:
        if node in known:
            return known[node]
        if node.sources and math.isinf(_bound(node)):
            return Growth(_UNBOUNDED_DRAW)
        return Growth(
            _bound(node), _bound(node) < EXACT_INTEGERS or (node.kind < Kind.REAL and not node.sources)
        )

    for node in _bottom_up(root, is_done):
        known[node] = _grown(node, [of(arg) for arg in node.args])
    return of(root)


def modular(op: Operation, a: Node, b: Node, modulus: Node) -> Node:
    return apply(Modular(op), a, b, modulus)


def _by_digits(whole: Array, modulus: Node) -> Node:
    """A huge constant modulo a random number, by Horner's rule."""
    digits = []
    while np.any(np.abs(whole) >= _DIGIT):
        digits.append(whole % _DIGIT)
        whole = whole // _DIGIT
    if len(digits) > _LONGEST_FOLD:
        raise NoResidueError
    found = constant(np.asarray(whole, float), Kind.INT)
    for digit in reversed(digits):
        shifted = modular(elementwise.MULTIPLY, found, constant(_DIGIT), modulus)
        found = modular(elementwise.ADD, shifted, constant(np.asarray(digit, float), Kind.INT), modulus)
    return found


def _reduced(node: Node, args: list[Node], modulus: Node, growths: dict[Node, Growth]) -> Node:
    """A small number that is congruent to the node, given such numbers for its arguments."""
    op = node.op
    if node.value is not None:
        if modulus.value is None:
            return _by_digits(as_exact(node.value), modulus)
        exact = apply(elementwise.REMAINDER, constant(as_exact(node.value), Kind.INT, node.missing), modulus)
        return constant(as_floats(exact.value), Kind.INT, exact.missing)
    if op in _INTEGER_FUNCTIONS or op in (elementwise.POWER, elementwise.CHOOSE):
        return modular(op, args[0], args[1], modulus)
    if op is elementwise.ABSOLUTE:
        return build.where(build.less(node.args[0], 0), -args[0], args[0])
    if op in _EXTREMES:
        return build.where(build.equal(node, node.args[0]), *args)
    if isinstance(op, Quotient):  # a // b is congruent to (a % (b * m)) // b
        dividend, divisor, remainder = node.args
        return apply(op, residue(dividend, divisor * modulus, growths, {}), divisor, remainder)
    if modulus.shape and op.ranks is not None:
        raise NoResidueError
    if isinstance(op, structural.Reduce):
        places = build.positions(args[0].shape)
        terms = [build.take(args[0], places[..., column]) for column in range(places.shape[-1])]
        return reduce(lambda a, b: modular(op.pair, a, b, modulus), terms)
    return apply(op, *args)


def residue(root: Node, modulus: Node, growths: dict[Node, Growth], known: dict[Node, Node]) -> Node:
    """`root % modulus`, for whole numbers. `known` remembers the work done for this modulus."""
    if not (growth(root, growths).has_residue and growth(modulus, growths).is_exact):
        raise NoResidueError
    for node in _bottom_up(root, lambda node: node in known or growth(node, growths).is_exact):
        known[node] = _reduced(node, [known.get(arg, arg) for arg in node.args], modulus, growths)
    small = known.get(root, root)
    return (
        small
        if root in known and isinstance(small.op, Modular)
        else modular(elementwise.ADD, small, ZERO, modulus)
    )
