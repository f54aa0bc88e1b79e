"""Rewrites that keep a posterior as it is, and make it easier to sample."""

from collections.abc import Sequence

from ppl.distributions.continuous.vectors import MultivariateStudentT
from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.node import Node, constant
from ppl.graph.ops import elementwise
from ppl.graph.ops.linear_algebra import MatrixVector
from ppl.graph.stochastic import Condition, Draw, draw, family_of, observation, origin_of
from ppl.graph.traverse import Substitution, ancestors, dependence, draws_under
from ppl.inference.density.constraints import EQUALITIES, elements
from ppl.inference.density.hierarchies import NORMAL, LoadedNoise

_LEAST_SCALE = 1e-30
_LONGEST_UNPACKED = 8


def rewritten(terms: Sequence[Node]) -> tuple[list[Node], Substitution]:
    """New terms, and what each old draw has become."""
    fixed: dict[Node, Node] = {}
    for term in terms:
        if isinstance(term.op, Condition) and term.args[0].always(1) and (pair := _equation(term.args[1])):
            fixed.setdefault(*pair)
    masses = [observation(family_of(each), at, each.args, origin_of(each)) for each, at in fixed.items()]
    substitution = Substitution(fixed | _scaled_noise(terms) | _vector_effects(terms))
    if not substitution.replacements:
        return list(terms), substitution
    return [substitution(term) for term in (*terms, *masses)], substitution


def _equation(truth: Node) -> tuple[Node, Node] | None:
    """A discrete draw that is observed to equal a constant. It is better fixed and weighed than drawn."""
    if truth.op in EQUALITIES:
        drawn, value = sorted(truth.args, key=lambda side: side.value is not None)
    elif truth.op is elementwise.NOT:
        drawn, value = truth.args[0], constant(False)
    else:
        drawn, value = truth, constant(True)
    if not isinstance(drawn.op, Draw) or drawn.smooth or value.value is None or truth.shape != drawn.shape:
        return None
    return drawn, build.broadcast(value, drawn.shape)


def _scaled_noise(terms: Sequence[Node]) -> dict[Node, Node]:
    """In `scale * z` or `matrix @ z`, a hierarchy is written out by hand. New draws bring it to light."""
    uses: dict[Node, tuple[Node, bool]] = {}
    for node in ancestors(terms):
        if node.op is elementwise.MULTIPLY:
            for factor, scale in (node.args, node.args[::-1]):
                noise, _ = elements(factor)
                fits = not scale.shape or (factor is noise and scale.shape == noise.shape)
                if fits and scale.smooth and scale.bounds[0] >= 0 and _is_noise(noise):
                    uses.setdefault(noise, (scale, False))
        elif isinstance(node.op, MatrixVector) and node.ndim == 1:
            matrix, noise = node.args
            if matrix.smooth and _is_noise(noise) and noise.args[0].always(0) and noise.args[1].always(1):
                uses.setdefault(noise, (matrix, True))
    rests_on_noise = dependence(uses.__contains__)
    return {noise: _redrawn(noise, *use) for noise, use in uses.items() if not rests_on_noise(use[0])}


def _redrawn(noise: Node, multiplier: Node, is_matrix: bool) -> Node:
    if is_matrix:
        return draw(LoadedNoise(), [multiplier], (), origin_of(noise))
    scale = multiplier + _LEAST_SCALE
    return draw(NORMAL, [each * scale for each in noise.args], noise.shape, origin_of(noise)) / scale


def _vector_effects(terms: Sequence[Node]) -> dict[Node, Node]:
    """Vectors with an unknown covariance become Gaussian. Many short ones become Normal draws."""
    found = {}
    for each in draws_under(terms):
        family = family_of(each)
        is_student = isinstance(family, MultivariateStudentT)
        if (is_student or (family.gaussian and family.event_rank)) and each.args[-1].smooth:
            gaussian = _as_scale_mixture(each) if is_student else each
            is_unpacked = each.ndim > 1 and each.shape[-1] <= _LONGEST_UNPACKED
            found[each] = _one_element_at_a_time(gaussian) if is_unpacked else gaussian
    return {old: new for old, new in found.items() if new is not old}


def _as_scale_mixture(students: Node) -> Node:
    """Each Student t vector is Gaussian, given a precision of its own."""
    (df, location, factor), copies, origin = students.args, students.shape[:-1], origin_of(students)
    precisions = draw(FAMILIES["Gamma"], [df / 2, df / 2], copies, origin)
    scaled = factor / build.reshape(build.sqrt(precisions), (*copies, 1, 1))
    return draw(FAMILIES["MultivariateNormal"], [location, scaled], copies, origin)


def _one_element_at_a_time(vectors: Node) -> Node:
    mean, factor = (build.broadcast(arg, arg.shape[:-1] + vectors.shape[-1:]) for arg in vectors.args)
    elements, noises = list[Node](), list[Node]()
    for k in range(vectors.shape[-1]):
        *loadings, scale = (
            build.take(factor, build.positions(factor.shape)[..., k, j]) for j in range(k + 1)
        )
        own = build.take(mean, build.positions(mean.shape)[..., k])
        location = build.add_all([own, *(loading * noise for loading, noise in zip(loadings, noises))])
        elements.append(draw(NORMAL, [location, scale], vectors.shape[:-1], origin_of(vectors)))
        noises.append((elements[-1] - location) / scale)
    return build.stack(elements, -1)


def _is_noise(node: Node) -> bool:
    is_normal = isinstance(node.op, Draw) and node.op.family == NORMAL
    return is_normal and node.size > 1 and not any(arg.sources for arg in node.args)
