"""The probability of a rare event: runs for each of its regions, until their error is small enough."""

import math
from contextlib import suppress

import numpy as np

from ppl import clock
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.node import Node
from ppl.graph.operation import Array
from ppl.graph.tape import Tape
from ppl.inference.estimators.weights import GROUPS, jackknife_means
from ppl.inference.posterior import FactoredPosterior
from ppl.inference.rare_events.regions import any_of, regions
from ppl.inference.rare_events.standard_space import StandardSpace
from ppl.inference.rare_events.subset_simulation import SubsetSimulation
from ppl.inference.report import Report

_AIM, _TOLERATED = (
    0.04,
    0.1,
)  # relative standard errors; the aim leaves room for the noise in the error itself
_MOST_BATCHES = 60
_SCREENS, _FEWEST_SCREENS, _SCREEN_ELEMENTS = (
    1000,
    60,
    3 * 10**7,
)  # probes of each coordinate; their work in all
_SUSPECTS, _CLOSER = 3, 20  # coordinates that get a closer look, and how many times closer
_EXTREME, _REACH = 4.0, 8.5  # where probes lie, in standard deviations


def rare_probability(posterior: FactoredPosterior, event: Node, report: Report) -> Array | None:
    """Rows for a substituted event, or None if it cannot be reached in half of the time that is left."""
    generator, reserve = posterior.generator(4), clock.remaining() / 2
    try:
        with np.errstate(all="ignore"):
            space, parts = StandardSpace(posterior, event, report), regions(event)
            holding = build.add_all([any_of(each) for each in parts] or [event])
            share = space.substituted(build.where(event, 1 / build.maximum(holding, 1), 0.0))
            simulations = [SubsetSimulation(space, each, share, generator, reserve) for each in parts]
            error = _run(simulations)
            missed = _is_cause_missed(space, space.substituted(event), simulations, generator)
    except DeclinedError:
        return None
    rows = jackknife_means(
        np.sum([each.estimates.mean(axis=0) for each in simulations], axis=0), np.ones(GROUPS)
    )
    runs, levels = sum(each.estimates.size for each in simulations), max(len(s.levels) for s in simulations)
    report.steps.append(
        f"the event is rare, so {runs:,} runs of subset simulation closed in on it by {levels} levels"
    )
    if not error <= _TOLERATED:
        report.problems.append("the runs that closed in on this rare event disagree; raise --max-time")
    elif missed:
        report.problems.append(
            "this rare event can also come about by one extreme draw, which the runs missed; "
            "ask for each cause's probability by itself"
        )
    report.sampled(None, None, "SMC")
    return rows


def _run(simulations: list[SubsetSimulation]) -> float:
    """Each batch goes to the region where it removes the most variance. Gives the relative error."""
    for each in simulations:
        each.add_batch()
    error = math.inf
    with suppress(DeclinedError):
        for _ in range(_MOST_BATCHES):
            total = sum(each.estimates.mean() for each in simulations)
            variances = np.array(
                [np.var(s.estimates / total, ddof=1) / s.estimates.size for s in simulations]
            )
            error = math.sqrt(variances.sum())
            if not error > _AIM:
                break
            gains = variances / [1 + len(each.estimates) for each in simulations]
            simulations[int(gains.argmax())].add_batch()
    if not math.isfinite(error):
        raise DeclinedError
    return error


def _is_cause_missed(
    space: StandardSpace, event: Node, simulations: list[SubsetSimulation], generator: np.random.Generator
) -> bool:
    """Whether one extreme free coordinate brings the event about far more often than the runs found.

    The levels follow the likeliest way to come near the event, and can miss a sudden one, such as a rare
    switch or a small term with a heavy tail. Importance sampling of one coordinate's tails finds those.
    """
    tape, free = Tape([event], [space.position]), range(space.weighed_size, space.size)

    def probed(coordinate: int, positions: Array) -> Array:
        """Weights whose mean is the probability of the event together with an extreme coordinate."""
        count, usual = len(positions), positions[:, coordinate].copy()
        extremes = np.linspace(_EXTREME, _REACH, count) * (-1.0) ** np.arange(count)
        positions[:, coordinate] = extremes
        hits = tape.run(count, [positions])[0] != 0
        positions[:, coordinate] = usual
        return np.asarray(hits * 2 * (_REACH - _EXTREME) * np.exp(-(extremes**2) / 2) / math.sqrt(math.tau))

    count = int(np.clip(_SCREEN_ELEMENTS // space.size**2, _FEWEST_SCREENS, _SCREENS))
    positions, chances = space.draw(1, count, generator)[0], [each.estimates.mean() for each in simulations]
    found = np.dot(chances, [(np.abs(each.arrivals) > _EXTREME).mean(axis=0) for each in simulations])
    excesses = {each: probed(each, positions).mean() - found[each] for each in free}
    for coordinate in sorted(excesses, key=excesses.__getitem__)[-_SUSPECTS:]:
        if excesses[coordinate] > 0:
            weights = probed(coordinate, space.draw(1, _CLOSER * count, generator)[0])
            least = weights.mean() - 3 * weights.std() / math.sqrt(len(weights))
            if least > min(sum(chances) * 1.15, 2 * found[coordinate] + 0.1 * sum(chances)):
                return True
    return False
