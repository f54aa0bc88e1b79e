"""How many draws a question gets: enough for the options, within the time and the memory."""

import time
from collections.abc import Sequence

import numpy as np

from ppl import clock
from ppl.graph.node import Node
from ppl.graph.operation import Array
from ppl.graph.tape import Tape
from ppl.inference.estimators.weights import GROUPS, effective_size, resampled
from ppl.options import Options

_SLOWEST_ELEMENTS_PER_SECOND = 2e6  # a tape that would finish at this pace is not timed
_DRAWS_PER_SECOND = 2e5  # leaves time to sort them and to jackknife their quantiles, for a few queries
_CHEAP_ELEMENTS = 4 * 10**6  # of work: more draws than --ess asks for are made while they cost no more
_MOST_ELEMENTS = 5 * 10**7  # that are held at once: 400 MB
_MOST_DRAWS = 2 * 10**6  # for a rare event


def independent_count(nodes: Sequence[Node], size: int, rare: bool, options: Options) -> int:
    """For nodes that rest on no particles. Each draw keeps `size` elements."""
    affordable = int(min(_DRAWS_PER_SECOND * (options.max_time + clock.GRACE), _MOST_ELEMENTS))
    work, ess = Tape(nodes).elements, max(min(options.ess, affordable), 4 * GROUPS)
    wanted = min(_MOST_DRAWS, 25 * _CHEAP_ELEMENTS // work) if rare else min(5 * ess, _CHEAP_ELEMENTS // work)
    return max(4 * GROUPS, min(max(wanted, ess), _MOST_ELEMENTS // size))


def chosen_particles(
    weights: Array, nodes: Sequence[Node], size: int, count: int | None, generator: np.random.Generator
) -> tuple[Array, Array]:
    """Their rows and their weights: `count` of equal weight, or else all that count and can be afforded."""
    rows = np.flatnonzero(weights > 0)
    weights = weights[rows]
    if count is not None or len(rows) * size > _MOST_ELEMENTS:
        picks = resampled(weights, count or max(10 * GROUPS, _MOST_ELEMENTS // size), generator)
        return rows[generator.permutation(picks)], np.ones(len(picks))
    if len(rows) * Tape(nodes).elements > _MOST_ELEMENTS:
        return _thinned(rows, weights, generator)
    return rows, weights


def _thinned(rows: Array, weights: Array, generator: np.random.Generator) -> tuple[Array, Array]:
    """Without most of the particles that weigh next to nothing, and with nearly the same effective size."""
    count = max(10 * GROUPS, int(10 * effective_size(weights)))
    if count >= len(rows):
        return rows, weights
    kept, copies = np.unique(resampled(weights, count, generator), return_counts=True)
    return rows[kept], copies.astype(float)


def affordable_rows(tape: Tape, inputs: list[Array], count: int) -> int:
    """How many rows the tape can run in half of the time that is left, so that later queries get some."""
    pilot, seconds = max(2, min(tape.chunk, count // 50)), (clock.remaining() + clock.GRACE) / 2
    if count * tape.elements < _SLOWEST_ELEMENTS_PER_SECOND * seconds or pilot >= count:
        return count
    started = time.monotonic()
    tape.run(pilot, [each[:pilot] for each in inputs], np.random.default_rng(0))
    return int(min(count, max(4 * GROUPS, pilot * seconds / (time.monotonic() - started + 1e-9))))
