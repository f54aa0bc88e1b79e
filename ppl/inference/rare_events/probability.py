"""The probability of a rare event: runs for each of its regions, until their error is small enough."""

import math
from contextlib import suppress

import numpy as np

from ppl import clock
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.node import Node
from ppl.graph.operation import Array
from ppl.inference.estimators.weights import GROUPS, jackknife_means
from ppl.inference.posterior import FactoredPosterior
from ppl.inference.rare_events.regions import any_of, regions
from ppl.inference.rare_events.routes import Routes
from ppl.inference.rare_events.standard_space import StandardSpace
from ppl.inference.rare_events.subset_simulation import SubsetSimulation
from ppl.inference.report import Report
from ppl.inference.streams import Stream
from ppl.inference.wording import counted

# Relative standard errors. The aim leaves room for the noise in the error itself.
_AIM, _TOLERATED = 0.04, 0.1
_MOST_BATCHES = 60
_PILOT_BATCHES = 2
_MISSED = 1.5  # a route's probability is this many times what the runs found in it


def rare_probability(posterior: FactoredPosterior, event: Node, report: Report) -> Array | None:
    """Rows for a substituted event, or None if it cannot be reached in half of the time that is left."""
    generator, reserve = posterior.generator(Stream.RARE_EVENT), clock.remaining() / 2
    try:
        with np.errstate(all="ignore"):
            space, parts = StandardSpace(posterior, event, report), regions(event)
            holding = build.add_all([any_of(each) for each in parts] or [event])
            share = space.substituted(build.where(event, 1 / build.maximum(holding, 1), 0.0))
            simulations = [SubsetSimulation(space, each, share, generator, reserve) for each in parts]
            for each in simulations:
                each.add_batch()
            routes = Routes(space, space.substituted(event), generator)
            unseen = _take_over(routes, simulations) if len(routes.points) else 0.0
            if any(each.is_saturated() for each in simulations):
                raise DeclinedError
            estimators: list[SubsetSimulation | Routes] = [
                *simulations,
                *([routes] if len(routes.points) else []),
            ]
            error = _run(estimators)
    except DeclinedError:
        return None
    rows = jackknife_means(
        np.sum([each.estimates.mean(axis=0) for each in estimators], axis=0), np.ones(GROUPS)
    )
    runs, levels = sum(each.estimates.size for each in simulations), max(len(s.levels) for s in simulations)
    report.steps.append(
        f"the event is rare, so {runs:,} runs of subset simulation closed in on it by {levels} levels"
    )
    if len(routes.points):
        report.steps.append(
            f"{counted(len(routes.points), 'way')} to it by extreme draws had importance sampling"
        )
    if not error <= _TOLERATED:
        report.problems.append("the runs that closed in on this rare event disagree; raise --max-time")
    elif unseen > _TOLERATED * rows[0]:
        report.problems.append(
            "this rare event can come about by more sets of extreme draws than were found; "
            "ask for each cause's probability by itself"
        )
    report.sampled(None, None, "SMC")
    return rows


def _run(simulations: list[SubsetSimulation | Routes]) -> float:
    """Each batch goes to the region where it removes the most variance. Gives the relative error."""
    for each in simulations:
        if not len(each.estimates):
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


def _take_over(routes: Routes, simulations: list[SubsetSimulation]) -> float:
    """If the runs have missed some route, it keeps all those that it samples as well as they do.

    Gives the probability of the routes that were found only once, which stands for those never found
    (Good 1953). It keeps none if the runs have missed nothing.
    """
    chances = [each.estimates.mean() for each in simulations]
    found = np.dot(chances, [routes.holding(each.arrivals).mean(axis=0) for each in simulations])
    own = np.mean([routes.add_batch() for _ in range(_PILOT_BATCHES)], axis=0)
    is_missed = own > _MISSED * found
    is_saturated = any(each.is_saturated() for each in simulations)
    if not (is_saturated or own[is_missed].sum() > _AIM / 4 * sum(chances)):
        routes.keep(np.zeros(len(own), bool))
        return 0.0
    unseen = own[is_missed & routes.is_lone].sum()
    # Among many routes the runs' count for each is mostly noise, so they are first judged together.
    in_any = np.dot(chances, [routes.holding(each.arrivals).any(axis=1).mean() for each in simulations])
    pilot = routes.estimates
    is_precise = pilot.std() < _AIM * math.sqrt(pilot.size) * pilot.mean()
    are_sound = is_precise and pilot.mean() * _MISSED > in_any
    routes.keep((is_saturated or are_sound) | (own * _MISSED > found))
    for each in simulations:
        each.leave_out(lambda positions: np.asarray(routes.holding(positions).any(axis=1)))
    return float(unseen)
