"""The outputs of a recursion that only add up those of its calls. They are solved for as rewards."""

import math
from collections.abc import Mapping, Sequence
from copy import copy

from ppl.graph import build
from ppl.graph.node import ONE, ZERO, Node
from ppl.graph.operation import Kind
from ppl.graph.ops import elementwise
from ppl.graph.procedure import HEADER, Output, Procedure, Type, callee, summands
from ppl.graph.traverse import Substitution, ancestors, dependence

_Place = tuple[Procedure, int]  # one of its outputs

_SUMS = (elementwise.ADD, elementwise.ADD_OUTCOMES, elementwise.SUBTRACT)


def _output_of(node: Node, members: Sequence[Procedure]) -> _Place | None:
    called = callee(node.args[0]) if isinstance(node.op, Output) else None
    if called is None or called not in members or not isinstance(node.op, Output):
        return None
    return called, called.starts.index(node.op.start - HEADER)


def additive_outputs(members: Sequence[Procedure]) -> dict[Procedure, int]:
    """The output of each, if any, that only adds up those of its calls, as `1 + size() + size()` does."""
    calls = dependence(lambda node: _output_of(node, members) is not None)
    links, adding = {}, []
    for procedure in members:
        for place, node in enumerate(procedure.outputs):
            added = [] if node.shape or node.kind == Kind.BOOL else _spine(node)
            links[procedure, place] = {found for each in added if (found := _output_of(each, members))}
            if any(each.op in _SUMS and calls(each) for each in added):
                adding.append((procedure, place))
    chosen = _with_linked(set(adding), links)
    additive = dict(chosen)
    varies = dependence(lambda node: _output_of(node, members) in chosen)
    for procedure in members:
        own = procedure.outputs[additive[procedure]] if procedure in additive else None
        parts = [] if own is None else summands(own, varies)
        others = [each for each in procedure.roots if each is not own]
        if (
            parts is None
            or any(_output_of(each, members) not in chosen for each in parts)
            or any(map(varies, others))
        ):
            return {}
    return additive if len(additive) == len(chosen) else {}


def _with_linked(chosen: set[_Place], links: Mapping[_Place, set[_Place]]) -> set[_Place]:
    """With all the outputs that are made of these, or that these are made of."""
    groups = [{own, *linked} for own, linked in links.items()]
    while True:
        grown = chosen.union(*(group for group in groups if group & chosen))
        if grown == chosen:
            return chosen
        chosen = grown


def _spine(node: Node) -> list[Node]:
    """The sums and choices at the top of a node, and what they are made of."""
    found = {node: None}
    pending = [node]
    for each in pending:
        if each.op in (*_SUMS, elementwise.SELECT):
            fresh = [arg for arg in each.args[each.op is elementwise.SELECT :] if arg not in found]
            found.update(dict.fromkeys(fresh))
            pending += fresh
    return list(found)


def with_increment(procedure: Procedure, additive: dict[Procedure, int]) -> Procedure:
    """Its additive output is only what it adds itself. One more says if it fails to add each call once."""
    own = procedure.outputs[additive[procedure]] if procedure in additive else ZERO
    results = [
        each
        for each in ancestors([own], set(procedure.inputs))
        if _output_of(each, list(additive)) in list(additive.items())
    ]

    def given(one: Node | None) -> Node:
        substitution = Substitution({each: ONE if each.args[0] is one else ZERO for each in results})
        substitution.known.update({each: each for each in [*procedure.inputs, *procedure.calls]})
        return substitution(own)

    increment, changed = given(None), copy(procedure)
    sites = [call for call in procedure.calls if callee(call) in additive]
    miscounts = [build.negation(build.equal(given(call), increment + call.args[0])) for call in sites]
    outputs = [increment if each is own else each for each in procedure.outputs]
    changed.outputs = [*outputs, build.add_all(miscounts)]
    changed.types = [*procedure.types, Type((), Kind.INT, (0, math.inf), False)]
    return changed
