"""A gap in the data drops only its own row from an observation.

The graph knows which elements rest on missing data, but not on whose. So an operation that spreads a gap to
other elements says so in `spread_gap`. That stays set while the enclosing expressions have gaps, is kept
beside a name that is bound to the result, and makes it an error to observe the result.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import TypeGuard

from ppl.errors import PplError
from ppl.graph.node import constant
from ppl.interpreter.context import Loop, in_row
from ppl.interpreter.execution.assignment import assign, is_update_at_a_draw, update_member
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.scope import Scope
from ppl.interpreter.values.arrays import maybe_tensor
from ppl.interpreter.values.inputs import CONSTANTS, MISSING
from ppl.interpreter.values.types import UNBOUND, Tensor, Value, is_random
from ppl.syntax import tree
from ppl.syntax.names import names_read, target_names


def traced(run: Interpreter, node: tree.Expression) -> tuple[Value, str | None]:
    """An expression's value, and what has spread a gap in it."""
    outer, run.spread_gap = run.spread_gap, None
    try:
        return run.evaluate(node), run.spread_gap
    finally:
        run.spread_gap = outer


def observed(run: Interpreter, node: tree.Expression) -> Value:
    value, spread = traced(run, node)
    tensor = None if spread is None else maybe_tensor(value)
    if tensor is None or tensor.node.missing is None:
        return value
    if not run.reached(Tensor(constant(tensor.node.missing), tensor.depth)).node.always(0):
        raise PplError(
            f"this observation would be left out, with the data that is there, because {spread}",
            hint="reductions take skip_missing=true, and x[not is_missing(x)] has no gaps",
        )
    return value


def is_one_gap(tensor: Tensor) -> bool:
    return tensor.node.missing is not None and not tensor.shape


def remember(run: Interpreter, names: Iterable[str], spread: str | None, whole: bool = True) -> None:
    """After these names, or some of their members, have been bound in the current scope."""
    run.has_spread_gaps |= spread is not None
    for name in names:
        if spread is not None or (whole and run.scope.facts(("spread", name))):
            run.scope.bind(("spread", name), frozenset([spread] if spread else []))


def recall(run: Interpreter, name: str) -> None:
    scope: Scope | None = run.scope
    while scope is not None and name not in scope.names:
        scope = scope.parent
    if scope is not None and run.spread_gap is None:
        run.spread_gap = min(scope.facts(("spread", name)), default=None)


def run_assignment(run: Interpreter, statement: tree.Assign) -> None:
    target = statement.target
    if type(target) is tree.Index and is_update_at_a_draw(statement.value, target, run):
        update_member(run, target, statement.value)
        return
    outer, run.spread_gap = run.spread_gap, None  # as `traced` does, but this is the commonest statement
    value = run.evaluate(statement.value)
    spread: str | None = run.spread_gap
    run.spread_gap = outer
    is_incomplete = type(value) is Tensor and value.node.missing is not None
    if is_incomplete and spread is None and _adds_up_rounds(run, statement, value):
        spread = f"the loop's running `{target_names(target)[0]}` met the missing value{run.latest_gap}"
    assign(run, target, value)
    if spread is not None or run.has_spread_gaps:
        remember(run, target_names(target), spread, whole=not isinstance(target, tree.Index))


def _gap_count(value: object) -> int:
    return int(value.node.missing.sum()) if type(value) is Tensor and value.node.missing is not None else 0


def _adds_up_rounds(run: Interpreter, statement: tree.Assign, value: Value) -> bool:
    loops = [loop for loop in run.enclosing if statement in _recurrences(loop)]
    if not loops or not isinstance(statement.target, tree.Name):
        return bool(loops)
    # To refine an array, or one row's value in an inner loop, spreads none of the gaps that it began with.
    is_refinement = (isinstance(value, Tensor) and value.ndim > 0) or loops[0] is not run.enclosing[0]
    return not is_refinement or _gap_count(value) > _gap_count(run.scope.find(statement.target.name))


def _names_bound(loop: Loop) -> set[str]:
    binders = (
        n for n in loop.descendants() if isinstance(n, tree.Draw | tree.Assign | tree.For | tree.Clause)
    )
    return {name for binder in binders for name in target_names(binder.target)}


