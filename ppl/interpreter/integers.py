"""Operators whose result depends on the last digits of whole numbers that may be beyond 2^53.

They are exact where residues can be had. Otherwise a check refuses a rounded number that would decide.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

import numpy as np

from ppl.graph import build
from ppl.graph.node import EXACT_INTEGERS, Node, apply, constant
from ppl.graph.operation import Kind
from ppl.graph.ops import elementwise, structural
from ppl.graph.ops.identities import same
from ppl.graph.traverse import draws_under
from ppl.interpreter.context import Context
from ppl.interpreter.modular import SHALLOW, Growth, NoResidueError, Quotient, growth, modular, residue
from ppl.interpreter.values.arrays import aligned, lifted
from ppl.interpreter.values.types import Tensor, UnrollNeededError

# Numbers are compared by their residues modulo this prime: the fingerprints of Karp and Rabin (1987).
_PRIME = constant(2**48 - 59)
_ROUND_OFF = 2.0**-47  # relative; some dozens of roundings
_RELIABLE = 1 / _ROUND_OFF  # below this, such round-off cannot change a whole number
_SMALL_GAP = 2.0**32  # a residue is this small by chance once in 30,000 times
_NEGLIGIBLE = 1e-9  # the probability of a tail in which the last digits may be wrong
_HEAVY_CANCELLATION = 2.0**-20  # a difference this small beside its terms has under ten good digits
_COARSE_MEAN = 2.0**36  # a mean this large is rounded by 1e-5, whose square would show in a variance
_MOST_RANKED = 100  # elements that are all compared with each other
_KEEP_WHOLE = (elementwise.ADD_OUTCOMES, elementwise.NEGATE, elementwise.MULTIPLY, elementwise.POWER)
_HINT = "take remainders as you go, or use --fractions, which keeps whole numbers exact"

Order = Callable[[Node, Node], Node]


def _growths(context: Context, a: Tensor, b: Tensor) -> tuple[Growth, Growth] | None:
    """None if the plain operation is right as it is."""
    x, y = a.node, b.node
    if context.fractions or x.smooth or y.smooth or not (x.sources or y.sources):
        return None
    if max(-x.bounds[0], x.bounds[1], -y.bounds[0], y.bounds[1]) < EXACT_INTEGERS:
        return None
    growths = growth(x, context.growths), growth(y, context.growths)
    return None if all(each.is_exact for each in growths) else growths


def _are_whole(a: Tensor, b: Tensor) -> bool:
    return max(a.node.kind, b.node.kind) < Kind.REAL


def _residue(context: Context, x: Tensor, modulus: Node = _PRIME) -> Tensor:
    if x.depth and modulus.shape:
        raise UnrollNeededError
    return x.like(residue(x.node, modulus, context.growths, context.residues.setdefault(modulus, {})))


def _size(x: Node) -> Node:
    return apply(elementwise.ABSOLUTE, x)


def _are_close(a: Node, b: Node) -> Node:
    return apply(elementwise.AT_MOST, _size(a - b), _ROUND_OFF * _size(a))


def _gap(a: Node, b: Node, residue_a: Node, residue_b: Node) -> tuple[Node, Node]:
    """Where a and b are too close for floats but their residues tell a - b, and that difference."""
    half = _PRIME.bounds[0] // 2
    difference = modular(elementwise.SUBTRACT, residue_a + int(half), residue_b, _PRIME) - int(half)
    is_told = build.either(
        build.less(_ROUND_OFF * _size(a), half / 2), build.less(_size(difference), _SMALL_GAP)
    )
    return build.both(_are_close(a, b), is_told), difference


def require_nearly_always(context: Context, holds: Tensor, message: str, hint: str) -> None:
    """It may fail far out in a tail."""
    made = len(context.checks)
    context.require(holds, message, hint)
    context.checks[made:] = [check._replace(tolerance=_NEGLIGIBLE) for check in context.checks[made:]]


def _require_digits(context: Context, is_decided: Tensor, symbol: str) -> None:
    message = f"`{symbol}` needs the last digits of a random number that can be too large to keep them"
    require_nearly_always(context, is_decided, message, _HINT)


def _as_whole(node: Node, depth: int = SHALLOW) -> Node:
    """A short expression such as `2.0^n` as an integer, if only the spelling of a constant makes it real."""
    if node.kind < Kind.REAL or node.missing is not None:
        return node
    if node.value is not None:
        is_whole = np.all((np.abs(node.value) < EXACT_INTEGERS) & (node.value % 1 == 0))
        return constant(node.value, Kind.INT) if is_whole else node
    if not depth or node.op not in _KEEP_WHOLE:
        return node
    return apply(
        node.op if node.op is not elementwise.ADD_OUTCOMES else elementwise.ADD,
        *(_as_whole(arg, depth - 1) for arg in node.args),
    )


def remainder(context: Context, a: Tensor, b: Tensor) -> Tensor:
    growths = _growths(context, a, b)
    if growths is not None and not growths[0].is_exact:
        if b.depth:
            raise UnrollNeededError
        plain = context.compute(elementwise.REMAINDER, a, b)  # which refuses shapes that do not match
        with suppress(NoResidueError):
            dividend, divisor = a.like(_as_whole(a.node)), b.like(_as_whole(b.node))
            if _are_whole(dividend, divisor):
                return _residue(context, dividend, divisor.node)
        _require_digits(context, a.like(build.less(_size(a.node), _RELIABLE)), "%")
        return plain
    return context.compute(elementwise.REMAINDER, a, b)


def signed_sum(context: Context, symbol: str, a: Tensor, b: Tensor, plain: Tensor) -> Tensor:
    """`a + b` or `a - b`, which is `plain` unless the digits that floats keep may cancel.

    Long expressions of separate draws are left alone: they come close only by chance.
    """
    growths = _growths(context, a, b) if plain.node.kind == Kind.INT else None
    if growths is None or any(each.is_exact for each in growths):
        return plain
    b = b if symbol == "-" else b.like(-b.node)
    (lowest_a, highest_a), (lowest_b, highest_b) = a.node.bounds, b.node.bounds
    if lowest_a >= 0 >= highest_b or lowest_b >= 0 >= highest_a:
        return plain
    draws_a, draws_b = set(draws_under([a.node])), set(draws_under([b.node]))
    is_short = len(draws_a | draws_b) <= 2 and all(g.has_residue and g.depth <= SHALLOW for g in growths)
    if not is_short and draws_a and draws_b and draws_a.isdisjoint(draws_b):
        return plain
    is_right = lifted(_keeps_digits, a, plain)
    if is_short:
        with suppress(NoResidueError):
            nodes, depth = aligned([a, b, _residue(context, a), _residue(context, b)])
            is_told, gap = (Tensor(each, depth) for each in _small_gap(*nodes))
            is_right = lifted(build.either, is_right, is_told)
            plain = lifted(build.where, is_told, gap, plain)
    _require_digits(context, is_right, symbol)
    return plain


def accumulated(context: Context, name: str, linear: Callable[..., Tensor], *operands: Tensor) -> Tensor:
    """A sum along an axis, or of products, whose terms may cancel as those of `signed_sum` do.

    Terms with a draw each are left alone, as they are there.
    """
    plain, zero = linear(*operands), Tensor(constant(0))
    if plain.node.kind != Kind.INT or all(each.node.bounds[0] >= 0 for each in operands):
        return plain
    if _growths(context, plain, zero) is None:
        return plain
    if _draw_count(*operands) >= max(3, *(each.node.size for each in operands)):
        return plain
    size = linear(*(each.like(_size(each.node)) for each in operands))
    is_right = lifted(_keeps_digits, size, plain)
    with suppress(NoResidueError):
        (large, total, small), depth = aligned([size, plain, _residue(context, plain)])
        is_told, gap = (Tensor(each, depth) for each in _small_gap(large, large - total, small, zero.node))
        is_right = lifted(build.either, is_right, is_told)
        plain = lifted(build.where, is_told, gap, plain)
    _require_digits(context, is_right, name)
    return plain


def _draw_count(*arrays: Tensor) -> int:
    return sum(each.size for each in draws_under([array.node for array in arrays]))


def _share_a_draw(a: Tensor, b: Tensor) -> bool:
    return not set(draws_under([a.node])).isdisjoint(draws_under([b.node]))


def _are_apart(a: Node, b: Node) -> Node:
    """Whether floats tell which is the greater."""
    return build.either(build.less(_size(a), _RELIABLE), build.negation(_are_close(a, b)))


def _keeps_digits(term: Node, total: Node) -> Node:
    is_large = apply(elementwise.AT_MOST, _HEAVY_CANCELLATION * _size(term), _size(total))
    return build.either(build.less(_size(term), EXACT_INTEGERS), is_large)


def _small_gap(a: Node, b: Node, residue_a: Node, residue_b: Node) -> tuple[Node, Node]:
    """Like `_gap`, but also wherever the difference is surely small enough to be its own residue."""
    is_told, gap = _gap(a, b, residue_a, residue_b)
    is_small = build.less(_size(a - b) + _ROUND_OFF * _size(a), _PRIME.bounds[0] // 2)
    return build.either(is_told, is_small), gap


def quotient(context: Context, a: Tensor, b: Tensor) -> Tensor:
    """`a // b`. Round-off must not carry a quotient that is whole, or nearly, to the wrong side."""
    plain = context.compute(elementwise.FLOOR, context.compute(elementwise.DIVIDE, a, b))
    growths = _growths(context, a, b) if _are_whole(a, b) else None
    if growths is None or growths[0].is_exact:
        return plain
    if not all(each.has_residue for each in growths):
        if _are_short(growths) and _share_a_draw(a, b):
            is_decided = lifted(lambda x, y: _are_apart(x, apply(elementwise.ROUND, x / y) * y), a, b)
            _require_digits(context, is_decided, "//")
        return plain
    if b.depth:
        raise UnrollNeededError

    def by_residues(x: Node, y: Node, residue_x: Node, residue_y: Node) -> Node:
        nearest = apply(elementwise.ROUND, x / y)
        is_told, gap = _gap(
            x, nearest * y, residue_x, modular(elementwise.MULTIPLY, nearest, residue_y, _PRIME)
        )
        return build.where(is_told, nearest - build.less(gap * y, 0), apply(elementwise.FLOOR, x / y))

    try:
        if growths[1].is_exact:
            return lifted(partial(apply, Quotient()), a, b, _residue(context, a, b.node))
        exact = lifted(by_residues, a, b, _residue(context, a), _residue(context, b))
    except NoResidueError:
        return plain
    return exact.like(build.maximum(exact.node, 0)) if plain.node.bounds[0] >= 0 else exact


def equal(context: Context, a: Tensor, b: Tensor) -> Tensor:
    plain = lifted(build.equal, a, b)
    growths = _growths(context, a, b) if _are_whole(a, b) and not plain.node.always(0) else None
    if growths is None:
        return plain
    both_large = not any(each.is_exact for each in growths)
    if both_large or any(each.cancels and each.depth <= SHALLOW for each in growths):
        with suppress(NoResidueError):
            return lifted(build.equal, _residue(context, a), _residue(context, b))
    if both_large:
        _require_digits(context, lifted(_are_apart, a, b), "==")
    return plain


def _are_short(growths: Iterable[Growth]) -> bool:
    """Whether all may be rounded, and none is a long chain, whose copy or check would be costly."""
    return all(not each.is_exact and each.depth <= SHALLOW for each in growths)


def _order_by_residues(context: Context, order: Order, a: Tensor, b: Tensor) -> Tensor:
    def by_residues(x: Node, y: Node, residue_x: Node, residue_y: Node) -> Node:
        is_told, gap = _gap(x, y, residue_x, residue_y)
        return build.where(is_told, order(gap, constant(0)), order(x, y))

    return lifted(by_residues, a, b, _residue(context, a), _residue(context, b))


def ordered(context: Context, symbol: str, order: Order, a: Tensor, b: Tensor) -> Tensor:
    """`a < b` or `a <= b`. Short expressions are told apart however close they are, or are refused.

    Those of many separate draws are left alone, as in `signed_sum`.
    """
    plain = lifted(order, a, b)
    growths = _growths(context, a, b) if _are_whole(a, b) else None
    if growths is None or not _are_short(growths):
        return plain
    is_shared = _share_a_draw(a, b)
    if all(each.has_residue for each in growths) and (is_shared or len(draws_under([a.node, b.node])) <= 2):
        return _order_by_residues(context, order, a, b)
    if is_shared:
        _require_digits(context, lifted(_are_ordered, a, b), symbol)
    return plain


def _are_ordered(a: Node, b: Node) -> Node:
    """`max(x, y)` may tie with `x` by being it, so there it is `x` and `y` that must be apart."""
    for extreme, other in ((a, b), (b, a)):
        is_extreme = extreme.op in (elementwise.MINIMUM, elementwise.MAXIMUM)
        if is_extreme and any(same(other, each) for each in extreme.args):
            return _are_apart(*extreme.args)
    return _are_apart(a, b)


def sort_keys(context: Context, name: str, x: Tensor) -> Tensor:
    """Numbers in the same order along the last axis, of which floats confuse no two: ranks, if need be.

    Many elements with a draw each are left alone, since their ranks would tie all those draws together.
    """
    width = x.shape[-1]
    growths = _growths(context, x, x) if _are_whole(x, x) and width > 1 else None
    if growths is None or not _are_short(growths):
        return x
    has_a_draw_each = _draw_count(x) >= x.node.size
    if growths[0].has_residue and width <= (3 if has_a_draw_each else _MOST_RANKED):
        with suppress(NoResidueError):
            others, own = x.reshaped((*x.shape[:-1], 1, width)), x.reshaped((*x.shape, 1))
            return x.like(build.total(_order_by_residues(context, build.less, others, own).node, 1))
    if has_a_draw_each:
        return x
    rising, places = context.compute(structural.Sort(), x), build.positions(x.shape)
    apart = lifted(_are_apart, rising.taken(places[..., :-1]), rising.taken(places[..., 1:]))
    _require_digits(context, apart, name)
    return x


def has_coarse_mean(context: Context, x: Tensor) -> bool:
    """Whether these whole numbers may be so large and close that their rounded mean loses their differences.

    Elements of separate draws come close only by chance, unless all are surely large.
    """
    node, (lower, upper) = x.node, x.node.bounds
    if node.kind != Kind.INT or node.smooth or context.fractions:
        return False
    if max(lower, -upper) >= _COARSE_MEAN:
        return True
    may_be_large = _COARSE_MEAN <= max(-lower, upper) < np.inf or not growth(node, context.growths).is_exact
    return may_be_large and _have_a_common_draw(x)


def _have_a_common_draw(x: Tensor) -> bool:
    """Where the elements are not listed one by one, that is taken from their outnumbering the draws."""
    if x.node.ndim > 1 or not isinstance(x.node.op, structural.Join):
        return _draw_count(x) < x.node.size
    draws = [
        set(draws_under([part]))
        for part in x.node.args
        if part.sources or max(map(abs, part.bounds)) < _COARSE_MEAN
    ]
    return bool(draws and set.intersection(*draws))
