"""`do(x = v)`: the program is run again up to the query, with x's latest binding overridden."""

from collections.abc import Callable, Sequence

from ppl.errors import PplError, did_you_mean
from ppl.graph.node import CONTINUOUS, DISCRETE, ESTIMATED, Node, apply
from ppl.graph.operation import Array, Bounds, Kind, Operand, Operation
from ppl.graph.stochastic import Draw
from ppl.graph.traverse import Substitution, ancestors
from ppl.interpreter.execution.assignment import member_key
from ppl.interpreter.interpreter import Interpreter
from ppl.interpreter.intervention import DoAssignment, Intervention
from ppl.interpreter.scope import Marker, Scope
from ppl.interpreter.shared_draws import SharedDraws
from ppl.interpreter.values.distributions import map_tensors
from ppl.interpreter.values.templates import UntraceableError, filled, nodes_for, tensors_of
from ppl.interpreter.values.types import DistributionValue, Partial, Value, as_keys
from ppl.queries.context import leaves
from ppl.queries.sampled_inputs import nodes_in
from ppl.syntax import tree
from ppl.syntax.names import target_names

Replay = Callable[[Intervention], Interpreter]
_OTHER_WORLD = Partial(False, None, "it was drawn on the other side of do(...); use the variable's own name")


def is_intervention(condition: tree.Expression) -> bool:
    return isinstance(condition, tree.Call) and condition.function == "do"


class _StandIn(Operation):
    """A random value of the query's own run. It marks what depends on a variable that is set to it."""

    name = "stand-in"
    rational = True

    def kind(self, args: Sequence[Operand]) -> Kind:
        return args[0].kind

    def bounds(self, args: Sequence[Operand]) -> Bounds:
        return args[0].bounds

    def value(self, *args: Array) -> Array:
        return args[0]


def intervened(run: Interpreter, conditions: Sequence[tree.Expression], replay: Replay) -> Interpreter:
    assignments: dict[DoAssignment, tree.Keyword] = {}
    for call in conditions:
        assert isinstance(call, tree.Call)
        if call.arguments or call.conditions or not call.keywords:
            raise PplError("do(...) sets variables to values", call.span, "write do(x = 1), with a single =")
        assignments |= {_assignment(run, keyword): keyword for keyword in call.keywords}
    random = {each: keyword for each, keyword in assignments.items() if _is_random(each.value)}
    for each, keyword in random.items():
        try:
            each.value = _marked(each.value)
        except UntraceableError:
            raise _unshared(keyword) from None
    other = _overriding(run, assignments, replay)
    if not random:
        return other
    shared = _settle_values(other, random, run.scope)
    final = replay(Intervention(list(assignments), shared))
    if not shared.are_in_place(final.sites):
        raise _unshared(next(iter(random.values())))
    return final


def holds_draws(value: Value) -> bool:
    return any(node.sources & (DISCRETE | CONTINUOUS) for node in nodes_in(value))


def local_constants(scope: Scope, top: Scope) -> Scope:
    """A scope's own names, for another run of the program. Its random values mean nothing there."""
    copy = Scope(top)
    while scope.parent is not None:
        for name, value in scope.names.items():
            if not isinstance(value, Marker | frozenset):
                copy.names.setdefault(name, _OTHER_WORLD if holds_draws(value) else value)
        scope = scope.parent
    return copy


def _is_random(value: Value) -> bool:
    return any(leaf.node.sources for leaf in leaves(value))


def _marked(value: Value) -> Value:
    return filled(value, (apply(_StandIn(), tensor.node) for tensor in tensors_of(value)))


def _overriding(
    run: Interpreter, assignments: dict[DoAssignment, tree.Keyword], replay: Replay
) -> Interpreter:
    pending = list(assignments)
    while True:
        # Setting one variable may change which branches bind the later ones.
        intervention = Intervention(list(assignments))
        other = replay(intervention)
        if not pending:
            return other
        reaching = {assignment: intervention.reaching(other, assignment) for assignment in pending}
        first = min(pending, key=lambda assignment: reaching[assignment][1])
        first.overridden = reaching[first][0]
        if not first.overridden:
            hint = did_you_mean(first.name, [name for name in run.top.names if isinstance(name, str)])
            raise PplError(
                f"do(...) can set only what the program binds, and `{first.name}` is not",
                assignments[first].span,
                hint,
            )
        pending.remove(first)


def _settle_values(other: Interpreter, random: dict[DoAssignment, tree.Keyword], scope: Scope) -> SharedDraws:
    """Give each assignment its value in a run that had stand-ins, and hand on the draws that they rest on.

    A value may be written further down the program than its variable, so it cannot be had in one run.
    """
    sites, other.scope = list(other.sites), local_constants(scope, other.top)
    values = {each: other.evaluate(keyword.value) for each, keyword in random.items()}
    stand_ins = {each: [tensor.node for tensor in tensors_of(each.value)] for each in random}
    settled: dict[Node, Node] = {}
    substitution, pending = Substitution(settled), dict(random)
    while pending:
        unsettled = {node for each in pending for node in stand_ins[each] if node.sources}
        ready = [each for each in pending if unsettled.isdisjoint(ancestors(nodes_in(values[each])))]
        if not ready:
            first, keyword = next(iter(pending.items()))
            raise PplError(
                f"do(...) cannot set `{first.name}` to a value that depends on it", keyword.value.span
            )
        for each in ready:
            settled |= _in_place_of(each.value, values[each], pending.pop(each))
            each.value = map_tensors(values[each], lambda tensor: tensor.like(substitution(tensor.node)))
    made = {site.draw for site in other.sites}
    for each, keyword in random.items():
        under = ancestors(nodes_in(values[each]), known=settled)
        if any(isinstance(node.op, Draw) and node not in made for node in under):
            raise _unshared(keyword)
    return SharedDraws(
        sites, {site.draw: substitution(site.draw) for site in sites if site.draw in substitution.known}
    )


def _in_place_of(stand_in: Value, value: Value, keyword: tree.Keyword) -> dict[Node, Node]:
    try:
        marks = [tensor.node for tensor in tensors_of(stand_in)]
        nodes = nodes_for(stand_in, value)
    except UntraceableError:
        raise _unshared(keyword) from None
    return {mark: node for mark, node in zip(marks, nodes) if isinstance(mark.op, _StandIn)}


def _unshared(keyword: tree.Keyword) -> PplError:
    return PplError(
        "do(...) cannot follow this random value back through the program",
        keyword.value.span,
        "make it of draws that are outside random loops, recursion and Infer",
    )


def _assignment(run: Interpreter, keyword: tree.Keyword) -> DoAssignment:
    target, value = keyword.target, run.evaluate(keyword.value)
    if not isinstance(target, tree.Name | tree.Index) or not target_names(target):
        raise PplError("do(...) needs a variable or a member on the left", target.span)
    if isinstance(value, DistributionValue):
        raise PplError(
            "do(...) needs a value, but this is a distribution", keyword.value.span, "use sample(...)"
        )
    if any(leaf.node.sources & ESTIMATED for leaf in leaves(value)):
        raise PplError("do(...) cannot take a sampled answer, whose error would be lost", keyword.value.span)
    key = tuple(as_keys(member_key(run, target)) or ()) if isinstance(target, tree.Index) else None
    if key == ():
        raise PplError(
            "do(...) cannot set a member whose index is random",
            target.span,
            "set the whole array, to where(...) of values that do not depend on it",
        )
    if key is not None:
        run.evaluate(target)
    return DoAssignment(target_names(target)[0], key, value)
