"""What the modes of one space tell about better coordinates for the next."""

from __future__ import annotations

import numpy as np

from ppl.graph import build
from ppl.graph.operation import Array
from ppl.inference.sampling.modes import Survey
from ppl.inference.sampling.space import Space
from ppl.inference.sampling.transforms import Hints


def for_hierarchies(space: Space, found: Survey) -> Hints | None:
    """The evidence on each standardised draw, read from the curvature in a space that had no hints."""
    pairs = [(block, pair) for block in space.continuous if (pair := block.change.standardised)]
    if not pairs:
        return None
    mode = found.modes[0]
    places = np.r_[tuple(block.stretch for block, _ in pairs)]
    sides = [
        build.join([build.broadcast(pair[at], block.draw.shape) for block, pair in pairs]) for at in (0, 1)
    ]
    (location,), (scale,) = space.tape(sides).run(1, [mode.summit.point[None], found.surface.outcomes[None]])
    z, curvatures = (
        mode.summit.point[places],
        _given_the_earlier(mode.curvature.matrix[np.ix_(places, places)]),
    )
    precision = (curvatures - 1) / scale**2
    pull = precision * (location + scale * z) + z / scale
    usable = (curvatures > 1.001) & np.isfinite(pull)
    hints = Hints.none(space.position.size)
    hints.precision[places[usable]], hints.pull[places[usable]] = precision[usable], pull[usable]
    unimodal = found.complete and len(found.modes) == 1 and not space.discrete
    return hints._replace(unimodal=unimodal) if usable.any() else None


def _given_the_earlier(precision: Array) -> Array:
    """Each coordinate's precision with the later ones integrated out, so that a chain counts evidence once."""
    try:
        return np.square(np.diagonal(np.linalg.cholesky(precision[::-1, ::-1])))[::-1]
    except np.linalg.LinAlgError:
        return np.diagonal(precision)


def for_flat_priors(space: Space, found: Survey) -> Hints:
    """A wide start around all the modes."""
    centres = np.array([mode.summit.point for mode in found.modes])
    spread = 3 * np.linalg.norm(found.modes[0].factor, axis=1) + np.ptp(centres, axis=0)
    return space.hints._replace(centre=centres[0], spread=spread)
