"""The data that some worlds explain by a probability mass, and others by a density."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from ppl.distributions.family import Position
from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.analysis.exclusion import are_exclusive
from ppl.graph.analysis.piecewise import Piece
from ppl.graph.node import FALSE, TRUE, Node, apply, as_floats, constant
from ppl.graph.operation import Array, Shape
from ppl.graph.stochastic import FamilyMethod, Observe, family_of, origin_of
from ppl.inference.conjugacy.conditioning.equations import Equation, point_masses
from ppl.inference.conjugacy.conditioning.relaxation import Relaxation, is_finite, typical

_NEIGHBOURS = 4  # observations of one datum in different branches lie close together in the evidence


class Datum(NamedTuple):
    """Arrays of events: that each element is explained by a mass, and that it is by a density.

    Neither holds in a world that does not observe it. `open` is false where no world has the mass.
    """

    of: Node
    by_mass: Node
    by_density: Node
    open: Array
    equation: Equation | None = None


def undecidable(term: Node, reason: str) -> PplError:
    message = f"this value has a mass in some worlds and a density in others, and {reason}"
    hint = "observe it in one statement, under a Mixture, or allow for an error of measurement"
    return PplError(message, origin_of(term).span, hint)


def _any(events: Iterable[Node], shape: Shape) -> Node:
    return build.broadcast(reduce(build.either, events, FALSE), shape)


def _may_hold(event: Node, shape: Shape) -> Array:
    return np.broadcast_to(True if event.sources else event.value != 0, shape).ravel()


def of_equation(equation: Equation, pieces: Sequence[Piece]) -> Datum:
    size, masses, densities = equation.x.size, list[Node](), list[Node]()
    is_open = np.zeros(size, bool)
    for piece, hit in zip(pieces, point_masses(pieces, equation.target)):
        is_open[piece.at] |= _may_hold(hit, piece.at.shape)
        taken = piece.guard if piece.source else build.both(piece.guard, hit)
        (densities if piece.source else masses).append(build.placed(taken, piece.at, size, False))
    by_mass, by_density = (build.both(equation.guard, _any(each, (size,))) for each in (masses, densities))
    return Datum(equation.of, by_mass, by_density, is_open, equation)


def _is_atom(observed: Node) -> Node:
    """Whether the observed value has a mass. A continuous parameter puts none at any one place."""
    family, (_, value, *args) = family_of(observed), observed.args
    if not family.mixed or value.smooth:
        return TRUE if family.discrete else FALSE
    parameters = [typical(own, arg) if arg.smooth else arg for own, arg in zip(family.parameters, args)]
    for end, outermost in ((family.lower_end, -math.inf), (family.upper_end, math.inf)):
        if isinstance(end, Position) and args[end.at].smooth:
            parameters[end.at] = constant(outermost)
    return is_finite(apply(FamilyMethod(family, "log_mass", 1), value, *parameters))


def _name(observed: Node) -> str:
    """Of the variable that is observed; empty for a literal or a formula."""
    name = origin_of(observed).name
    return name if name.isidentifier() else ""


def _are_alternatives(a: Node, b: Node) -> bool:
    """For observations of equal values. Two single numbers with different names are equal by chance."""
    differ = a.size == 1 and _name(a) and _name(b) and _name(a) != _name(b)
    return not differ and are_exclusive(a.args[0], b.args[0])


def _alternatives(observations: Sequence[Node]) -> list[list[Node]]:
    """Groups that observe the same values in branches that exclude each other."""
    groups: dict[Hashable, list[list[Node]]] = defaultdict(list)
    turns: Counter[Hashable] = Counter()
    for each in observations:
        value = each.args[1]
        key = each.size, value if value.sources else (as_floats(value.value) + 0.0).tobytes()
        # A statement's nth round in one branch goes with the nth in the other.
        turn = turns[key, origin_of(each).span]
        turns[key, origin_of(each).span] += 1
        near = groups[key][turn : turn + 1] + groups[key][-_NEIGHBOURS:]
        group = next((g for g in near if all(_are_alternatives(each, other) for other in g)), None)
        if group is None:
            groups[key].append([each])
        else:
            group.append(each)
    return [group for alike in groups.values() for group in alike]


def _refuse_partial_matches(unmatched: Sequence[Node]) -> None:
    by_name: dict[str, tuple[list[Node], list[Node]]] = defaultdict(lambda: ([], []))
    for each in unmatched:
        if _name(each) and not each.args[1].sources:
            by_name[_name(each)][family_of(each).discrete].append(each)
    for densities, masses in by_name.values():
        for a, b in product(densities[:_NEIGHBOURS], masses[:_NEIGHBOURS]):
            overlap = a.size != b.size and np.isin(a.args[1].value, b.args[1].value).any()
            if overlap and are_exclusive(a.args[0], b.args[0]):
                raise undecidable(a, "the branches observe it in parts of different sizes")


def of_observations(terms: Sequence[Node], relaxation: Relaxation) -> list[Datum]:
    """A branch that observes nothing, or other data, is no rival to one that observes these."""
    observations = [each for each in terms if isinstance(each.op, Observe)]
    observations = [each for each in observations if each.args[0].sources or family_of(each).mixed]
    families = [family_of(each) for each in observations]
    if not any(family.mixed for family in families) and len({family.discrete for family in families}) < 2:
        return []
    groups, data = _alternatives(observations), []
    _refuse_partial_matches([group[0] for group in groups if len(group) == 1])
    for group in groups:
        atoms, shape = [_is_atom(each) for each in group], group[0].shape
        if len(group) == 1 and not atoms[0].sources:
            continue
        masses, densities, is_open = list[Node](), list[Node](), np.zeros(group[0].size, bool)
        for each, atom in zip(group, atoms):
            is_open |= _may_hold(atom, each.shape) & _may_hold(relaxation.support(each), each.shape)
            for events, holds in ((masses, atom), (densities, build.negation(atom))):
                events.append(
                    build.reshape(build.broadcast(build.both(each.args[0], holds), each.shape), shape)
                )
        datum = Datum(group[-1], _any(masses, shape), _any(densities, shape), is_open)
        if is_open.any() and not datum.by_density.always(0):
            data.append(datum)
    return data