@lru_cache(maxsize=256)
def _recurrences(loop: Loop) -> set[tree.Assign]:
    """The assignments whose value rests on what their own name held in an earlier round."""
    counters = set(target_names(loop.target)) if isinstance(loop, tree.For) else set()
    origins = {name: {name} for name in _names_bound(loop) if name not in counters}
    assignments = [node for node in loop.descendants() if isinstance(node, tree.Assign)]
    # x[i] is the round's own member, unless the loop also binds other members of x, such as x[i + 1].
    shifted = {
        name
        for each in assignments
        if not _is_own_member(each.target, counters)
        for name in target_names(each.target)
    }
    found, body = set(), () if isinstance(loop, tree.Comprehension) else loop.body
    for each in sorted(assignments, key=lambda node: node.span.start):
        nodes = each.value.descendants()
        own = {node.base for node in nodes if _is_own_member(node, counters)}
        reads = {n.name for n in nodes if isinstance(n, tree.Name) and (n not in own or n.name in shifted)}
        sources = {origin for name in reads for origin in origins.get(name, ())}
        for name in target_names(each.target):
            if name in sources:
                found.add(each)
            is_replaced = isinstance(each.target, tree.Name) and each in body
            origins[name] = sources if is_replaced else sources | origins.get(name, set())
    return found


def _is_own_member(node: tree.Syntax, counters: set[str]) -> TypeGuard[tree.Index]:
    indices = node.indices if isinstance(node, tree.Index) else ()
    return any(isinstance(index, tree.Name) and index.name in counters for index in indices)


@lru_cache(maxsize=256)
def _varies(operand: tree.Expression, loop: Loop) -> bool:
    is_inside = operand in set(loop.descendants())
    return not is_inside or not names_read(operand).isdisjoint(_names_bound(loop))


def note_shared(run: Interpreter, result: Tensor, *operands: tuple[tree.Expression, Value]) -> None:
    """For an operator's result with gaps: was one gap broadcast over all rows, or all rounds of a loop?"""
    for node, value in operands:
        if not (type(value) is Tensor and value.node.missing is not None):
            continue
        rows = value.shape[:1] if value.ndim == result.ndim else ()
        is_broadcast = result.shape[:1] not in ((), (1,), rows)
        in_loop = run.enclosing and not (value.shape or _varies(node, run.enclosing[0]))
        if is_broadcast or (in_loop and any(_varies(other, run.enclosing[0]) for other, _ in operands)):
            if value.node.ndim:
                run.note_spread(f"`{node.span.text}`, which every row shares,", value)
            elif run.spread_gap is None:
                place = run.latest_gap if isinstance(node, tree.Index) else ""
                run.spread_gap = f"`{node.span.text}`, which every row shares, is missing{place}"


def note_total(run: Interpreter, node: tree.Binary, result: Tensor) -> None:
    """For a result with gaps. `y[0] + y[1]` is a total, unless a loop makes one such sum for each row."""
    if node.operator != "+" or result.shape or run.enclosing or run.spread_gap is not None:
        return
    left, right = _rows_read(node.left), _rows_read(node.right)
    if any(name == other and row != other_row for name, row in left for other, other_row in right):
        run.spread_gap = f"`{node.span.text}` met the missing value{run.latest_gap}"


def _rows_read(expression: tree.Expression) -> set[tuple[str, str]]:
    """Each indexed name with its first index, as they are written."""
    reads = (node for node in expression.descendants() if isinstance(node, tree.Index) and node.indices)
    return {(read.base.name, read.indices[0].span.text) for read in reads if isinstance(read.base, tree.Name)}


def note_element(run: Interpreter, base: Value, indices: Iterable[object]) -> None:
    """For an indexing whose result has gaps."""
    indices = list(indices)
    whole = tuple(index for index in indices if type(index) is int)
    if whole and len(whole) == len(indices):
        run.latest_gap = in_row(whole)
    if any(map(is_random, indices)) and (array := maybe_tensor(base)) is not None:
        run.note_spread("a random index", array)


def refuse_comparison_with_missing(run: Interpreter, node: tree.Comparison) -> None:
    """`x == missing` would itself be missing, whatever x is."""
    written, last = list(node.operands), node.operands[-1]
    if "in" in node.operators[-1] and isinstance(last, tree.ArrayLiteral | tree.TupleLiteral):
        written += last.items
    for name in (each.name for each in written if isinstance(each, tree.Name)):
        if (
            CONSTANTS.get(name) is MISSING
            and run.scope.find(name) is UNBOUND
            and name not in run.inputs.supplied
        ):
            raise PplError(
                f"a comparison with `{name}` does not test for a gap: write is_missing(x)", node.span
            )
