"""Partial non-centring (Papaspiliopoulos, Roberts and Sköld, 2007) of all of a model's effects together.

Given the scales, the effects in hierarchies and the coefficients beside them are nearly Gaussian. Each is
standardised by its prior and by the evidence on it, given the earlier ones and with the later ones integrated
out. The prior follows the scales as they move, which removes the funnels; the conditioning removes the ridges
between an intercept and the effects, and between crossed effects. The coefficients come last.

Any such change of variables leaves the posterior as it is. A poor one only mixes slowly.
"""

from collections.abc import Iterator
from functools import cache, cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ppl.compiler.evaluator import Evaluator
from ppl.graph import build
from ppl.graph.node import ONE, ZERO, Node, apply, constant
from ppl.graph.operation import Array
from ppl.graph.stochastic import family_of
from ppl.graph.traverse import Substitution, ancestors, dependence
from ppl.inference.compilation import log_density_terms
from ppl.inference.density.hierarchies import PseudoObservation, vector_standardisation
from ppl.inference.density.space import Latent, Space, VectorSlice, at_positions
from ppl.inference.sampling.adaptive_hmc.density import Density
from ppl.inference.sampling.adaptive_hmc.laplace import conditional_laplace, solve_lower, solve_transposed
from ppl.inference.sampling.preconditioning import for_vector

_FAINT, _WORTH_CENTRING = 0.01, 0.3  # precisions of evidence, beside that of the prior
_PRECISION_RATIO = 1.2  # between the levels that they are rounded to; a width is then off by 5% at most
_WEAK_LINK = 0.01  # sds that one effect moves for an sd of another
_WORTH_ROTATING = 2.0  # the factor by which an effect's elements alone misjudge the precision of some sum
_MOST_COEFFICIENTS, _MOST_COUPLED, _MOST_PRODUCTS = 128, 16, 20_000


class _Change(NamedTuple):
    """Of one latent's coordinates. Each node is in terms of the other latents' old ones."""

    old: Node  # from the new
    offset: Node  # the new, from the old, are `offset / width`
    width: Node = ONE  # its product is the Jacobian


class Recentred(NamedTuple):
    density: Density
    positions: Array  # the given rows, in the new coordinates
    standardised: Array  # which coordinates are now about standard normal


def recentred(space: Space, evaluator: Evaluator, rows: Array, positions: Array) -> Recentred | None:
    """For a space with no pseudo-observations, by some rows of draws. None if the evidence is too weak."""
    try:
        changes = dict(_Fit(space, evaluator, rows).changes())
    except np.linalg.LinAlgError:  # a scale has underflowed
        return None
    if not changes:
        return None
    moved = Substitution({columns: change.old for columns, change in changes.items()})
    columns = [latent.columns for latent in space.continuous]
    _, offsets, widths = zip(*(changes.get(each) or _Change(each, each) for each in columns))
    width = build.join([build.broadcast(width, each.shape) for width, each in zip(widths, columns)])
    terms = [*log_density_terms(space), build.log(width)]
    (positions,) = at_positions(space.tape([build.join(offsets) / width]), positions)
    if not np.isfinite(positions).all():
        return None
    density = Density(space, list(map(moved, terms)), build.join(list(map(moved, columns))))
    standardised = space.coordinates(
        lambda each: each.columns in changes and bool(each.transform.location_scale)
    )
    return Recentred(density, positions, standardised)


def _location_and_scale(latent: Latent) -> tuple[Node, Node]:
    assert latent.transform.location_scale is not None
    return latent.transform.location_scale[:2]


def _in_order(space: Space) -> tuple[list[Latent], list[Latent]]:
    """The effects, of which the few go before the many unless they rest on them; and the coefficients."""
    is_nested = dependence({latent.columns for latent in space.hierarchical}.__contains__)
    effects = sorted(
        space.hierarchical,
        key=lambda latent: (
            np.inf if any(map(is_nested, _location_and_scale(latent))) else latent.columns.size
        ),
    )
    parents = set(ancestors(node for latent in effects for node in _location_and_scale(latent)))
    others = [each for each in space.continuous if not each.transform.location_scale]
    signed = [each for each in others if each.draw.bounds[0] < 0 and each.columns not in parents]
    signed.sort(key=lambda latent: latent.columns.size)
    totals = accumulate(latent.columns.size for latent in signed)
    return effects, [latent for latent, total in zip(signed, totals) if total <= _MOST_COEFFICIENTS]


