"""Point estimates: the posterior's mode, and the maximum of the likelihood."""

import math
from functools import reduce

import numpy as np

from ppl.distributions.numerics.calculus import first_real
from ppl.errors import PplError
from ppl.graph import build
from ppl.graph.analysis.affine import DeclinedError
from ppl.graph.analysis.piecewise import Piecewise
from ppl.graph.evidence import NO_EVIDENCE, Evidence
from ppl.graph.node import Node, as_floats
from ppl.graph.operation import Array
from ppl.graph.ops.structural import Take
from ppl.graph.stochastic import Draw, Factor, family_of, observation, origin_of
from ppl.graph.tape import Tape
from ppl.graph.traverse import Substitution, ancestors, direct_draws, draws_under
from ppl.inference.conjugacy.rewriting import Rewriting
from ppl.inference.errors import no_exact_answer
from ppl.inference.estimators.weights import standard_error
from ppl.inference.marginals import Marginals
from ppl.inference.symbolic.moments import Moments
from ppl.inference.wording import title
from ppl.interpreter.values.arrays import array_of
from ppl.interpreter.values.types import Key, Map, Value, plain
from ppl.queries.context import QueryContext, flattened, leaves, restructured
from ppl.queries.flat_priors import flat_like, flat_within_bounds, is_chosen
from ppl.queries.forms import gaussian, independent_blocks

_FEWEST_HITS = 25  # a value that is as likely as one with this many draws is missed once in 10^11 times


def posterior_mode(query: QueryContext, x: Value, *more: Value) -> Value:
    """The most probable joint value of these variables, with all others integrated out."""
    named = (x, *more)
    nodes = [leaf.node for leaf in leaves(named)]
    whole = build.join(nodes)
    if not whole.smooth:
        query.note_question("MAP", leaves(named))
        return _answer(query, named, discrete_mode(query, nodes))
    routes = Piecewise(lambda node: node.smooth).of(whole)
    as_drawn = all(
        route.source is None or (route.is_plain and isinstance(route.source.op, Draw)) for route in routes
    )
    draws = [] if as_drawn else direct_draws(nodes)
    if draws:
        _require_whole(whole, draws)
    mode = (
        closed_mode(query, whole if as_drawn else build.join(draws))
        if all(n.smooth for n in nodes + draws)
        else None
    )
    if mode is None:
        return _answer(query, named, _optimised(query, named, prior=True))
    if np.isnan(mode).any():
        query.report.problems.append("the posterior density has no single maximum; ask for E or Median")
    return _answer(query, named, _value_at(whole, draws, mode) if draws else mode)


def maximum_likelihood(query: QueryContext, x: Value, *more: Value) -> Value:
    """The values of these variables under which the observations are likeliest, whatever their priors."""
    named = (x, *more)
    nodes = [leaf.node for leaf in leaves(named)]
    if any(each.smooth for each in direct_draws(nodes)):
        return _answer(query, named, _optimised(query, named, prior=False))
    whole, draws = build.join(nodes), direct_draws(nodes)
    _require_whole(whole, draws)
    level = {each: flat_like(each) for each in draws}
    without_priors = Substitution(level)
    evidence = reduce(Evidence, map(without_priors, query.evidence.terms()), NO_EVIDENCE)
    if not set(level.values()) <= set(draws_under(evidence.terms())):
        query.report.problems.append("no observation bears on this, so its likelihood has no single maximum")
    flat = query.under(evidence)
    mode = discrete_mode(flat, [without_priors(each) for each in draws]) if draws else np.zeros(0)
    if any(each.bounds[1] == math.inf and mode.max() >= new.bounds[1] for each, new in level.items()):
        query.report.problems.append(
            "the likelihood is still rising at the largest value tried, so it may have no maximum"
        )
    return _answer(query, named, _value_at(whole, draws, mode))


def _value_at(node: Node, draws: list[Node], flat: Array) -> Array:
    parts = np.split(as_floats(flat), np.cumsum([each.size for each in draws])[:-1])
    return np.asarray(
        Tape([node], draws).run(1, [part.reshape(1, *each.shape) for part, each in zip(parts, draws)])[0][0]
    )


def _answer(query: QueryContext, named: tuple[Value, ...], flat: Array) -> Value:
    def as_value(part: "Value | dict[Key, Value]") -> Value:
        if isinstance(part, dict):
            return Map({key: as_value(item) for key, item in part.items()}, family=True)
        if isinstance(part, tuple):
            return tuple(map(as_value, part))
        return array_of([as_value(item) for item in part]) if isinstance(part, list) else part

    parts = restructured(named, flat, lambda values, leaf: plain(values, leaf.node.kind, leaf.labels))
    if len(named) == 1:
        return as_value(parts[0])
    query.shown["names"] = tuple(query.texts)
    values = [as_value(part) for part in parts]
    return array_of(values) if len({type(part) for part in parts}) == 1 else values


