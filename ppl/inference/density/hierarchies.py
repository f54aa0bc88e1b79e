"""Partial non-centring (Papaspiliopoulos, Roberts and Sköld, 2007), of draws in hierarchies.

Its coordinates are about standard normal: the non-centred form without evidence, and the centred one with
much of it. Either of those alone leaves a funnel in the other case.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ppl.distributions.domains import REAL
from ppl.distributions.family import Family, Parameter
from ppl.distributions.registry import FAMILIES
from ppl.graph import build
from ppl.graph.node import CONTINUOUS, ONE, ZERO, Node, apply, constant
from ppl.graph.operation import Array, Shape
from ppl.graph.ops import linear_algebra
from ppl.graph.stochastic import log_density
from ppl.inference.density.transforms import Transform, fresh, unconstrained

NORMAL = FAMILIES["Normal"]
_LONGEST_FITTED_VECTOR = 64


class PseudoObservation(NamedTuple):
    """A Gaussian that resembles the evidence on a value x. Any gives the same posterior, more or less easily.

    Its log is `information * x - (root * x)^2 / 2`; for a vector, `root` is a matrix.
    """

    root: Array
    information: Array
    trusted: bool  # there is one mode, so annealing may start from here rather than from the prior


class LoadedNoise(Family):
    """A standard normal vector, which the model multiplies by this matrix."""

    name = "LoadedNoise"
    signature = (Parameter("loading", REAL, [[1.0]], rank=2),)
    event_rank = 1

    def event_shape(self, *shapes: Shape) -> Shape:
        return shapes[0][1:]

    def sample(self, generator: np.random.Generator, shape: Shape, *parameters: Array) -> Array:
        return generator.standard_normal((*shape, parameters[0].shape[-1]))


def non_centred(
    family: Family, parameters: Sequence[Node], z: Node, evidence: PseudoObservation | None
) -> Transform | None:
    """None if the draw is not in a hierarchy, or has no location and scale."""
    if isinstance(family, LoadedNoise):
        return _vector(build.zeros(parameters[0].shape[:1]), parameters[0], z, evidence)
    if family.gaussian and family.event_rank:
        mean, factor = parameters
        noise = _vector(mean, factor, z, evidence)
        return noise._replace(value=mean + build.matvec(factor, noise.value))
    if not any(parameter.sources & CONTINUOUS for parameter in parameters[-2:]):
        return None
    if family.location_at is not None:
        return _elements(family, parameters, z, evidence)
    if family.log_family is not None:
        logarithm = _elements(family.log_family, parameters, z, evidence)
        return logarithm._replace(value=build.exp(logarithm.value))
    if family.scale_at == 0 and len(parameters) == 1:
        unscaled = unconstrained(family, (ONE,), z, None)
        return unscaled._replace(value=parameters[0] * unscaled.value)
    return None


def _elements(
    family: Family, parameters: Sequence[Node], z: Node, evidence: PseudoObservation | None
) -> Transform:
    *shape, location, scale = parameters
    standard = (*shape, ZERO, ONE)
    shift, width = ZERO, ONE
    if evidence is not None:
        precision = constant(evidence.root**2)
        share = 1 / (1 + precision * scale * scale)
        shift = share * scale * (constant(evidence.information) - precision * location)
        width = build.sqrt(share)
    deviation, start, log_ratio = shift + width * z, fresh(family, standard, z.shape), ZERO
    log_prior = log_density(family, deviation, standard) + build.log(width)
    if evidence is not None and evidence.trusted:
        log_ratio = log_density(family, z, standard) - log_prior
    else:
        start = (start - shift) / width
    return Transform(location + scale * deviation, log_prior, start, log_ratio, (location, scale, deviation))


def _vector(mean: Node, loading: Node, z: Node, evidence: PseudoObservation | None) -> Transform:
    """The standard normal noise in `mean + loading @ noise`."""
    start, standard = fresh(NORMAL, (ZERO, ONE), z.shape), log_density(NORMAL, z, (ZERO, ONE))
    if evidence is None:
        fits = z.ndim == 1 and z.size <= _LONGEST_FITTED_VECTOR and loading.smooth
        return Transform(z, standard, start, ZERO, (mean, loading, z) if fits else None)
    upper, inverse, shift = vector_standardisation(mean, loading, evidence)
    noise = build.matvec(inverse, shift + z)
    log_prior = log_density(NORMAL, noise, (ZERO, ONE)) - build.log(build.diagonal(upper))
    if evidence.trusted:
        log_ratio = standard - log_prior
    else:
        start, log_ratio = build.matvec(upper, start) - shift, ZERO
    return Transform(noise, log_prior, start, log_ratio, (mean, loading, noise))


def vector_standardisation(mean: Node, loading: Node, evidence: PseudoObservation) -> tuple[Node, Node, Node]:
    """A matrix, its inverse and a shift, by which `matrix @ noise - shift` is about standard normal."""
    root = constant(evidence.root)
    stacked = build.concatenate([constant(np.eye(loading.shape[-1])), build.matmul(root, loading)])
    upper = apply(linear_algebra.Triangle(), stacked)
    inverse = apply(linear_algebra.Inverse(), upper)
    residual = constant(evidence.information) - build.matvec(constant(evidence.root.T @ evidence.root), mean)
    on_noise = build.matvec(build.transpose(loading, (1, 0)), residual)
    return upper, inverse, build.matvec(build.transpose(inverse, (1, 0)), on_noise)
