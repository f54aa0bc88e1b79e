"""What the modes of one space tell about better coordinates for the next."""

import numpy as np

from ppl.graph import build
from ppl.graph.node import Node
from ppl.graph.operation import Array
from ppl.graph.stochastic import family_of
from ppl.inference.density.hierarchies import PseudoObservation
from ppl.inference.density.space import Space
from ppl.inference.density.target import Objective
from ppl.inference.density.transforms import InitialRegion
from ppl.inference.jobs import Deadline
from ppl.inference.optimisation.lbfgs import lbfgs_ascent
from ppl.inference.optimisation.modes import ModeSearch
from ppl.inference.optimisation.newton import curvature_at, newton_ascent

_FAINT = 1e-3  # evidence this weak beside the prior is none


def partly_centred(space: Space, found: ModeSearch, deadline: Deadline) -> Space | None:
    """The space with the evidence on each draw in a hierarchy as a pseudo-observation, if there is any.

    A mode of non-centred draws overrates their scale, so the evidence is read again at the mode of the
    first such space.
    """
    objective, mode = found.objective, found.modes[0]
    trusted = found.is_unimodal and not space.discrete

    def centred_at(point: Array, matrix: Array) -> Space:
        evidence = _pseudo_observations(space, objective, point, matrix, trusted)
        return Space(space.terms, space.draws, space.layout._replace(pseudo_observations=evidence))

    if not space.hierarchical:
        return None
    better = centred_at(mode.maximum.point, mode.curvature.matrix)
    if not (moved := better.layout.pseudo_observations):
        return None
    start = mode.maximum.point * better.coordinates(lambda latent: latent.draw not in moved)
    second = objective._replace(target=better.posterior)
    for maximum in newton_ascent(second, lbfgs_ascent(second, start[None], deadline), 0.1, 30, deadline):
        noise = [(each.transform.location_scale or [each.columns])[-1] for each in better.continuous]
        point = better.tape([build.join(noise)]).run(1, objective.rows(maximum.point))[0][0]
        better = centred_at(point, curvature_at(objective, mode.maximum._replace(point=point)).matrix)
    return better


def _pseudo_observations(
    space: Space, objective: Objective, point: Array, matrix: Array, trusted: bool
) -> dict[Node, PseudoObservation]:
    """From the curvature at a point where no draw is centred, and each is at its best given its parents."""
    latents = space.hierarchical
    places = np.r_[tuple(latent.indices for latent in latents)]
    curvatures = np.zeros(len(point))
    curvatures[places] = _given_the_earlier(matrix[np.ix_(places, places)])
    followed = space.tape([node for latent in latents for node in latent.transform.location_scale or ()])
    values = [value[0] for value in followed.run(1, objective.rows(point))]
    result = {}
    for latent, location, scale in zip(latents, values[::3], values[1::3]):
        at, shape = latent.indices, latent.draw.shape
        if family_of(latent.draw).event_rank:
            root, information = for_vector(location, scale, point[at], matrix[at, at])
        else:
            own = point[at].reshape(shape), curvatures[at].reshape(shape)
            root, information = _for_elements(location, scale, *own)
        if root.any():
            result[latent.draw] = PseudoObservation(root, information, trusted)
    return result


def _given_the_earlier(precision: Array) -> Array:
    """Each coordinate's precision with the later ones integrated out: a chain counts its evidence once."""
    try:
        return np.square(np.diagonal(np.linalg.cholesky(precision[::-1, ::-1])))[::-1]
    except np.linalg.LinAlgError:
        return np.diagonal(precision)


def _for_elements(location: Array, scale: Array, z: Array, curvatures: Array) -> tuple[Array, Array]:
    root = np.sqrt(curvatures - 1) / scale
    information = root**2 * (location + scale * z) + z / scale
    usable = (curvatures > 1 + _FAINT) & np.isfinite(information)
    return np.where(usable, root, 0.0), np.where(usable, information, 0.0)


def for_vector(mean: Array, loading: Array, z: Array, curvature: Array) -> tuple[Array, Array]:
    sizes, axes = np.linalg.eigh(curvature - np.eye(len(z)))
    inverse = np.linalg.pinv(loading, 1e-4)
    root = (axes * np.sqrt(np.where(sizes > _FAINT, sizes, 0.0))).T @ inverse
    return root, root.T @ root @ (mean + loading @ z) + inverse.T @ z


def started_near(space: Space, found: ModeSearch, everywhere: bool) -> Space:
    """A wide start around the modes, for draws without a proper prior or for all outside hierarchies."""
    centres = np.array([mode.maximum.point for mode in found.modes])
    spread = 3 * np.linalg.norm(found.modes[0].factor, axis=1) + np.ptp(centres, axis=0)
    regions = {}
    for latent in space.continuous:
        if not family_of(latent.draw).proper or (everywhere and not latent.transform.location_scale):
            own = (each[latent.indices].reshape(latent.columns.shape) for each in (centres[0], spread))
            regions[latent.draw] = InitialRegion(*own)
    return Space(space.terms, space.draws, space.layout._replace(regions=regions)) if regions else space
