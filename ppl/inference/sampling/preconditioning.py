"""What the modes of one space tell about better coordinates for the next."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ppl.graph import build
from ppl.graph.node import Node
from ppl.graph.operation import Array
from ppl.graph.stochastic import family_of
from ppl.inference.density.hierarchies import Imitation
from ppl.inference.density.space import Space
from ppl.inference.density.target import Surface
from ppl.inference.density.transforms import Region
from ppl.inference.optimisation.lbfgs import approach
from ppl.inference.optimisation.modes import ModeSearch
from ppl.inference.optimisation.newton import climb, curvature_at

_FAINT = 1e-3  # evidence this weak beside the prior is none


def rescaled(space: Space, found: ModeSearch, go_on: Callable[[], bool]) -> Space | None:
    """The space with the evidence on each draw in a hierarchy imitated, if there is any.

    A mode of non-centred draws overrates their scale, so the evidence is read again at the mode of the
    first imitation.
    """
    surface, mode = found.surface, found.modes[0]
    trusted = found.is_unimodal and not space.discrete
    if not (imitations := _imitations(space, surface, mode.summit.point, mode.curvature.matrix, trusted)):
        return None
    better, start = space.chosen(imitations=imitations), mode.summit.point.copy()
    for block in better.continuous:
        start[block.stretch] *= block.draw not in imitations
    landscape = surface._replace(target=better.posterior)
    for summit in climb(landscape, approach(landscape, start[None], go_on), 0.1, 30, go_on):
        noise = [
            block.change.follows[2] if block.change.follows else block.columns for block in better.continuous
        ]
        point = better.tape([build.join(noise)]).run(1, surface.rows(summit.point))[0][0]
        matrix = curvature_at(surface, mode.summit._replace(point=point)).matrix
        better = space.chosen(imitations=_imitations(space, surface, point, matrix, trusted))
    return better


def _imitations(
    space: Space, surface: Surface, point: Array, matrix: Array, trusted: bool
) -> dict[Node, Imitation]:
    """From the curvature at a point where no draw is centred, and each is at its best given its parents."""
    blocks = [block for block in space.continuous if block.change.follows]
    if not blocks:
        return {}
    places = np.r_[tuple(block.stretch for block in blocks)]
    curvatures = np.zeros(len(point))
    curvatures[places] = _given_the_earlier(matrix[np.ix_(places, places)])
    followed = space.tape([node for block in blocks for node in block.change.follows or ()])
    values = [value[0] for value in followed.run(1, surface.rows(point))]
    result = {}
    for block, location, scale in zip(blocks, values[::3], values[1::3]):
        at, shape = block.stretch, block.draw.shape
        if family_of(block.draw).event_rank:
            root, pull = _for_vector(location, scale, point[at], matrix[at, at])
        else:
            root, pull = _for_elements(
                location, scale, point[at].reshape(shape), curvatures[at].reshape(shape)
            )
        if root.any():
            result[block.draw] = Imitation(root, pull, trusted)
    return result


def _given_the_earlier(precision: Array) -> Array:
    """Each coordinate's precision with the later ones integrated out: a chain counts its evidence once."""
    try:
        return np.square(np.diagonal(np.linalg.cholesky(precision[::-1, ::-1])))[::-1]
    except np.linalg.LinAlgError:
        return np.diagonal(precision)


def _for_elements(location: Array, scale: Array, z: Array, curvatures: Array) -> tuple[Array, Array]:
    root = np.sqrt(curvatures - 1) / scale
    pull = root**2 * (location + scale * z) + z / scale
    usable = (curvatures > 1 + _FAINT) & np.isfinite(pull)
    return np.where(usable, root, 0.0), np.where(usable, pull, 0.0)


def _for_vector(mean: Array, loading: Array, z: Array, curvature: Array) -> tuple[Array, Array]:
    sizes, axes = np.linalg.eigh(curvature - np.eye(len(z)))
    inverse = np.linalg.pinv(loading, 1e-4)
    root = (axes * np.sqrt(np.where(sizes > _FAINT, sizes, 0.0))).T @ inverse
    return root, root.T @ root @ (mean + loading @ z) + inverse.T @ z


def regions(space: Space, found: ModeSearch, everywhere: bool) -> dict[Node, Region]:
    """A wide start around the modes, for draws without a proper prior or for all outside hierarchies."""
    centres = np.array([mode.summit.point for mode in found.modes])
    spread = 3 * np.linalg.norm(found.modes[0].factor, axis=1) + np.ptp(centres, axis=0)
    return {
        block.draw: Region(
            *(each[block.stretch].reshape(block.columns.shape) for each in (centres[0], spread))
        )
        for block in space.continuous
        if not family_of(block.draw).proper or (everywhere and not block.change.follows)
    }