class _Fit:
    """Its vectors and matrices are over the effects and then the coefficients, at the Laplace fit's point."""

    def __init__(self, space: Space, evaluator: Evaluator, rows: Array) -> None:
        self._space, (self._effects, self._coefficients) = space, _in_order(space)
        self._squared = cache(lambda scale: scale * scale)  # the links of a chain share one
        latents = self._effects + self._coefficients
        self._places = np.r_[tuple(latent.indices for latent in latents)]
        edges = [0, *accumulate(latent.columns.size for latent in latents)]
        self._spans = {latent.columns: slice(*ends) for latent, *ends in zip(latents, edges, edges[1:])}
        self._width = edges[len(self._effects)]
        curvatures = evaluator.log_density_and_gradient(rows)[1][:, self._places].var(axis=0)
        self._point, self._root = conditional_laplace(
            evaluator, rows.mean(axis=0), self._places, curvatures + 1e-9
        )
        nodes = [node for latent in self._effects for node in _location_and_scale(latent)]
        self._parents = [each[0] for each in self._at(nodes, self._point[None])]

    def _at(self, nodes: list[Node], rows: Array) -> list[Array]:
        return at_positions(self._space.tape(nodes), rows)

    @cached_property
    def _linearised(self) -> tuple[list[Node], Array, Array, Array]:
        """The effects, their values at the point, and their Jacobian and their locations' by the noise."""
        values, locations = [], []
        for latent in self._effects:
            (location, scale), noise = _location_and_scale(latent), latent.columns
            is_vector = family_of(latent.draw).event_rank
            values.append(noise if is_vector else location + scale * noise)
            locations.append(build.broadcast(ZERO if is_vector else location, noise.shape))
        rows, step = np.tile(self._point, (self._width + 1, 1)), 1e-3
        rows[np.arange(1, len(rows)), self._places[: self._width]] += step
        found = self._at([build.join(values), build.join(locations)], rows)
        by_value, by_location = ((each[1:] - each[0]).T / step for each in found)
        return values, found[0][0], by_value, by_location

    def _linked(self, slopes: Array, sizes: Array, count: int) -> Node:
        """A linear function of the first effects' values, which has these slopes by their noise.

        `sizes` is what counts as large for each of its elements.
        """
        values, centre, jacobian, _ = self._linearised
        width = slopes.shape[1]
        matrix = solve_transposed(jacobian[:width, :width], slopes.T).T
        matrix[
            ~(np.abs(matrix * np.diagonal(jacobian)[:width]) > _WEAK_LINK * sizes[:, None] / np.sqrt(width))
        ] = 0
        if not matrix.any() or not np.isfinite(matrix).all():
            return ZERO
        return build.matvec(constant(matrix), build.join(values[:count]) - constant(centre[:width]))

    def changes(self) -> Iterator[tuple[Node, _Change]]:
        strengths = np.abs(self._root if self._root.ndim == 1 else np.diagonal(self._root))[: self._width]
        if not np.any(np.square(strengths) > 1 + _WORTH_CENTRING):
            return
        for number, latent in enumerate(self._effects):
            of_kind = self._of_vector if family_of(latent.draw).event_rank else self._of_elements
            if change := of_kind(number, latent):
                yield latent.columns, change
        if self._coefficients and self._root.ndim == 2:
            yield from self._of_coefficients()

    def _precision(self, own: slice) -> Array:
        block = np.diag(self._root[own]) if self._root.ndim == 1 else self._root[own, own]
        return np.asarray(block.T @ block)

    def _of_vector(self, number: int, latent: Latent) -> _Change | None:
        noise, precision = self._point[latent.indices], self._precision(self._spans[latent.columns])
        mean, loading = self._parents[2 * number : 2 * number + 2]
        root, information = for_vector(mean, loading, noise, precision)
        if not root.any():
            return None
        evidence = PseudoObservation(root, information, trusted=False)
        upper, inverse, shift = vector_standardisation(*_location_and_scale(latent), evidence)
        old, new = (
            build.matvec(inverse, shift + self._fresh(latent)),
            build.matvec(upper, latent.columns) - shift,
        )
        width = 1 / build.diagonal(upper)
        return _Change(old, new * width, width)

    def _axes(self, own: slice, one_scale: bool) -> tuple[Array, Array | None]:
        """An effect's precisions, and the axes that they lie along unless its elements will do."""
        if self._root.ndim == 1:
            return np.square(self._root[own]), None
        diagonal = np.square(self._root[own, own]).sum(axis=0)
        if one_scale and 1 < len(diagonal) ** 2 <= _MOST_PRODUCTS:
            precision = self._precision(own)
            least, *_, most = np.linalg.eigvalsh(precision / np.sqrt(np.outer(diagonal, diagonal)))
            if max(most, 1 / least) > _WORTH_ROTATING:
                return np.linalg.eigh(precision)
        return diagonal, None

    def _of_elements(self, number: int, latent: Latent) -> _Change | None:
        own, shape = self._spans[latent.columns], latent.columns.shape
        location, scale = _location_and_scale(latent)
        location_at, scale_at = self._parents[2 * number : 2 * number + 2]
        fitted, axes = self._axes(own, scale.size == 1)
        usable = fitted > 1 + _FAINT
        if not usable.any():
            return None
        curvatures = np.where(usable, 1 + _rounded(np.maximum(fitted - 1, _FAINT)), fitted)

        def turned(x: Array) -> Array:
            return x if axes is None else axes.T @ x

        noise, scale_at = self._point[latent.indices], np.broadcast_to(scale_at, shape).ravel()
        precision = usable * (curvatures - 1) / np.square(scale_at)
        # The slope of the log evidence, if the effect were zero.
        slope = usable * turned(noise) * curvatures / scale_at
        if location.sources:
            slope += precision * turned(np.broadcast_to(location_at, shape).ravel())
        slope_node, precision_node = constant(slope.reshape(shape)), constant(precision.reshape(shape))
        if location.sources:
            gap = location
            if axes is not None and gap.size == 1:
                gap = gap * constant(axes.sum(axis=0).reshape(shape))
            elif axes is not None:
                gap = _product(axes.T, build.broadcast(gap, shape))
            slope_node = slope_node - precision_node * gap
        if (
            self._root.ndim == 2
            and len(self._effects) <= _MOST_COUPLED
            and 0 < own.start * len(noise) <= _MOST_PRODUCTS
        ):
            pulls = turned(self._root[own, own].T @ self._root[own, : own.start])
            pulls *= (curvatures / fitted / scale_at)[:, None]
            pulls -= precision[:, None] * turned(self._linearised[3][own, : own.start])
            link = self._linked(usable[:, None] * pulls, np.sqrt(curvatures) / scale_at, number)
            slope_node = slope_node - (link if link is ZERO else build.reshape(link, shape))
        variance = 1 / (1 + precision_node * self._squared(scale))
        shift, width = variance * scale * slope_node, build.sqrt(variance)
        old, current = shift + width * self._fresh(latent), latent.columns
        if axes is not None:
            old, current = _product(axes, old), _product(axes.T, current)
        return _Change(old, current - shift, width)

    def _of_coefficients(self) -> Iterator[tuple[Node, _Change]]:
        width = self._width
        root = self._root[width:, width:]
        slopes = solve_lower(root, self._root[width:, :width])
        link = self._linked(slopes, 1 / np.linalg.norm(root, axis=0), len(self._effects))
        for latent in self._coefficients if link is not ZERO else ():
            own = self._spans[latent.columns]
            shift = build.take(link, own.start - width + build.positions(latent.columns.shape))
            yield latent.columns, _Change(self._fresh(latent) - shift, latent.columns + shift)

    def _fresh(self, latent: Latent) -> Node:
        """The latent's new coordinates, which lie where its old ones did."""
        return apply(VectorSlice(latent.indices.start, latent.columns.shape), self._space.position)


def _rounded(precisions: Array) -> Array:
    """Effects with equal precisions share their divisions and square roots in the compiled code."""
    return np.asarray(_PRECISION_RATIO ** np.round(np.log(precisions) / np.log(_PRECISION_RATIO)))


def _product(matrix: Array, x: Node) -> Node:
    return build.reshape(build.matvec(constant(matrix), build.flatten(x)), x.shape)