def discrete_mode(query: QueryContext, nodes: list[Node]) -> Array:
    posterior = query.posterior

    def by_elimination(moments: Moments, own: list[Node]) -> Array:
        if any(moments.depends(node) or posterior.is_sampled(node) for node in own):
            raise DeclinedError
        return np.concatenate([np.ravel(each) for each in posterior.exact.most_probable(own)])

    found = posterior.try_closed_form(
        posterior.substituted(nodes, query.report), by_elimination, query.report, listed=True
    )
    if found is not None:
        return found
    outcomes, rows = query.table(build.join(nodes))
    order = np.argsort(-rows[0], kind="stable")
    gap = rows[:, order[0]] - rows[:, order[1]] if len(order) > 1 else rows[:, 0]
    if len(rows) > 1 and gap[0] < 3 * standard_error(gap):
        query.report.problems.append(
            "the two likeliest values are within Monte Carlo error of each other; raise --ess"
        )
    elif len(rows) > 1 and rows[0, order[0]] * (query.report.ess or math.inf) < _FEWEST_HITS:
        query.report.problems.append("too few draws have this value to rule out a likelier one; raise --ess")
    return np.asarray(outcomes[order[0]])


def closed_mode(query: QueryContext, node: Node) -> Array | None:
    fixed = query.substituted(node).value
    if fixed is not None:
        return fixed
    blocks = independent_blocks(query, node)
    if blocks is not None:
        mode = np.empty(node.size)
        for at, family, parameters in blocks:
            mode[at] = np.ravel(family.mode(*parameters)) if family.event_rank else family.mode(*parameters)
        return mode
    centre = gaussian(query, node, any_scale=True)
    if centre is not None:
        return centre[0]
    marginals = query.marginal(node)
    if marginals is None:
        return None
    if marginals.has_atoms:
        least, greatest = marginals.quantiles(np.array([[0.0], [1.0]]))
        if least == greatest:
            return np.asarray(least)
        raise PplError(
            "this value has both point masses and a density, which cannot be compared",
            hint="ask for its E or Median",
        )
    form, part = marginals.standard(), marginals.parts[0]
    if form is not None:
        return np.ravel(form[0].mode(*form[1]))
    if marginals.rows == 1 and part.family is not None and part.power == 1:
        peak = np.ravel(part.shift + part.scale * part.family.mode(*part.parameters))
        if not np.isnan(peak).any():
            return peak
    return _peak(marginals)


def _peak(marginals: Marginals) -> Array:
    """Of a mixture's density: the best point of a grid, and then where the slope changes sign beside it."""
    points = np.unique(marginals.breakpoints())
    points = points[np.isfinite(points)]
    grid = np.interp(np.arange(16 * len(points)) / 16, np.arange(len(points)), points)
    best = int(np.nanargmax(marginals.log_density(grid)))
    lower, upper = grid[[max(best - 1, 0)]], grid[[min(best + 1, len(grid) - 1)]]
    step = 1e-4 * (upper - lower)
    root = first_real(
        lambda x: marginals.log_density(x + step) <= marginals.log_density(x - step), lower, upper
    )
    return np.asarray(
        root if marginals.log_density(root) >= marginals.log_density(grid[[best]]) else grid[[best]]
    )


def _optimised(query: QueryContext, named: tuple[Value, ...], prior: bool) -> Array:
    from ppl.inference.maximised_component import maximum

    whole = flattened(named)
    chosen = (
        {}
        if prior
        else {leaf.node: flat_within_bounds(leaf.node) for leaf in leaves(named) if is_chosen(leaf.node)}
    )
    unmixed = Substitution(chosen)
    whole = unmixed(whole)
    draws = direct_draws([whole])
    _require_whole(whole, draws)
    if query.posterior.options.method == "exact":
        raise no_exact_answer("this maximum has no closed form")
    level = {each: flat_like(each) for each in draws if each.smooth or not prior}
    terms = [
        unmixed(t)
        for t in query.evidence.terms()
        if prior or not (isinstance(t.op, Factor) and t.op.of_prior)
    ]
    if prior:
        terms += [observation(family_of(each), each, each.args, origin_of(each)) for each in level]
    state = Rewriting(terms).then(level, terms)
    kept, whole = [state.substitute(each) for each in draws], state.substitute(whole)
    values, fit = maximum(state.terms, kept, query.engine, query.report)
    tape, discrete = Tape([whole], list(values)), len(values) > len(fit.values)
    query.shown["log_density"] = fit.log_density
    if all(route.is_plain for route in Piecewise(lambda node: bool(node.sources)).of(whole)) and not discrete:
        errors = tape.run(1, [each[None] for each in fit.standard_errors])[0][0]
        shaped = restructured(named, errors, lambda own, _: own.tolist())
        query.shown["standard_errors"] = shaped[0] if len(named) == 1 else list(shaped)
    return np.asarray(tape.run(1, list(values.values()))[0][0])


def _require_whole(whole: Node, draws: list[Node]) -> None:
    if any(route.guard.sources for route in Piecewise(lambda node: node.smooth).of(whole)):
        raise PplError(
            "this value depends on a discrete choice, so it is not one drawn variable",
            hint="ask for its E or Median",
        )
    unused = {each: np.ones(each.size, bool) for each in draws if each is not whole}
    for node in ancestors([whole], through_draws=False):
        for arg in () if isinstance(node.op, Draw) else unused.keys() & node.args:
            unused[arg][node.op.index if isinstance(node.op, Take) else slice(None)] = False
    for each, places in unused.items():
        if places.any():
            raise PplError(
                f"the rest of {title(each)} cannot be integrated out exactly", hint="name all of it"
            )
