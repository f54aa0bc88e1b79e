"""Raises the errors that occur in worlds which the evidence before them leaves possible."""

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from itertools import takewhile

import numpy as np

from ppl.graph import build
from ppl.graph.evidence import NO_EVIDENCE, Check
from ppl.graph.node import CONTINUOUS, ESTIMATED, Node, apply
from ppl.graph.ops import elementwise, structural
from ppl.inference.engine import CHECK_DRAWS, Engine
from ppl.inference.errors import IntractableError
from ppl.inference.posterior import FactoredPosterior
from ppl.inference.prior_sampling import log_weight, prior_draws, satisfied
from ppl.inference.report import Report
from ppl.inference.sequential import UpdatedPosterior
from ppl.inference.streams import Stream, generator_of

_OPENING_CHECKS = 32  # screened again after every update, so they must be few
_SHARE_OF_WORK = 1 / 4  # the rest is kept for the queries


def validate(engine: Engine, checks: Sequence[Check]) -> None:
    """By enumeration where it can, and otherwise by draws from the prior."""
    options = engine.context.options
    listed = [each for each in checks if not each.violated.sources & CONTINUOUS]
    with engine.context.budget.attempt(_SHARE_OF_WORK):
        met = _met_exactly(engine, listed) if listed and options.method != "importance" else {}
    drawn = [check for check in checks if check not in met]
    if drawn:
        met |= _met_by_draws(engine, drawn, generator_of(options.seed, Stream.VALIDATION))
    for check in checks:
        if met[check]:
            raise copy(check.error)


def screen(posterior: FactoredPosterior, checks: Sequence[Check]) -> None:
    """A closed form may lie where no draw from the prior does, so its own draws are tried too."""
    plan = posterior.plan
    for check in checks:
        if check.tolerance and _exceeds_tolerance(posterior, check):
            raise copy(check.error)
    if not plan.rewriting.stages:
        return
    new = [
        c
        for c in (_current(posterior, checks) if isinstance(posterior, UpdatedPosterior) else checks)
        if c.violated.sources & (CONTINUOUS | ESTIMATED) == CONTINUOUS and c not in posterior.screened
    ]
    if not new:
        return
    weight = log_weight([*plan.exact.terms, *(each for part in plan.numerical for each in part.terms)])
    events = plan.rewriting.substitute(build.join([_broken(check) for check in new]))
    seen, weights = prior_draws([events, weight], CHECK_DRAWS // 4, posterior.generator(Stream.SCREENING))
    for check, hits in zip(new, seen[weights > -np.inf].T):
        if hits.any():
            raise copy(check.error)
    posterior.screened.update(new)


def _current(posterior: UpdatedPosterior, checks: Sequence[Check]) -> list[Check]:
    """The checks since the last update, and those of the model's opening whose draws are still carried.

    Those in between were screened under the posterior of their own time.
    """
    recent = list(takewhile(lambda check: check.evidence.count >= posterior.past.count, reversed(checks)))
    opening = checks[: min(_OPENING_CHECKS, len(checks) - len(recent))]
    return [check for check in opening if posterior.covers(check.violated)] + recent[::-1]


def _exceeds_tolerance(posterior: FactoredPosterior, check: Check) -> bool:
    """Later evidence may favour a tail that was negligible where the check was made."""
    if isinstance(posterior, UpdatedPosterior) and not posterior.covers(check.violated):
        return False
    violated = posterior.plan.rewriting.substitute(check.violated)
    if not (posterior.is_sampled(violated) or violated.sources & CONTINUOUS):
        with suppress(IntractableError):
            return bool(np.any(posterior.exact.mean(violated) > check.tolerance))
    if posterior.options.must_be_exact:
        return True
    return bool(np.any(posterior.weighted_sample([violated], Report()).values[0]))


def _met_exactly(engine: Engine, checks: Sequence[Check]) -> dict[Check, bool]:
    prior, met = engine.posterior(NO_EVIDENCE).exact, dict[Check, bool]()
    with suppress(IntractableError):
        if not np.any(prior.mean(build.join([check.violated for check in checks])) > 0):
            return dict.fromkeys(checks, False)
    for check in checks:
        with suppress(IntractableError):
            if not np.any(prior.mean(check.violated) > 0):
                met[check] = False
                continue
            posterior = engine.posterior(check.evidence)
            violated = posterior.plan.rewriting.substitute(check.violated)
            if not posterior.is_sampled(violated):
                met[check] = bool(np.any(posterior.exact.mean(violated) > check.tolerance))
        if met.get(check):
            return dict.fromkeys(checks[checks.index(check) :], True) | met
    return met


def _broken(check: Check) -> Node:
    """Whether the check fails, other than by an overflow."""
    violated = build.reduce(structural.ANY, check.violated, check.violated.ndim)
    for operand in check.operands:
        if operand.sources:
            finite = build.less(apply(elementwise.ABSOLUTE, operand), 1e300)
            violated = build.both(violated, build.reduce(structural.ALL, finite, finite.ndim))
    return violated


def _met_by_draws(
    engine: Engine, checks: Sequence[Check], generator: np.random.Generator
) -> dict[Check, bool]:
    events, met = [_broken(check) for check in checks], dict.fromkeys(checks, False)
    if engine.particles is None:
        (seen,) = prior_draws([build.join(events)], CHECK_DRAWS, generator)
    else:
        seen = engine.particles.values(build.join(events))
    for check, event, hits in zip(checks, events, seen.T):
        if hits.any() and (
            check.evidence is NO_EVIDENCE or satisfied(check.evidence.terms(), generator, event, CHECK_DRAWS)
        ):
            return met | {check: True}
    return met
