"""Evidence that a `min` or a `max` has a value: one of its draws has it, and the others lie beyond."""

import math
from collections.abc import Sequence

import numpy as np

from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.analysis.comparisons import HIGHEST, LOWEST
from ppl.graph.analysis.monotone import monotone
from ppl.graph.analysis.piecewise import Piece, Piecewise, without_zero_scales
from ppl.graph.node import CONTINUOUS, TRUE, Node, apply, constant
from ppl.graph.ops import elementwise
from ppl.graph.stochastic import Draw, FamilyMethod, condition_like, draw, family_of, observation, origin_of
from ppl.inference.conjugacy.conditioning.equations import Equation, point_masses
from ppl.inference.conjugacy.conditioning.pinning import redrawn, with_elements
from ppl.inference.conjugacy.conditioning.truncation import within
from ppl.inference.conjugacy.rewriting import factor, is_a


def attained(
    equation: Equation, values: Node, least: bool, finder: Piecewise, frozen: set[Node]
) -> tuple[dict[Node, Node], list[Node]]:
    """Replacements and terms, for a matrix of values with a row for each equation.

    Which value is the extreme becomes a discrete draw.
    """
    rows, count = values.shape
    target = build.broadcast(build.unsqueeze(equation.target), values.shape)
    pieces = without_zero_scales(finder.of(values))
    if _may_tie([each for piece in pieces for each in _innermost(piece, finder)], target, frozen) or any(
        node.sources & CONTINUOUS for node in (equation.guard, target)
    ):
        raise equation.refusal()
    origin = origin_of(equation.of)._replace(name="which draw is the extreme")
    which = draw(FAMILIES["Categorical"], [constant(np.full(count, 1 / count))], (rows,), origin)
    chosen = build.equal(build.unsqueeze(which), constant(np.arange(count)))
    ways = factor(build.where(equation.guard, math.log(count), 0.0), equation.of)
    if len(pieces) == 1 and equation.guard.always(1) and _are_alike(pieces[0]):
        replacements, terms = _of_alike(equation, pieces[0], chosen, least)
        return replacements, [*terms, ways]
    guard = build.unsqueeze(equation.guard)
    beyond = build.less(target, values) if least else build.less(values, target)
    return {}, [
        condition_like(equation.of, build.both(guard, chosen), apply(elementwise.EQUAL, values, target)),
        condition_like(equation.of, build.both(guard, build.negation(chosen)), beyond),
        ways,
    ]


def _innermost(piece: Piece, finder: Piecewise) -> list[Piece]:
    """With sources and places traced through monotone functions, which make no ties."""
    found = piece.source and monotone(piece.source, lambda node: node.smooth)
    inner = without_zero_scales(finder.of(build.take(found[1], piece.places))) if found else []
    if not inner or any(each.source is None for each in inner):
        return [piece]
    return [last for each in inner for last in _innermost(each._replace(at=piece.at[each.at]), finder)]


def _may_tie(pieces: Sequence[Piece], target: Node, frozen: set[Node]) -> bool:
    """Unless each value is a draw of its own with a density, or a point mass away from the target."""
    users: dict[tuple[Node, int], int] = {}
    for piece, hit in zip(pieces, point_masses(pieces, target)):
        source = piece.source
        if source is None:
            if not hit.always(0):
                return True
        elif (
            not isinstance(source.op, Draw)
            or source.op.family.mixed
            or source in frozen
            or any(
                users.setdefault((source, p), at) != at
                for p, at in zip(piece.places.tolist(), piece.at.tolist())
            )
        ):
            return True
    return False


def _are_alike(piece: Piece) -> bool:
    source = piece.source
    if source is None or not isinstance(source.op, Draw):
        return False
    if not piece.is_plain or family_of(source).event_rank or not family_of(source).proper:
        return False
    return all(arg.size == 1 for arg in source.args) and not any(family_of(source).ranks)


def _of_alike(
    equation: Equation, piece: Piece, chosen: Node, least: bool
) -> tuple[dict[Node, Node], list[Node]]:
    """The evidence then rests on the shared parameters alone, and the other draws are truncated."""
    source, count = piece.source, chosen.shape[1]
    assert source is not None
    family, parameters = family_of(source), [build.reshape(arg, ()) for arg in source.args]
    target = build.take(equation.target, piece.at // count)
    others, _ = within(redrawn(source, piece.places), *((target, HIGHEST) if least else (LOWEST, target)))
    whole = with_elements(source, piece.places, build.where(build.take(chosen, piece.at), target, others))
    origin = origin_of(equation.of)
    if least and is_a(source, "Exponential"):  # as an observation it keeps a Gamma rate conjugate
        first = observation(family, equation.target, [count * parameters[0]], origin, TRUE)
        return {source: whole}, [first, factor(constant(-math.log(count) * chosen.shape[0]), equation.of)]
    tail = apply(FamilyMethod(family, "log_sf" if least else "log_cdf", 1), equation.target, *parameters)
    seen = observation(family, equation.target, parameters, origin, TRUE)
    return {source: whole}, [seen, factor((count - 1) * tail, equation.of)]
