"""A posterior's draws by their addresses in the program, and back again to the nodes of another run."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from ppl.errors import PplError, Span
from ppl.formats.fits import SavedSample, SavedSite
from ppl.graph import build
from ppl.graph.analysis.components import connected_components
from ppl.graph.node import Node
from ppl.graph.operation import Array, Kind
from ppl.graph.stochastic import Condition, origin_of
from ppl.graph.tape import Tape
from ppl.graph.traverse import draws_under
from ppl.inference.estimators.weights import resampled
from ppl.inference.report import ALGORITHMS
from ppl.inference.sampling.particles import Particles
from ppl.inference.streams import Stream, generator_of
from ppl.inference.wording import title
from ppl.interpreter.addresses import Addresser, log_prior, reached_rounds, rounds_of
from ppl.interpreter.context import Context, Site
from ppl.queries.context import QueryContext
from ppl.syntax.tree import Program

_CHECKED_DRAWS = 32
_TOLERANCE = 1e-7  # relative to a log density: later releases may round differently
_Place = tuple[int, int, int, int]  # program, line, column and visit
_Addressed = dict[int, tuple[_Place, tuple[int, ...]]]  # by round: its place, and its loops' positions


class UnaddressedError(PplError):
    """The draws of a random loop or recursion depend on how it was solved, so they have no address."""


def _addressed(run: Context, programs: Sequence[Program]) -> Iterator[tuple[Site, _Addressed]]:
    numbers, addresser = {each.source: number for number, each in enumerate(programs)}, Addresser()

    @cache
    def place(span: Span | None) -> tuple[int, int, int]:
        return (numbers.get(span.source, -1), span.line, span.column) if span else (-1, 0, 0)

    for site in run.sites:
        addresses = addresser.add(site).items()
        yield (
            site,
            {row: ((*place(at.span), at.visit), tuple(map(_whole, at.rounds))) for row, at in addresses},
        )


def _whole(position: object) -> int:
    assert isinstance(position, int)
    return position


def _log_joint(terms: Sequence[Node], sites: Sequence[Site], values: Sequence[Array], count: int) -> Array:
    """Without the conditions, which round-off could break."""
    parts = [each for each in terms if not isinstance(each.op, Condition)]
    parts += [log_prior(site, reached_rounds(site)) for site in sites]
    tape = Tape([build.add_all([build.total(each) for each in parts])], [site.draw for site in sites])
    return tape.run(count, [each[:count] for each in values])[0]


def _by_round(site: Site, values: Array) -> Array:
    rounds = rounds_of(site.path)
    return values.reshape(len(values), math.prod(rounds), *site.draw.shape[len(rounds) :])


def _narrowed(values: Array, kind: Kind) -> Array:
    if kind == Kind.REAL or not np.all(np.abs(values) < 2**31):
        return values
    return values.astype(np.int8 if np.all(np.abs(values) < 2**7) else np.int32)


def sample_of(query: QueryContext, programs: Sequence[Program]) -> SavedSample | None:
    """Joint draws of each part of the evidence that has no exact answer, if there is one."""
    posterior, report, run = query.posterior, query.report, query.run
    if posterior.options.must_be_exact or not posterior.plan.numerical:
        return None
    terms, draws = list[Node](), set[Node]()
    for part in connected_components(query.evidence.terms()):
        own = draws_under(part)
        if any(posterior.is_sampled(posterior.plan.rewriting.substitute(each)) for each in own):
            terms += part
            draws.update(own)
    addressed = [(site, rows) for site, rows in _addressed(run, programs) if site.draw in draws]
    if len(addressed) < len(draws) or run.latest_cut is not None:
        raise UnaddressedError("the draws of a random loop or recursion cannot be kept")
    if not addressed:
        return None
    sites = [site for site, _ in addressed]
    sample = posterior.weighted_sample(posterior.substituted([site.draw for site in sites], report), report)
    # One entry for all that is drawn at a place in one shape, however its loops were run.
    entries: dict[tuple[_Place, tuple[int, ...]], list[tuple[Site, list[tuple[int, ...]], Array]]] = (
        defaultdict(list)
    )
    for (site, rows), values in zip(addressed, sample.values):
        by_round, by_place = _by_round(site, values), defaultdict(list)
        for row, (place, _) in rows.items():
            by_place[place].append(row)
        for place, own_rows in by_place.items():
            entries[place, by_round.shape[2:]].append(
                (site, [rows[r][1] for r in own_rows], by_round[:, own_rows])
            )
    saved = [
        SavedSite(
            origin_of(own[0][0].draw).name.partition("[")[0],
            *place,
            [each for _, rounds, _ in own for each in rounds],
            _narrowed(
                np.concatenate([values for *_, values in own], axis=1), max(s.draw.kind for s, *_ in own)
            ),
        )
        for (place, _), own in entries.items()
    ]
    return SavedSample(
        saved,
        sample.weights,
        sample.groups.astype(np.int8),
        _log_joint(terms, sites, sample.values, min(_CHECKED_DRAWS, len(sample.weights))),
        report.algorithm or ALGORITHMS[0],
        report.ess or sample.ess,
        report.khat,
        list(dict.fromkeys(report.problems)),
        report.arrived,
    )


def _misfit(reason: str) -> PplError:
    return PplError(f"the saved draws do not fit the saved program: {reason}", hint="fit the model again")


def particles_of(
    sample: SavedSample, run: Context, terms: Sequence[Node], programs: Sequence[Program]
) -> Particles | None:
    """The sample as values of a run's draws. It is an error if they are not draws of these terms.

    None if this run solved a loop as a whole that was run round by round for the sample.
    """
    saved = {
        ((site.program, site.line, site.column, site.visit), rounds): (site, row)
        for site in sample.sites
        for row, rounds in enumerate(site.rounds)
    }
    addressed = {site.draw: (site, rows) for site, rows in _addressed(run, programs)}
    stored = {draw for draw, (_, rows) in addressed.items() if any(at in saved for at in rows.values())}
    fitted = [
        each
        for part in connected_components(terms)
        if stored.intersection(draws_under(part))
        for each in part
    ]
    draws = draws_under(fitted)
    if not addressed.keys() >= set(draws or draws_under(terms)):
        return None
    if not draws:
        raise _misfit("it draws other variables")
    values = [_values(*addressed[each], saved, len(sample.weights)) for each in draws]
    for draw, own in zip(draws, values):
        if sample.arrived and np.any(sample.weights[_impossible(draw, own)] > 0):
            raise _misfit(f"{title(draw)} has a value that it cannot take")
    found = _log_joint(fitted, [addressed[each][0] for each in draws], values, len(sample.log_density))
    if sample.arrived and not _differ_by_a_constant(found, sample.log_density):
        raise _misfit(
            "their density is not what it was, so the program, its data or its functions have changed"
        )
    algorithm = sample.algorithm if sample.algorithm in ALGORITHMS else ALGORITHMS[-1]
    steps = [f"{len(sample.weights):,} draws, made by {sample.algorithm}, were kept from the fit"]
    return Particles(
        draws, values, sample.weights, sample.groups, np.array([math.nan]), sample.ess, sample.khat,
        list(sample.problems), steps, algorithm, sample.arrived,
    )  # fmt: skip


def _values(
    site: Site,
    rows: _Addressed,
    saved: dict[tuple[_Place, tuple[int, ...]], tuple[SavedSite, int]],
    count: int,
) -> Array:
    """A round that is not reached has no bearing on anything, so it takes another's value."""
    values, sources = _by_round(site, np.zeros((count, *site.draw.shape))), defaultdict(list)
    for row, address in rows.items():
        if address not in saved or saved[address][0].values.shape[2:] != values.shape[2:]:
            raise _misfit(f"they lack {title(site.draw)}, or have it in another shape")
        sources[id(saved[address][0])].append((row, *saved[address]))
    for own in sources.values():
        places, entries, positions = zip(*own)
        if places == positions and len(places) == values.shape[1] == len(entries[0].rounds):
            return np.asarray(entries[0].values, float).reshape(count, *site.draw.shape)
        values[:, places] = entries[0].values[:, positions]
    if rows and len(rows) < values.shape[1]:
        values[:, ~reached_rounds(site)] = values[:, [next(iter(rows))]]
    return values.reshape(count, *site.draw.shape)


