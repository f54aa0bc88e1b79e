"""Whether the posterior holds mass far outside the windows, where no draw from within them can show it.

Metropolis jumps are proposed from draws inside. What would flow out would also flow back, so the mean chance
of a jump that ends outside is a lower bound on the mass there.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from ppl.distributions.registry import FAMILIES
from ppl.graph.node import Node, constant
from ppl.graph.operation import Array
from ppl.graph.stochastic import family_of
from ppl.graph.traverse import Substitution, draws_under
from ppl.inference.density.space import Layout, Space
from ppl.inference.density.target import POSTERIOR
from ppl.inference.density.transforms import fresh
from ppl.inference.latent.windows import Window
from ppl.inference.sampling import metropolis

_MOST_JUMPS, _MOST_ELEMENTS = 8192, 3e7
_NOTICEABLE_FLOW = 2e-5  # a hundred sds out, this much mass moves a mean by under its standard error
_FAINTEST_CHANCE = 0.01  # of the greatest, for a jump to show where the mass lies


def escapes(
    terms: Sequence[Node],
    windows: Sequence[Window],
    inside: Mapping[Node, Array],
    generator: np.random.Generator,
) -> dict[Node, Array]:
    """The counts after the likeliest jumps out of the windows. Empty if too little would flow out.

    `inside` has rows of joint values of all the terms' draws.
    """
    draws = draws_under(terms)
    continuous = [each for each in draws if not family_of(each).discrete]
    discrete = [each for each in draws if family_of(each).discrete]
    # The continuous draws stay as they are, so their values can serve as their coordinates.
    line = constant(-math.inf), constant(math.inf)
    held = Substitution({each: fresh(FAMILIES["Flat"], line, each.shape) for each in continuous})
    space = Space(list(map(held, terms)), list(map(held, continuous + discrete)), Layout())
    count = int(min(_MOST_JUMPS, _MOST_ELEMENTS / space.posterior.tape.elements)) + 1
    rows = generator.integers(len(inside[draws[0]]), size=count)
    position, outcomes = (
        np.hstack([inside[each][rows].reshape(count, -1) for each in side], dtype=float)
        for side in (continuous, discrete)
    )
    places = {each: latent.indices for each, latent in zip(discrete, space.discrete)}
    spreads = np.zeros(outcomes.shape[1])
    for window in windows:
        spreads[places[window.of]] = window.width
    marks = metropolis.random_marks(count, spreads, 1, generator)
    moved, log_ratios = metropolis.regeneration(space).run(count, [position, outcomes, marks], generator)
    before, after = (POSTERIOR.log_density(space.posterior.parts(position, at)) for at in (outcomes, moved))
    counts = {each.of: moved[:, places[each.of]].reshape(count, *each.of.shape) for each in windows}
    outside = np.any([each.excludes(counts[each.of]) for each in windows], axis=0)
    chances = np.nan_to_num(np.exp(np.minimum(after - before + log_ratios, 0.0))) * outside
    if chances.mean() < _NOTICEABLE_FLOW:
        return {}
    return {each: values[chances > _FAINTEST_CHANCE * chances.max()] for each, values in counts.items()}