def _impossible(draw: Node, values: Array) -> Array:
    """Which draws break the node's bounds or kind. Lookups by a draw rely on those, and test nothing."""
    lower, upper = draw.bounds
    wrong = (values < lower - _TOLERANCE * (1 + abs(lower))) | (
        values > upper + _TOLERANCE * (1 + abs(upper))
    )
    if draw.kind != Kind.REAL:
        wrong |= values != np.floor(values)
    return np.asarray(wrong.reshape(len(values), -1).any(axis=1))


def _differ_by_a_constant(found: Array, expected: Array) -> bool:
    finite = np.isfinite(expected)
    if not finite.any():
        return True
    gaps = found[finite] - expected[finite]
    return bool(np.ptp(gaps) <= _TOLERANCE * (1 + np.abs(expected[finite]).max()))


def thinned(particles: Particles, count: int, seed: int) -> Particles:
    """At most this many, of equal weight."""
    if len(particles.weights) <= count:
        return particles
    generator = generator_of(seed, Stream.THINNING)
    order = generator.permutation(len(particles.weights))  # or else the stride could keep to one chain
    rows = order[resampled(particles.weights[order], count, generator)]
    return particles._replace(
        values=[each[rows] for each in particles.values],
        weights=np.full(count, 1 / count),
        groups=particles.groups[rows],
        ess=min(particles.ess, count),
    )
